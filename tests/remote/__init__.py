"""Remote MCP servers on loopback: the official SDKs', and one that a test scripts."""

import itertools
import json
import shlex
import sys
from pathlib import Path

from harness import MODERN, Process, Reply, free_port, tool

HERE = Path(__file__).parent
STREAM = {"content-type": "text/event-stream"}
JSON = {"content-type": "application/json"}


def start(*command, port=None, path="/mcp"):
    port = port or free_port()
    process = Process(*command[:2], port, *command[2:])
    process.port, process.url = port, f"http://127.0.0.1:{port}{path}"
    process.wait_for_port()
    return process


def typescript(*arguments, **options):
    return start(tool("node"), HERE / "official.mjs", *arguments, **options)


def python():
    return start(sys.executable, HERE / "official.py", path="")


def add(home, url, **settings):
    """Makes the server at `url` the plugin `r`."""
    home.run("add", "--mcp", url, "--name", "r")
    home.configure({"plugins": {"r": {"url": url, **settings}}})


def hinted(text):
    """The arguments of the first `toolcrib` command that `text` suggests."""
    return shlex.split(text.split("hint: toolcrib ")[1].splitlines()[0])


def reply(request, **result):
    return {"jsonrpc": "2.0", "id": request.json()["id"], "result": result}


def said(request, text):
    return reply(request, content=[{"type": "text", "text": text}])


def event(message):
    return f"data: {json.dumps(message)}\n\n".encode()


class Scripted:
    """Has the tools `read`, which says that it only reads, and `write`. `on_call` answers both."""

    def __init__(self, mock, is_modern=False, path="/mcp"):
        self.mock, self.is_modern = mock, is_modern
        self.url = mock.route(path, self.answer)
        self.on_call = lambda request: said(request, "done")
        self.on_get = lambda request: Reply(status=405)
        # If this gives a reply, no other is.
        self.before = lambda request: None
        self.sessions, self._ids = set(), itertools.count()
        self.tools = [
            {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": hint}}
            for name, hint in [("read", True), ("write", False)]
        ]

    def received(self, method):
        posts = [request for request in self.mock.requests if request.method == "POST"]
        return [request for request in posts if request.json().get("method") == method]

    def answer(self, request):
        if early := self.before(request):
            return early
        if request.method != "POST":
            return self.on_get(request) if request.method == "GET" else Reply()
        offered = {"capabilities": {"tools": {}, "resources": {}}}
        method = request.json().get("method")
        if method == "server/discover" and self.is_modern:
            return reply(request, supportedVersions=[MODERN], **offered)
        if method == "initialize":
            self.sessions.add(session := f"session-{next(self._ids)}")
            hello = reply(request, protocolVersion="2025-06-18", serverInfo={}, **offered)
            return Reply(hello, headers={"mcp-session-id": session})
        if not self.is_modern and request.headers["mcp-session-id"] not in self.sessions:
            return Reply("no such session", 404)
        match method:
            case _ if "id" not in request.json():
                return Reply(status=202)
            case "tools/list":
                return reply(request, tools=self.tools)
            case "tools/call":
                return self.on_call(request)
            case "resources/list":
                return reply(request, resources=[{"uri": "note://one", "name": "one"}])
        return reply(request)
