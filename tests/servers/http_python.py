"""A server on any Python `mcp` from 1.9.4 on, at /mcp or /sse on 127.0.0.1.

Usage: bin/python http_python.py LEDGER PORT mcp|sse [CERTIFICATE KEY [CLIENT_CA]]

Each run of a tool adds a line with its key to the ledger.
"""

import ssl
import sys

import anyio
import uvicorn

try:
    from mcp.server.mcpserver import MCPServer as Server
except ImportError:
    from mcp.server.fastmcp import FastMCP as Server

server = Server("http-python", log_level="WARNING")


@server.tool()
async def charge(key: str, hang: bool = False) -> str:
    """Record a charge. With `hang`, do not reply for two minutes."""
    with open(sys.argv[1], "ab", buffering=0) as ledger:
        ledger.write(f"{key}\n".encode())
    if hang:
        await anyio.sleep(120)
    return f"charged {key}"


if __name__ == "__main__":
    if len(sys.argv) not in (4, 6, 7):
        sys.exit(__doc__)
    app = server.sse_app() if sys.argv[3] == "sse" else server.streamable_http_app()
    tls = dict(zip(["ssl_certfile", "ssl_keyfile", "ssl_ca_certs"], sys.argv[4:]))
    if "ssl_ca_certs" in tls:
        tls["ssl_cert_reqs"] = ssl.CERT_REQUIRED
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="warning", **tls)
