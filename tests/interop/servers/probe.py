"""A server with no dependencies, whose one tool tells what it was given."""

import json
import os
import sys


def main():
    shown = json.dumps({"args": sys.argv[1:], "env": dict(os.environ)})
    results = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "probe", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "show", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": shown}]},
    }
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = results.get(request["method"])
            error = {"code": -32601, "message": "no such method"}
            outcome = {"result": result} if result else {"error": error}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)
