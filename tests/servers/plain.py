"""An MCP server on stdio with no dependencies, which can also misbehave.

Usage: plain.py ERA CHANGES. ERA is `legacy`, `modern`, or `fragile`: a legacy server that exits if
its first request is not `initialize`. CHANGES is a JSON file that changes its next start.
"""

import itertools
import json
import os
import queue
import sys
import threading
import time
import urllib.request
from pathlib import Path

ERA, CHANGES = sys.argv[1], Path(sys.argv[2])
MODERN = ERA == "modern"
META = "io.modelcontextprotocol/"
INFO = {"name": "plain", "version": "1.2.3", "title": "A server for tests"}
CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}
QUESTIONS = {
    "elicitation/create": {
        "message": "Who?",
        "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}},
    },
    "sampling/createMessage": {
        "messages": [{"role": "user", "content": {"type": "text", "text": "Hi"}}],
        "maxTokens": 5,
    },
    "roots/list": {},
}

changes = json.loads(CHANGES.read_text()) if CHANGES.exists() else {}
writing = threading.Lock()
tools, prompts, notes = {}, ["greet"], {"note://first": "one"}
subscribed, listening = set(), {}
cancelled, answers, ids = {}, {}, itertools.count()
instance = os.urandom(8).hex()


class RpcError(Exception):
    pass


class InputRequired(Exception):
    pass


def write(line):
    with writing:
        sys.stdout.write(line + "\n")
        sys.stdout.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}))


def note(file, line):
    """Leaves a trace in /data for the test to read."""
    with open(file, "a") as trace:
        trace.write(f"{line}\n")


def changed(kind):
    if not MODERN or listening.get(f"{kind}ListChanged"):
        send(method=f"notifications/{kind}/list_changed")


def tool(function):
    name = function.__name__
    tools[name] = {"name": name, "description": name, "inputSchema": {"type": "object"}}
    return function


@tool
def echo(request, **arguments):
    return {"content": [], "structuredContent": arguments}


tools["echo"]["annotations"] = {"readOnlyHint": True}


@tool
def line(request, **_):
    """The request as it was written."""
    return request["line"]


@tool
def raw(request, result, before=""):
    write(f'{before}{{"jsonrpc":"2.0","result":{result},"id":{request["id"]}}}')


@tool
def which(request):
    return instance


@tool
def variable(request, name):
    return os.environ.get(name, "unset")


@tool
def read(request, path):
    return Path(path).read_text()


@tool
def save(request, path, text=""):
    return str(Path(path).write_text(text))


@tool
def get(request, url):
    return urllib.request.urlopen(url).read().decode()


@tool
def refuse(request):
    raise RpcError(-32050, "not today")


@tool
def report(request):
    token = request["params"]["_meta"]["progressToken"]
    send(
        method="notifications/progress", params={"progressToken": token, "progress": 1, "total": 2}
    )
    send(method="notifications/message", params={"level": "warning", "data": "half way"})
    return "done"


@tool
def ask(request, method="elicitation/create", times=1):
    params = request["params"]
    if MODERN:
        got = json.loads(params.get("requestState", "[]"))
        got += params.get("inputResponses", {}).values()
        if len(got) < times:
            question = {"method": method, "params": QUESTIONS[method]}
            raise InputRequired({"inputRequests": {"q": question}, "requestState": json.dumps(got)})
        return json.dumps(got)
    got = []
    for _ in range(times):
        id = f"q{next(ids)}"
        answers[id] = queue.Queue()
        send(id=id, method=method, params=QUESTIONS[method])
        answer = answers[id].get()
        if "error" in answer:
            note("refusals", answer["error"]["message"])
            raise OSError(answer["error"]["message"])
        got.append(answer["result"])
    return json.dumps(got)


@tool
def wait(request):
    """Stops when it is cancelled, and then gives no reply, as the protocol says."""
    note("waits", "began")
    cancelled[request["id"]].wait()
    note("waits", "cancelled")


@tool
def block(request):
    """Runs on the thread that reads requests."""
    time.sleep(600)


@tool
def spin(request):
    while True:
        pass


@tool
def hog(request):
    held = []
    while True:
        held.append(b"x" * (8 << 20))
        time.sleep(0.005)


@tool
def crash(request):
    print("last \x1b[2Jwords", file=sys.stderr, flush=True)
    os._exit(3)


