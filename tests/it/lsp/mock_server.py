"""A language server for words. `mock_server.py HOME` journals all it reads in HOME/journal.

HOME/script.json can change its ways:
  capabilities  replaces some of its capabilities
  pushes        pushes diagnostics after an open, a false "clean" first, `version_skew` versions off
  linked        `old` is one symbol in all open files, but for those that have `own` in them, where
                it is another, and `dark`, where it is unknown. Otherwise each file has its own
  METHOD        a list of steps, of which each request or notification of that method takes the
                next, across restarts: "crash", "hang", or an object with any of `write` (files to
                overwrite), `send` (messages to send first), `result`, `error` and `then`
                (messages to send last)
"""
import json, os, re, sys

home = sys.argv[1]
script = json.load(open(home + "/script.json"))
documents = {}


def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    os.write(1, b"Content-Length: %d\r\n\r\n%s" % (len(body), body))


def words(uri, pattern):
    for line, text in enumerate(documents[uri]["text"].split("\n")):
        for found in re.finditer(pattern, text):
            start, end = ({"line": line, "character": at} for at in found.span())
            yield {"start": start, "end": end}


def uses(uri):
    has = lambda file, word: word in documents[file]["text"]
    if has(uri, "dark"):
        return []
    shared = script.get("linked") and not has(uri, "own")
    files = [it for it in sorted(documents) if not has(it, "own") and not has(it, "dark")] if shared else [uri]
    return [{"uri": file, "range": at} for file in files for at in words(file, r"\bold\b")]


def problems(uri):
    return [{"range": at, "message": "bad word"} for at in words(uri, "bad")]


def usual(method, params):
    uri = params.get("textDocument", {}).get("uri")
    if method == "initialize":
        able = "definition references documentSymbol documentFormatting".split()
        return {"capabilities": {
            **{name + "Provider": True for name in able},
            "renameProvider": {"prepareProvider": True},
            "diagnosticProvider": {},
            "textDocumentSync": 1,
            "positionEncoding": "utf-32",
            **script.get("capabilities", {}),
        }}
    if method in ("textDocument/references", "textDocument/definition"):
        return uses(uri)[:1 if script.get("linked") and method.endswith("definition") else None]
    if method == "textDocument/documentSymbol":
        return [{"name": "old", "kind": 12, "range": at, "selectionRange": at} for at in words(uri, "old")]
    if method == "textDocument/prepareRename":
        return next(words(uri, "old"))
    if method == "textDocument/diagnostic":
        return {"kind": "full", "items": problems(uri)}
    if method == "textDocument/rename":
        changes = {}
        for use in uses(uri):
            changes.setdefault(use["uri"], []).append({"range": use["range"], "newText": params["newName"]})
        return {"changes": changes}
    if method == "textDocument/formatting":
        return [{"range": at, "newText": " "} for at in words(uri, "  +")]


while header := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    message = json.loads(sys.stdin.buffer.read(int(header.split()[1])))
    method, params = message.get("method"), message.get("params") or {}
    with open(home + "/journal", "a+") as journal:
        journal.seek(0)
        turn = sum(json.loads(line).get("method") == method for line in journal)
        journal.write(json.dumps(message) + "\n")
    step = (script.get(method, [])[turn:] + [{}])[0]
    if step == "crash" or method == "exit":
        os._exit(1)
    if step == "hang" or method is None:
        continue
    if method == "textDocument/didOpen":
        documents[params["textDocument"]["uri"]] = params["textDocument"]
    if method == "textDocument/didClose":
        del documents[params["textDocument"]["uri"]]
    if method == "textDocument/didChange":
        documents[params["textDocument"]["uri"]].update(params["contentChanges"][0])
    for path, text in step.get("write", {}).items():
        with open(path, "w") as file:
            file.write(text)
    for extra in step.get("send", []):
        send(**extra)
    if method == "textDocument/didOpen" and script.get("pushes"):
        opened = params["textDocument"]
        about = {"uri": opened["uri"], "version": opened["version"] + script.get("version_skew", 0)}
        for diagnostics in ([], problems(opened["uri"])):
            send(method="textDocument/publishDiagnostics", params={**about, "diagnostics": diagnostics})
    if "id" in message and "error" in step:
        send(id=message["id"], error=step["error"])
    elif "id" in message:
        send(id=message["id"], result=step["result"] if "result" in step else usual(method, params))
    for extra in step.get("then", []):
        send(**extra)
