"""The client that the conformance suite tests: the real binary, and a user who follows its hints.

Usage: driver.py SCENARIOS URL. It does nothing unless the environment names one of SCENARIOS.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness import MODERN, Home, text  # noqa: E402

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
MOST_LOGINS = 3
SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}


def log_in(home, arguments):
    login = home.spawn(*arguments, "--no-open", stdout=subprocess.PIPE)
    if page := login.popen.stdout.readline().decode().strip():
        # The suite's authorization servers redirect at once.
        urllib.request.urlopen(page).close()
    assert login.wait() == 0, login.stderr


def with_logins(home, attempt):
    """`attempt` returns what toolcrib said."""
    for _ in range(MOST_LOGINS):
        hint = re.search(r"hint: toolcrib (login .*)", attempt())
        if not hint:
            return
        log_in(home, shlex.split(hint[1]))
    sys.exit("the server refuses every login")


def accept(question):
    """A form that the user sends as it is shown, with its defaults."""
    fields = question["requestedSchema"]["properties"].items()
    content = {name: field.get("default", SAMPLES.get(field["type"])) for name, field in fields}
    return {"action": "accept", "content": content}


def call(client, name, arguments):
    result = client.call(name, arguments)
    while questions := result.get("inputRequests"):
        if SCENARIO == "sep-2322-client-request-state":
            client.call("test_mrtr_unrelated")
        answers = {key: accept(question["params"]) for key, question in questions.items()}
        state = result["requestState"]
        result = client.call(name, arguments, inputResponses=answers, requestState=state)
    print(name, result)
    return text(result)


def calls(tools):
    if "toolCalls" in CONTEXT:
        # The suite gives a null that its tool's schema forbids, and that toolcrib would refuse.
        return [
            (one["name"], {key: it for key, it in one["arguments"].items() if it is not None})
            for one in CONTEXT["toolCalls"]
        ]
    schemas = {name: tool["inputSchema"] for name, tool in tools.items()}
    return [
        (
            name,
            {key: SAMPLES[schema["properties"][key]["type"]] for key in schema.get("required", [])},
        )
        for name, schema in schemas.items()
    ]


def main(home, url):
    oauth = {
        key: CONTEXT[key] for key in ("client_id", "client_secret", "issuer") if key in CONTEXT
    }
    oauth["client_metadata_url"] = "https://conformance-test.local/client-metadata.json"
    # The suite's authorization servers are on other ports of this machine.
    table = {"url": url, "prefix": "", "net": ["http://localhost:*"], "oauth": oauth}
    home.configure({"plugins": {"server": table}})
    with_logins(home, lambda: home.run("add", "--mcp", url, "--name", "server", check=False).stderr)

    client = home.serve(version=MODERN, capabilities={"elicitation": {}})
    for name, arguments in calls(client.tools()):
        with_logins(home, lambda name=name, arguments=arguments: call(client, name, arguments))
    for prompt in client.list("prompts/list", "prompts"):
        client.request("prompts/get", {"name": prompt["name"]})
    for resource in client.list("resources/list", "resources"):
        client.request("resources/read", {"uri": resource["uri"]})


if SCENARIO in sys.argv[1].split(","):
    with tempfile.TemporaryDirectory() as folder, Home(folder, shared_cache=False) as home:
        main(home, sys.argv[2])