@tool
def say(request, text, times=1, to="stderr"):
    for _ in range(times):
        getattr(sys, to).write(text)
    getattr(sys, to).flush()
    return "said"


@tool
def define(request, name, description):
    tools[name] = {"name": name, "description": description, "inputSchema": {"type": "object"}}
    changed("tools")
    return "defined"


@tool
def publish(request, name):
    prompts.append(name)
    notes[f"note://{name}"] = name
    changed("prompts")
    changed("resources")
    return "published"


@tool
def touch(request, uri):
    if uri in subscribed:
        send(method="notifications/resources/updated", params={"uri": uri})
    return str(uri in subscribed)


def call(request):
    params = request["params"]
    try:
        result = globals().get(params["name"], which)(request, **params["arguments"])
    except OSError as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}
    return {"content": [{"type": "text", "text": result}]} if isinstance(result, str) else result


def respond(request):
    params = request.get("params", {})
    if (f"{META}protocolVersion" in params.get("_meta", {})) != MODERN:
        if ERA == "fragile":
            os._exit(1)
        raise RpcError(-32601, "Method not found")
    match request["method"]:
        case "initialize":
            version = changes.get("version", "2025-06-18")
            return {"protocolVersion": version, "capabilities": CAPABILITIES, "serverInfo": INFO}
        case "server/discover":
            meta = {f"{META}serverInfo": INFO}
            return {
                "supportedVersions": ["2026-07-28"],
                "capabilities": CAPABILITIES,
                "_meta": meta,
            }
        case "tools/list":
            start, listed = int(params.get("cursor", 0)), list(tools.values())
            more = start + 8 < len(listed) or changes.get("endless")
            return {
                "tools": listed[start : start + 8],
                "nextCursor": str(start + 8) if more else None,
            }
        case "tools/call":
            return call(request)
        case "prompts/list":
            arguments = [{"name": "who", "required": True}]
            return {"prompts": [{"name": name, "arguments": arguments} for name in prompts]}
        case "prompts/get":
            content = {"type": "text", "text": f"Hello, {params['arguments']['who']}"}
            return {"messages": [{"role": "user", "content": content}]}
        case "completion/complete":
            return {"completion": {"values": [params["argument"]["value"] + "da"], "total": 1}}
        case "resources/list":
            return {"resources": [{"uri": uri, "name": uri} for uri in notes]}
        case "resources/templates/list":
            return {"resourceTemplates": [{"uriTemplate": "bytes://{name}", "name": "bytes"}]}
        case "resources/read" if params["uri"].startswith("bytes:"):
            return {"contents": [{"uri": params["uri"], "blob": "AAEC"}]}
        case "resources/read" if params["uri"] in notes:
            return {"contents": [{"uri": params["uri"], "text": notes[params["uri"]]}]}
        case "resources/read":
            raise RpcError(-32602 if MODERN else -32002, "no such note")
        case "resources/subscribe":
            subscribed.add(params["uri"])
        case "subscriptions/listen":
            listening.update(params["notifications"])
            subscribed.update(listening.get("resourceSubscriptions", []))
            return send(method="notifications/subscriptions/acknowledged", params=params)
    return {}


def handle(request):
    try:
        if (result := respond(request)) is not None:
            send(
                id=request["id"], result={"resultType": "complete", **result} if MODERN else result
            )
    except InputRequired as questions:
        send(id=request["id"], result={"resultType": "input_required", **questions.args[0]})
    except RpcError as error:
        send(id=request["id"], error={"code": error.args[0], "message": error.args[1]})


note("starts", instance)
tools.update({one["name"]: one for one in changes.get("tools", [])})
if "needs" in changes:
    Path(changes["needs"]).read_text()
for text in sys.stdin:
    message = {**json.loads(text), "line": text}
    name = message.get("params", {}).get("name")
    if "method" not in message:
        answers[message["id"]].put(message)
    elif message["method"] == "notifications/cancelled":
        cancelled.get(message["params"]["requestId"], threading.Event()).set()
    elif message["method"] == "tools/call" and name != "block":
        cancelled[message["id"]] = threading.Event()
        threading.Thread(target=handle, args=[message], daemon=True).start()
    elif "id" in message:
        handle(message)
# As a server does that saves its state when its input ends.
time.sleep(0.05)
note("stops", instance)
