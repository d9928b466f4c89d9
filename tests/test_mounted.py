"""What passes between a client and a mounted server, whichever era each speaks."""

import json

import pytest

from harness import TOOLS, RpcError, text, wait_for
from servers import (
    ANSWERS,
    HERE,
    answer,
    asking_client,
    change,
    converse,
    listed,
    mount,
    serve,
    trace,
)


@pytest.fixture(params=["legacy", "modern"])
def era(request):
    """The server's era. `version` is the client's."""
    return request.param


def test_tools_prompts_resources_and_completions(home, era, version):
    mount(home, era)
    client = serve(home, version=version)
    tools = client.tools()
    assert tools["s_echo"]["annotations"] == {"readOnlyHint": True}
    assert "s_touch" in tools, "the last page is listed too"
    assert client.call("s_echo", {"a": [1, "é"]})["structuredContent"] == {"a": [1, "é"]}
    with pytest.raises(RpcError) as refused:
        client.call("s_refuse")
    assert (refused.value.code, refused.value.message) == (-32050, "not today")

    [prompt] = client.list("prompts/list", "prompts")
    assert (prompt["name"], prompt["arguments"]) == ("s_greet", [{"name": "who", "required": True}])
    got = client.request("prompts/get", {"name": "s_greet", "arguments": {"who": "Ada"}})
    assert got["messages"][0]["content"]["text"] == "Hello, Ada"
    query = {
        "ref": {"type": "ref/prompt", "name": "s_greet"},
        "argument": {"name": "who", "value": "A"},
    }
    assert client.request("completion/complete", query)["completion"]["values"] == ["Ada"]

    # One scheme comes from the first listing, and one from a template.
    assert [one["uri"] for one in client.list("resources/list", "resources")] == ["note://first"]
    assert client.request("resources/read", {"uri": "note://first"})["contents"][0]["text"] == "one"
    assert client.request("resources/read", {"uri": "bytes://x"})["contents"][0]["blob"] == "AAEC"
    with pytest.raises(RpcError, match="no such note") as missing:
        client.request("resources/read", {"uri": "note://other"})
    assert missing.value.code == (-32602 if client.modern else -32002)


def test_values_pass_unchanged(home, era):
    mount(home, era)
    client = serve(home)
    numbers = '{"z":123456789012345678901234567890,"a":0.10000000000000000000000001,"e":1E2}'
    call = '{"jsonrpc":"2.0","id":"n","method":"tools/call","params":{"name":"s_line","arguments":'
    client.send_bytes(f"{call}{numbers}}}}}\n".encode())
    assert numbers in text(client.wait(lambda: client.replies.get("n"))["result"])
    result = f'{{"content":[],"structuredContent":{numbers}}}'
    assert client.ok("s_raw", result=result) == numbers

    blocks = [
        {"type": "text", "text": "a", "annotations": {"priority": 0.5}, "_meta": {"k": 1}},
        {"type": "image", "data": "AAEC", "mimeType": "image/png"},
        {"type": "audio", "data": "AAE=", "mimeType": "audio/wav"},
        {"type": "resource_link", "uri": "note://first", "name": "first", "size": 3},
        {"type": "resource", "resource": {"uri": "note://first", "text": "one"}},
    ]
    result = client.call("s_raw", {"result": json.dumps({"content": blocks, "_meta": {"m": 2}})})
    assert (result["content"], result["_meta"]) == (blocks, {"m": 2})
    assert client.ok("s_raw", result='{"structuredContent":[1.50]}') == "[1.50]"
    cut = client.ok("s_raw", result=r'{"content":[{"type":"text","text":"cut \ud83d"}]}')
    assert cut.startswith("cut \ufffd")
    assert "returned a content block with no `text`" in client.error(
        "s_raw", result='{"content":[{"type":"text"}]}'
    )


def test_progress_logs_and_cancellation(home, era, version):
    mount(home, era)
    client = serve(home, version=version)
    meta = {"progressToken": "mine", "io.modelcontextprotocol/logLevel": "info"}
    assert text(client.call("s_report", meta=meta)) == "done"
    [progress] = client.received("notifications/progress")
    assert progress["params"] == {"progressToken": "mine", "progress": 1, "total": 2}
    [log] = client.received("notifications/message")
    assert log["params"] == {"level": "warning", "logger": "s", "data": "half way"}

    before, waiting = client.ok("s_which"), client.start_call("s_wait")
    wait_for(lambda: trace(home, "waits") == ["began"])
    waiting.cancel()
    wait_for(lambda: trace(home, "waits") == ["began", "cancelled"])
    assert client.ok("s_which") == before


