"""A legacy MCP server whose one tool does what its arguments say, in this order.

  journal   a file to add a line to
  send      messages to send; a progress report among them gets the call's token
  ask       a request to make, whose whole answer becomes the result's `structuredContent`
  error     the error to reply with
  result    the result to reply with
  deaf      to exit when the next message comes, without reading it

It is modern instead if the file that its argument names exists as it starts.
"""
import json, os, select, sys

IS_MODERN = any(map(os.path.exists, sys.argv[1:]))
ABLE = {"tools": {"listChanged": True}, "resources": {"subscribe": True}, "logging": {}}
told = {}


def send(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(params):
    arguments = params["arguments"]
    if "journal" in arguments:
        with open(arguments["journal"], "a") as journal:
            journal.write("ran\n")
    for message in arguments.get("send", []):
        if message.get("method") == "notifications/progress":
            message["params"]["progressToken"] = params["_meta"]["progressToken"]
        if message.get("method") != "notifications/message" or told.get("level") != "emergency":
            send(message)
    content = {"pid": os.getpid(), "told": told}
    if "ask" in arguments:
        send({"id": "question", **arguments["ask"]})
        content.update(next(it for it in map(json.loads, sys.stdin) if it.get("id") == "question"))
    if "error" in arguments:
        return {"error": arguments["error"]}
    return {"result": arguments.get("result", {"content": [], "structuredContent": content})}


for message in map(json.loads, sys.stdin):
    method, reply = message.get("method"), {"result": {}}
    if method in ["initialize", "logging/setLevel"]:
        told.update(message["params"])
    if method == "initialize" and not IS_MODERN:
        reply = {"result": {"protocolVersion": "2025-11-25", "capabilities": ABLE}}
    elif method == "server/discover" and IS_MODERN:
        reply = {"result": {"supportedVersions": ["2026-07-28"], "capabilities": ABLE}}
    elif method in ["initialize", "server/discover"]:
        reply = {"error": {"code": -32601, "message": "unknown"}}
    elif method == "tools/call":
        reply = call(message["params"])
    if method and "id" in message:
        send({"id": message["id"], **reply})
    if method == "tools/call" and "deaf" in message["params"]["arguments"]:
        select.select([sys.stdin], [], [])
        break
