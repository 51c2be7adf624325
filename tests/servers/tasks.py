"""A FastMCP server whose tool runs as a task, at /mcp on 127.0.0.1.

Usage: FASTMCP_DOCKET_URL=redis://127.0.0.1:PORT/0 bin/python tasks.py PORT

Each run of the tool adds a line with its key to the file `ledger`, and ends once the file `go` exists.
"""

import sys
from datetime import timedelta
from pathlib import Path

import anyio
from fastmcp import FastMCP
from fastmcp_tasks import TasksExtension

server = FastMCP("tasks")
server.add_extension(TasksExtension(redelivery_timeout=timedelta(seconds=3)))


@server.tool(task=True)
async def charge(key: str) -> str:
    """Record a charge."""
    with open("ledger", "ab", buffering=0) as ledger:
        ledger.write(f"{key}\n".encode())
    while not Path("go").exists():
        await anyio.sleep(0.02)
    return f"charged {key}"


if __name__ == "__main__":
    server.run("http", host="127.0.0.1", port=int(sys.argv[1]), show_banner=False, log_level="warning")