def test_list_changes_and_resource_updates(home, era, version):
    mount(home, era)
    client = serve(home, version=version)
    before = client.ok("s_which")
    assert client.ok("s_touch", uri="note://first") == "False"
    if client.modern:
        lists = {"promptsListChanged": True, "resourcesListChanged": True}
        client.listen({**lists, "resourceSubscriptions": ["note://first"]})
    else:
        client.request("resources/subscribe", {"uri": "note://first"})
    assert client.ok("s_touch", uri="note://first") == "True"
    updated = client.wait_for_message("notifications/resources/updated")
    assert updated["params"]["uri"] == "note://first"

    client.ok("s_publish", name="second")
    client.wait_for_message("notifications/prompts/list_changed")
    client.wait_for_message("notifications/resources/list_changed")
    assert [one["name"] for one in client.list("prompts/list", "prompts")] == [
        "s_greet",
        "s_second",
    ]
    assert len(client.list("resources/list", "resources")) == 2
    assert client.ok("s_which") == before, "a new description is no reason to restart"

    client.error("s_crash")
    assert client.ok("s_touch", uri="note://first") == "True"


def test_questions(home, era, version):
    mount(home, era, sampling=True, roots=True)
    client = asking_client(home, version)
    for method, expected in ANSWERS.items():
        result = converse(client, "s_ask", method=method, times=2)
        assert json.loads(text(result)) == [expected, expected]


def test_sampling_and_roots_need_their_grants(home, era):
    mount(home, era)
    client = asking_client(home, "2025-11-25")
    for method, flag in [("sampling/createMessage", "--sampling"), ("roots/list", "--roots")]:
        assert f"hint: toolcrib grant s {flag}" in client.error("s_ask", method=method)
        assert not client.received(method)


def test_a_question_that_the_client_cannot_take_is_refused_to_the_server(home):
    mount(home)
    assert serve(home).error("s_ask") == "The client does not offer elicitation"


def test_parked_calls_are_bounded_and_answered_once(home):
    mount(home)
    client = asking_client(home, "2026-07-28")
    rounds = [client.call("s_ask") for _ in range(33)]
    wait_for(lambda: trace(home, "refusals") == ["The user did not answer"])
    assert "no longer waits" in text(answer(client, "s_ask", {}, rounds[0]))
    assert "Ada" in text(answer(client, "s_ask", {}, rounds[1]))
    assert "no longer waits" in text(answer(client, "s_ask", {}, rounds[1]))


def test_the_official_sdk(home, era, version):
    modules = [HERE.parent / "node_modules", (TOOLS / "node_modules").resolve()]
    table = {"command": "node", "args": [HERE / "official.mjs", era], "read": [HERE, *modules]}
    home.configure({"plugins": {"s": table}})
    client = asking_client(home, version, tool="s_add")
    assert json.loads((home.root / "servers/s.json").read_text())["era"] == era
    result = client.call("s_add", {"a": 2, "b": 3}, meta={"progressToken": 7})
    assert result["structuredContent"] == {"sum": 5}
    assert client.received("notifications/progress")[0]["params"]["progressToken"] == 7
    assert text(converse(client, "s_greet")) == "Hello, Ada"
    prompt = client.request("prompts/get", {"name": "s_review", "arguments": {"code": "x"}})
    assert prompt["messages"][0]["content"]["text"] == "Review x"
    motto = client.request("resources/read", {"uri": "motto://today"})
    assert motto["contents"][0]["text"] == "Measure twice"
    client.ok("s_grow")
    wait_for(lambda: len(client.list("prompts/list", "prompts")) == 2)


def test_the_era_is_remembered(home):
    mount(home, "fragile")
    assert listed(home)["error"] is None
    assert len(trace(home, "starts")) == 2
    home.run("call", "s_which")
    assert len(trace(home, "starts")) == 3


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"version": "1999-01-01"}, 'speaks no version of MCP that toolcrib does: it names "1999'),
        ({"endless": True}, "answers tools/list with more than 5000 entries, 1000 pages"),
    ],
)
def test_a_server_that_cannot_be_described(home, changes, error):
    mount(home)
    change(home, **changes)
    assert error in listed(home)["error"]


def test_a_broken_tool_leaves_the_others(home):
    mount(home)
    change(home, tools=[{"name": "bare"}, {"name": "odd", "inputSchema": {"type": 7}}])
    plugin = listed(home)
    assert {one["name"] for one in plugin["left_out"]} == {"bare", "odd"}
    assert "s_echo" in [tool["name"] for tool in plugin["tools"]]


def test_stderr_and_stray_lines_go_to_the_log_as_text(home):
    mount(home)
    client = serve(home)
    client.ok("s_say", text="on \x1b[31mstderr\n")
    assert client.ok("s_raw", result='{"content":[]}', before='{"stray": 1}\n[]\n') == ""
    for line in [r"on \u{1b}[31mstderr", '{"stray": 1}']:
        wait_for(lambda line=line: line in home.run("logs", "s").stdout, line)


