"""Resources, prompts, completions, lists, notifications and find-tools, in both eras."""

import base64
import json

import pytest

from harness import LEGACY, MODERN, RpcError, guest, text, wait_for

META = "io.modelcontextprotocol/"
TOOLS_CHANGED = "notifications/tools/list_changed"
PROMPTS_CHANGED = "notifications/prompts/list_changed"
RESOURCES_CHANGED = "notifications/resources/list_changed"
UPDATED = "notifications/resources/updated"


@pytest.fixture
def client(home, version):
    home.drop("library")
    client = home.serve(version=version)
    client.wait_for_tool("library_media")
    return client


def refusal(client, method, params):
    with pytest.raises(RpcError) as caught:
        client.request(method, params)
    return caught.value


def read(client, uri):
    [contents] = client.request("resources/read", {"uri": uri})["contents"]
    return contents


def test_resources_are_listed_and_read(client):
    listed = {one["uri"] for one in client.list("resources/list", "resources")}
    assert listed == {"library://motto", "library://cover.png"}
    [template] = client.list("resources/templates/list", "resourceTemplates")
    assert template["uriTemplate"] == "library://books/{title}"

    motto = {"uri": "library://motto", "mimeType": "text/plain", "text": "Read on"}
    assert read(client, "library://motto") == motto
    assert base64.b64decode(read(client, "library://cover.png")["blob"]) == b"\x89PNG\0\xff"
    assert read(client, "library://books/Emma")["text"] == "The text of Emma"


@pytest.mark.parametrize("uri", ["library://books/lost", "nobody://x"])
def test_a_missing_resource_has_the_code_of_its_era(client, uri):
    error = refusal(client, "resources/read", {"uri": uri})
    assert (error.code, error.data) == (-32602 if client.modern else -32002, {"uri": uri})


def test_prompts_are_listed_and_filled_in(client):
    [prompt] = client.list("prompts/list", "prompts")
    assert (prompt["name"], prompt["arguments"][0]["name"]) == ("library_review", "title")
    result = client.request(
        "prompts/get", {"name": "library_review", "arguments": {"title": "Emma"}}
    )
    turns = [(one["role"], one["content"]["text"]) for one in result["messages"]]
    assert turns == [("user", "Review Emma."), ("assistant", "Gladly.")]

    missing = refusal(client, "prompts/get", {"name": "library_review"})
    assert missing.code == -32602 and "title" in missing.message
    assert refusal(client, "prompts/get", {"name": "library_nothing"}).code == -32602


def test_completions_stop_at_a_hundred(client):
    def complete(ref):
        params = {"ref": ref, "argument": {"name": "title", "value": "Em"}}
        return client.request("completion/complete", params)["completion"]

    assert complete({"type": "ref/prompt", "name": "library_review"})["values"] == ["Emma"]
    many = complete({"type": "ref/resource", "uri": "library://books/{title}"})
    assert (len(many["values"]), many["hasMore"]) == (100, True)


def test_only_the_new_era_has_cache_hints_and_result_types(client):
    result = client.request("tools/list")
    hints = {key: result.get(key) for key in ("resultType", "ttlMs", "cacheScope")}
    new = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    assert hints == (new if client.modern else dict.fromkeys(new))


@pytest.mark.parametrize(
    ("old", "kinds", "structured"),
    [
        ("2024-11-05", ["text", "image", "resource", "text"], False),
        ("2025-03-26", ["text", "image", "audio", "text"], False),
        ("2025-06-18", ["text", "image", "audio", "resource_link"], True),
    ],
)
def test_content_is_adapted_to_the_version(home, old, kinds, structured):
    home.drop("library")
    client = home.serve(version=old)
    content = client.call("library_media")["content"]
    assert [block["type"] for block in content] == kinds
    assert content[0]["annotations"] == {"priority": 0.5}
    assert "UklGRg==" in str(content[2]) and "library://motto" in str(content[3])

    stock = client.call("library_stock")
    assert "books" in text(stock)
    assert ("structuredContent" in stock) == structured
    assert ("outputSchema" in client.tools()["library_stock"]) == structured


