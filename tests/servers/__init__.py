"""Mounts the servers in this folder."""

import json
import sys
from pathlib import Path

HERE = Path(__file__).parent
ASKED = {"elicitation": {}, "sampling": {}, "roots": {}}
ANSWERS = {
    "elicitation/create": {"action": "accept", "content": {"name": "Ada"}},
    "sampling/createMessage": {
        "role": "assistant",
        "content": {"type": "text", "text": "Hello"},
        "model": "m",
    },
    "roots/list": {"roots": [{"uri": "file:///work"}]},
}


def mount(home, era="legacy", **settings):
    """Makes `plain.py` the plugin `s`."""
    folder = home.user / "changes"
    folder.mkdir(exist_ok=True)
    table = {
        "command": sys.executable,
        "args": ["-S", HERE / "plain.py", era, "~/changes/next.json"],
        **settings,
        "read": [HERE, folder, *settings.get("read", [])],
    }
    home.configure({"plugins": {"s": table}})


def change(home, **changes):
    """Changes what `plain.py` does from its next start."""
    (home.user / "changes/next.json").write_text(json.dumps(changes))


def serve(home, tool="s_echo", **options):
    client = home.serve(**options)
    client.wait_for_tool(tool)
    return client


def trace(home, name, caller="local"):
    """The lines that `plain.py` has left in its /data."""
    file = home.root / "data/s" / caller / name
    return file.read_text().splitlines() if file.exists() else []


def listed(home):
    [plugin] = json.loads(home.run("list", "--json").stdout)["plugins"]
    return plugin


def asking_client(home, version, **options):
    handlers = {method: lambda _, answer=answer: answer for method, answer in ANSWERS.items()}
    return serve(home, version=version, capabilities=ASKED, handlers=handlers, **options)


def answer(client, name, arguments, round):
    """The next round of a call that ended in questions."""
    responses = {key: ANSWERS[one["method"]] for key, one in round["inputRequests"].items()}
    state = round["requestState"]
    return client.call(name, arguments, inputResponses=responses, requestState=state)


def converse(client, name, **arguments):
    """A call's last result, in either era."""
    result = client.call(name, arguments)
    while result.get("resultType") == "input_required":
        result = answer(client, name, arguments, result)
    return result
