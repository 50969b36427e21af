"""A tracker that speaks MCP over stdio, with no SDK so that it starts at once. It logs to a given file."""

import json
import os
import sys
import time

ISSUE = {"type": "object", "properties": {"issue": {"type": "integer"}}, "required": ["issue"]}
LETTERS = {"type": "object", "properties": {"issue": {"type": "string", "pattern": r"^\p{L}+$"}}}
ANYTHING = {"type": "object", "properties": {"issue": {"type": "string", "pattern": "^[^]+$"}}}
TOOLS = [
    {"name": "issue.read", "description": "Read an issue.", "inputSchema": ISSUE},
    {"name": "close", "inputSchema": ISSUE, "annotations": {"readOnlyHint": True}},
    {"name": "find", "inputSchema": LETTERS, "outputSchema": LETTERS},
    {"name": "note", "inputSchema": ANYTHING, "outputSchema": ANYTHING},
    {"name": "echo", "inputSchema": {"type": "object"}, "outputSchema": LETTERS},
    *({"name": name, "inputSchema": {"type": "object"}} for name in ("env", "hang", "crash", "wipe")),
]


def log(line):
    with open(sys.argv[1], "a") as file:
        print(line, file=file)


def called(name, arguments):
    log(f"call {name}")
    if name == "hang":
        time.sleep(600)
    if name == "crash":
        sys.exit("the disk is full")
    text = json.dumps(dict(os.environ)) if name == "env" else f"{name} {arguments['issue']}: done"
    return {"content": [{"type": "text", "text": text}], "structuredContent": arguments or {}}


def reply(method, params):
    if method == "initialize":
        about = {"name": "tracker", "version": "1"}
        return {
            "result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        }
    if method == "tools/list":
        page = {"tools": TOOLS[1:]} if params.get("cursor") else {"tools": TOOLS[:1], "nextCursor": "more"}
        return {"result": page}
    if method == "tools/call":
        return {"result": called(params["name"], params.get("arguments"))}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    log(f"start {os.getpid()}")
    print("A banner, which is not JSON.", flush=True)
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            answer = reply(message["method"], message.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
