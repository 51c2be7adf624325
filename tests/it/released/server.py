"""The server in the recording: MCP, or with the argument `lsp` a language server. Never change it."""
import json, sys

REFUSAL = {"error": {"code": -32602, "message": "no such thing", "data": {"why": [1, None]}}}
SPAN = {"start": {"line": 0, "character": 0}, "end": {"line": 0, "character": 4}}


def mcp(method, params):
    if method == "initialize":
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}}
    if params.get("name") == "echo":
        return {"result": {"content": [], "structuredContent": params["arguments"]}}
    if params.get("name") == "crash":
        print("last words", file=sys.stderr)
        sys.exit(3)
    return REFUSAL


def lsp(method, params):
    if method == "initialize":
        return {"result": {"capabilities": {"documentSymbolProvider": True, "definitionProvider": True}}}
    if method == "textDocument/documentSymbol":
        return {"result": [{"name": "word", "kind": 12, "range": SPAN, "selectionRange": SPAN}]}
    return {"result": None} if method == "shutdown" else REFUSAL


is_lsp = sys.argv[1:] == ["lsp"]
for line in sys.stdin.buffer:
    message = json.loads(sys.stdin.buffer.read(int(line.split(b":")[1]) + 2) if is_lsp else line)
    reply = "id" in message and (lsp if is_lsp else mcp)(message["method"], message.get("params") or {})
    if reply:
        text = json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply})
        print(f"Content-Length: {len(text)}\r\n\r\n{text}" if is_lsp else text + "\n", end="", flush=True)