def test_a_long_list_comes_in_pages(home):
    for number in range(35):
        home.drop("conformance", f"p{number}")
    client = home.serve()
    for number in range(35):
        client.wait_for_tool(f"p{number}_greet")
    assert len(client.request("tools/list")["tools"]) == 1000
    names = [tool["name"] for tool in client.list("tools/list", "tools")]
    assert len(names) > 1000 and len(names) % 35 == 0
    assert names == sorted(set(names))
    assert refusal(client, "tools/list", {"cursor": "made up"}).code == -32602


def test_each_list_is_announced_once_and_only_if_it_changed(client, home):
    def counts():
        client.tools()
        return [
            len(client.received(one)) for one in (TOOLS_CHANGED, PROMPTS_CHANGED, RESOURCES_CHANGED)
        ]

    client.listen()
    assert counts() == [0, 0, 0]
    home.drop("echo")
    client.wait_for_message(TOOLS_CHANGED)
    assert counts() == [1, 0, 0]
    (home.plugins / "library.wasm").unlink()
    client.wait_for_message(RESOURCES_CHANGED)
    assert counts() == [2, 1, 1]


def test_a_listener_hears_only_what_it_asked_for_and_is_ended_in_order(home):
    client = home.serve(version=MODERN)
    stream = client.listen({"promptsListChanged": True})
    client.tools()
    home.drop("library")
    heard = client.wait_for_message(PROMPTS_CHANGED)
    assert heard["params"]["_meta"][f"{META}subscriptionId"] == stream.id
    assert client.close() == 0
    assert stream.result()["resultType"] == "complete"
    assert not client.received(TOOLS_CHANGED)


def test_a_subscriber_hears_of_its_own_resources(client):
    def subscribe(uri):
        if client.modern:
            return client.listen({"resourceSubscriptions": [uri]}).cancel
        client.request("resources/subscribe", {"uri": uri})
        return lambda: client.request("resources/unsubscribe", {"uri": uri})

    subscribe("library://books/kept")
    subscribe("other://not-its-own")
    subscribe("library://books/dropped")()
    for uri in (
        "library://motto",
        "other://not-its-own",
        "library://books/dropped",
        "library://books/kept",
    ):
        client.call("library_touch", {"uri": uri})
    assert client.wait_for_message(UPDATED)["params"]["uri"] == "library://books/kept"


def test_a_subscriber_hears_when_the_plugin_is_replaced(client, home):
    if client.modern:
        client.listen({"resourceSubscriptions": ["library://motto"]})
    else:
        client.request("resources/subscribe", {"uri": "library://motto"})
    home.drop("asker")
    client.wait_for_tool("asker_greet")
    assert not client.received(UPDATED)
    # An empty custom section makes other bytes of the same plugin.
    home.drop(guest("library").read_bytes() + b"\0\2\1x", "library")
    assert client.wait_for_message(UPDATED)["params"]["uri"] == "library://motto"


def test_subscriptions_are_bounded(home):
    uris = [f"x://{number}" for number in range(1001)]
    listen = {"notifications": {"resourceSubscriptions": uris}}
    assert "1000" in refusal(home.serve(version=MODERN), "subscriptions/listen", listen).message
    client = home.serve()
    for uri in uris[:-1]:
        client.start("resources/subscribe", {"uri": uri})
    assert "1000" in refusal(client, "resources/subscribe", {"uri": uris[-1]}).message


