"""A server on Python `mcp` 1.9.3, which does not survive `server/discover` or a cancel notice.

Usage: old-python/bin/python old_python.py JOURNAL

The journal has the fault server's format: `start PID ` and `run PID TOOL KEY`.
"""

import os
import sys
import time

from mcp.server.fastmcp import FastMCP

server = FastMCP("old-python", log_level="WARNING")


def record(kind: str, detail: str = "") -> None:
    detail = detail.replace("\n", "\\n")
    with open(sys.argv[1], "ab", buffering=0) as journal:
        journal.write(f"{kind} {os.getpid()} {detail}\n".encode())


@server.tool()
def charge(key: str, until: str = "") -> str:
    """Record a charge. With `until`, serve nothing more until that file exists."""
    record("run", f"charge {key}")
    # A failed test never creates the file, and must not leak this process.
    deadline = time.monotonic() + 120
    while until and not os.path.exists(until):
        if time.monotonic() > deadline:
            os._exit(4)
        time.sleep(0.005)
    return f"charge {key}"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    record("start")
    server.run()
