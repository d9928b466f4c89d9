"""An MCP server on stdio that does whatever it is told. It needs only the standard library."""

import ctypes
import errno
import json
import sys

LIBC = ctypes.CDLL(None, use_errno=True)
TOOL = {
    "name": "run",
    "description": "Runs Python statements, and gives the value of the last as JSON.",
    "inputSchema": {"type": "object", "properties": {"code": {"type": "string"}}},
}


def libc(name, *args):
    if (result := getattr(LIBC, name)(*args)) == -1:
        raise OSError(ctypes.get_errno(), name)
    return result


NAMES = {"libc": libc}
exec("import mmap, os, pathlib, shutil, socket, subprocess, sys, threading, time", NAMES)


def run(code):
    """An OSError gives its name, such as "ENOENT"."""
    *statements, last = code.strip().split("\n")
    try:
        exec("\n".join(statements), NAMES)
        return eval(last, NAMES)
    except OSError as error:
        return errno.errorcode.get(error.errno or 0, type(error).__name__)


def answer(method, params):
    if method == "initialize":
        return {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "unruly", "version": "1"},
        }
    if method == "tools/list":
        return {"tools": [TOOL]}
    if method == "tools/call":
        value = json.dumps(run(params["arguments"]["code"]), default=str)
        return {"content": [{"type": "text", "text": value}]}
    return None


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = answer(request["method"], request.get("params"))
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        reply = {"result": result} if result else unknown
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