def test_logs_follow_the_level_that_the_client_sets(client):
    def logged(meta=None):
        before = len(client.received("notifications/message"))
        client.call("library_log", meta=meta)
        lines = [one["params"] for one in client.received("notifications/message")[before:]]
        assert all(line["logger"] == "library" for line in lines)
        return [line["data"] for line in lines]

    assert logged() == ([] if client.modern else ["news", "trouble"])
    for level, expected in (("debug", ["detail", "news", "trouble"]), ("warning", ["trouble"])):
        if not client.modern:
            client.request("logging/setLevel", {"level": level})
        assert logged({f"{META}logLevel": level} if client.modern else None) == expected


def test_progress_arrives_while_the_call_runs_and_only_if_asked_for(home, version):
    home.drop("sleep")
    client = home.serve(version=version)
    client.ok("sleep_sleep", ms=1)
    assert not client.received("notifications/progress")
    slow = client.start_call("sleep_sleep", {"ms": 25_000}, meta={"progressToken": 7})
    progress = client.wait_for_message("notifications/progress")["params"]
    assert progress == {"progressToken": 7, "progress": 0, "message": "sleeping"}
    assert not slow.done()


def test_an_unknown_version_is_refused_with_the_known_ones(home):
    client = home.serve(version="2099-01-01", handshake=False)
    error = refusal(client, "tools/list", {})
    assert error.code == -32022 and {LEGACY, MODERN} <= set(error.data["supported"])


def test_find_tools_reaches_a_plugin_that_came_after_the_list(home, version):
    home.drop("library")
    client = home.serve("--find-tools", version=version)
    client.wait_for_tool("library_media")
    client.listen()
    tools = client.tools()
    assert {"toolcrib_find_tools", "toolcrib_call_tool", "library_media"} <= set(tools)
    hints = tools["toolcrib_call_tool"]["annotations"]
    assert hints["destructiveHint"] and hints["openWorldHint"]

    home.drop("echo")
    client.wait_for_message(TOOLS_CHANGED)
    found = client.call("toolcrib_find_tools", {"query": "text unchanged"})["structuredContent"]
    assert found["tools"][0]["name"] == "echo_echo"
    assert "text" in found["tools"][0]["inputSchema"]["properties"]
    assert client.ok("toolcrib_call_tool", name="echo_echo", arguments={"text": "hi"}) == "hi"


def test_find_tools_keeps_validation_hiding_confirm_and_audit(home):
    home.drop("library")
    home.drop("echo")
    home.configure({"plugins": {"library": {"hide": ["stock"], "confirm": ["media"]}}})
    client = home.serve("--find-tools=only")
    assert list(client.tools()) == ["toolcrib_find_tools", "toolcrib_call_tool"]

    wait_for(lambda: "library_media" in client.ok("toolcrib_find_tools"), "the plugin to load")
    assert "library_stock" not in client.ok("toolcrib_find_tools")
    assert "no tool" in client.error("toolcrib_call_tool", name="library_stock")
    assert "no tool" in client.error("toolcrib_call_tool", name="toolcrib_call_tool")
    assert "approval" in client.error("toolcrib_call_tool", name="library_media")
    assert "text" in client.error("toolcrib_call_tool", name="echo_echo", arguments={"text": 5})
    assert "name" in client.error("toolcrib_call_tool")
    assert "limit" in client.error("toolcrib_find_tools", limit=0)
    client.ok("toolcrib_call_tool", name="library_log")
    client.close()
    assert "library_log" in home.run("audit").stdout


def test_a_search_is_audited_and_a_call_by_name_is_audited_once(home):
    home.drop("echo")
    client = home.serve("--find-tools")
    client.ok("toolcrib_find_tools")
    client.ok("toolcrib_call_tool", name="echo_echo", arguments={"text": "hi"})
    client.close()
    records = map(json.loads, home.run("audit", "--json").stdout.splitlines())
    assert [record["target"] for record in records] == ["toolcrib_find_tools", "echo_echo"]


def test_without_the_flag_there_are_no_extra_tools(client):
    assert refusal(client, "tools/call", {"name": "toolcrib_find_tools"}).code == -32602
