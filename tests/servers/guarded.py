"""A FastMCP server at /mcp on 127.0.0.1, which takes only the tokens of one issuer.

Usage: bin/python guarded.py PORT ISSUER

Each run of its tool adds a line with its key to the file `ledger`.
"""

import sys

from fastmcp import FastMCP
from fastmcp.server.auth import RemoteAuthProvider
from fastmcp.server.auth.providers.jwt import JWTVerifier

port, issuer = sys.argv[1:]
base = f"http://127.0.0.1:{port}"
verifier = JWTVerifier(jwks_uri=f"{issuer}/jwks", issuer=issuer, audience=f"{base}/mcp", required_scopes=["mcp"])
auth = RemoteAuthProvider(token_verifier=verifier, authorization_servers=[issuer], base_url=base)
server = FastMCP("guarded", auth=auth)


@server.tool
def charge(key: str) -> str:
    """Record a charge."""
    with open("ledger", "ab", buffering=0) as ledger:
        ledger.write(f"{key}\n".encode())
    return f"charged {key}"


if __name__ == "__main__":
    server.run("http", host="127.0.0.1", port=int(port), show_banner=False, log_level="warning")
