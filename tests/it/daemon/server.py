"""A legacy MCP server whose one tool does what its arguments say, in this order.

  send      messages to send; a progress report among them gets the call's token
  ask       a request to make, whose whole answer becomes the result's `structuredContent`
  error     the error to reply with
"""
import json, os, sys


def send(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(params):
    arguments = params["arguments"]
    for message in arguments.get("send", []):
        if message.get("method") == "notifications/progress":
            message["params"]["progressToken"] = params["_meta"]["progressToken"]
        send(message)
    content = {"pid": os.getpid()}
    if "ask" in arguments:
        send({"id": "question", **arguments["ask"]})
        content.update(next(it for it in map(json.loads, sys.stdin) if it.get("id") == "question"))
    if "error" in arguments:
        return {"error": arguments["error"]}
    return {"result": {"content": [], "structuredContent": content}}


for message in map(json.loads, sys.stdin):
    method, reply = message.get("method"), {"result": {}}
    if method == "initialize":
        able = {"tools": {"listChanged": True}, "resources": {"subscribe": True}, "logging": {}}
        reply = {"result": {"protocolVersion": "2025-11-25", "capabilities": able}}
    elif method == "server/discover":
        reply = {"error": {"code": -32601, "message": "unknown"}}
    elif method == "tools/call":
        reply = call(message["params"])
    if method and "id" in message:
        send({"id": message["id"], **reply})