def test_floods_are_bounded(home):
    mount(home, limits={"output": "1MiB", "timeout": "2m"})
    client = serve(home)
    client.ok("s_say", text="flood\n" * 1000, times=20)
    client.ok("s_say", text="x" * 65536, times=32)
    wait_for(lambda: "prints too fast" in home.run("logs", "s").stdout)

    parts = '{"content":[' + "0," * 250_000 + "0]}"
    assert "more than 250000 parts" in client.error("s_raw", result=parts)

    before = client.process.peak_rss()
    endless = client.error("s_say", text="x" * 65536, times=10**6, to="stdout")
    assert "its output limit is 1MiB" in endless
    assert client.process.peak_rss() - before < 64 << 20
    assert client.ok("s_say", text="") == "said"


def test_a_refused_host_or_path_gives_its_hint(home, mock):
    mock.route("/", "reached")
    notes, shelf = home.user / "my notes.txt", home.user / "shelf"
    notes.write_text("private")
    shelf.mkdir()
    mount(home, read=[shelf])
    client = serve(home)
    assert f"hint: toolcrib grant s --net {mock.url}" in client.error("s_get", url=mock.url + "/")
    assert f"hint: toolcrib grant s --read '{notes}'" in client.error("s_read", path=str(notes))
    assert client.error("s_save", path=f"{shelf}/new").endswith(f"toolcrib grant s --write {shelf}")
    for path in [home.user / "absent", shelf / "absent", home.config, home.root, "/usr/lib"]:
        assert "hint" not in client.error("s_read", path=str(path)), path
    assert not mock.requests

    home.run("grant", "s", "--read", notes, "--net", mock.url)
    wait_for(lambda: text(client.call("s_read", {"path": str(notes)})) == "private")
    assert client.ok("s_get", url=mock.url + "/") == "reached"


def test_a_server_sees_a_placeholder_and_the_host_sends_the_token(home, mock):
    mock.route("/", "reached")
    mount(home, env={"TOKEN": "placeholder"}, net=[mock.url])
    home.run("secret", "set", "s", "--origin", mock.url, input="real-token\n")
    client = serve(home)
    assert client.ok("s_variable", name="TOKEN") == "placeholder"
    client.ok("s_get", url=mock.url + "/")
    assert mock.requests[0].headers["Authorization"] == "Bearer real-token"


def test_hide_confirm_and_audit(home):
    mount(home, hide=["crash"], confirm="writes")
    client = serve(home)
    assert "s_crash" not in client.tools()
    assert "needs the user's approval" in client.error("s_echo"), "read-only is only its word"
    mount(home)
    client.wait_for_tool("s_crash")
    client.ok("s_echo")
    client.error("s_crash")
    client.close()
    records = [json.loads(line) for line in home.run("audit", "--json").stdout.splitlines()]
    assert [(one["target"], one["outcome"]) for one in records[-2:]] == [
        ("s_echo", "ok"),
        ("s_crash", "trap"),
    ]


def test_list_and_doctor_say_what_is_not_held(home):
    mount(home, env={"MODE": "fast"})
    plugin = listed(home)
    assert (plugin["kind"], plugin["version"]) == ("process", "1.2.3")
    assert (plugin["sandbox"], plugin["visible_secrets"]) == (True, [])
    assert "sandbox = false" not in home.run("list").stdout

    (home.user / "key").write_text("k3y")
    mount(home, sandbox=False, env={"MODE": "fast", "KEY": {"file": "~/key"}})
    plugin = listed(home)
    assert (plugin["sandbox"], plugin["visible_secrets"]) == (False, ["KEY"])
    shown = home.run("list").stdout
    assert "sandbox = false" in shown
    assert "can see the secret in KEY" in shown
    assert "k3y" not in shown
    assert "sandbox = false" in home.run("doctor", check=False).stdout


@pytest.mark.parametrize(
    ("table", "error"),
    [
        ({"command": "a", "package": "npm:a@1.0.0"}, "give only one of `package` and `command`"),
        ({"args": ["x"]}, "`args` goes only with `package` or `command`"),
        ({"command": "node server.js"}, "put its arguments in `args`"),
        ({"command": "./server"}, "`command` is a relative path"),
        ({"command": "a", "limits": {"data": "1MiB"}}, "cannot be held to the limit `data`"),
        ({"command": "a", "instance": "kept"}, "`instance` goes only with a .wasm file"),
    ],
)
def test_a_contradictory_table_is_refused(home, table, error):
    home.configure({"plugins": {"s": table}})
    assert error in home.run("list", check=False).stderr
