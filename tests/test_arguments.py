"""Arguments as models send them, and schemas as clients want them."""

import json

import pytest

from harness import MODERN, RpcError, text, wait_for

ASKS = {"elicitation": {"form": {}}}
YES = {"action": "accept", "content": {"approve": True}}
BUNDLED = ["calc", "fetch", "files", "git", "jira", "postgres", "sqlite", "sysinfo", "time"]


@pytest.fixture(scope="module")
def client(make_module_home):
    home = make_module_home()
    for name in ("mirror", "plain", "sleep"):
        home.drop(name)
    return home.serve("--find-tools")


@pytest.mark.parametrize(
    ("sent", "clean"),
    [
        ({"count": "5"}, {"count": 5}),
        ({"ratio": " -1.5 "}, {"ratio": -1.5}),
        ({"flag": "true"}, {"flag": True}),
        ({"names": '["a"]'}, {"names": ["a"]}),
        ({"map": '{"k":1}'}, {"map": {"k": 1}}),
        ({"count": 2.0}, {"count": 2}),
        ({"count": "2.0", "map": {"k": 1e15}}, {"count": 2, "map": {"k": 10**15}}),
        ({"limit": None}, {}),
        ({"count": "", "flag": "", "names": "", "order": "", "text": "a"}, {"text": "a"}),
        ({"points": '[{"x":"1"},{"x":2.0}]'}, {"points": [{"x": 1}, {"x": 2}]}),
    ],
)
def test_the_one_reading_is_taken(client, sent, clean):
    assert client.ok("mirror_typed", **sent) == json.dumps(clean, separators=",:")


@pytest.mark.parametrize(
    "sent",
    [
        {"text": "5"},
        {"text": "007"},
        {"text": ""},
        {"either": "5"},
        {"either": "007"},
        {"either": ""},
        {"note": "null"},
        {"note": None},
        {"ratio": 2.0},
        {"names": ["1", "true", ""]},
    ],
)
def test_what_fits_is_untouched_even_beside_what_is_cleaned(client, sent):
    expected = json.dumps({**sent, "count": 1}, separators=",:")
    assert client.ok("mirror_typed", **sent, count="1") == expected


@pytest.mark.parametrize(
    "sent",
    [
        {"count": "five"},
        {"count": "007"},
        {"count": "2.5"},
        {"count": 2.5},
        {"count": "true"},
        {"count": None},
        {"flag": "1"},
        {"names": "a"},
        {"names": '{"a":1}'},
        {"text": 5},
        {"unknown": None},
        {"unknown": ""},
    ],
)
def test_anything_else_is_an_error_that_names_the_argument(client, sent):
    [name] = sent
    assert f"`{name}`" in client.error("mirror_typed", **sent)


@pytest.mark.parametrize("value", [None, ""])
def test_a_required_argument_is_never_left_out(client, value):
    assert '`id` is not of type "integer"' in client.error("mirror_needed", id=value)


def test_every_kind_of_plugin_and_the_hosts_own_tools_get_clean_values(client):
    assert client.ok("sleep_sleep", ms=2.0) == client.ok("sleep_sleep", ms="2") == "slept"
    assert client.call("plain_double", {"n": "21"})["structuredContent"] == {"result": 42}
    found = client.call("toolcrib_find_tools", {"query": None, "limit": "2", "offset": None})
    assert len(found["structuredContent"]["tools"]) == 2
    said = client.ok("toolcrib_call_tool", name="mirror_typed", arguments='{"count": "5"}')
    assert said == '{"count":5}'


def test_an_unknown_key_gets_the_valid_ones_and_the_nearest(client):
    said = client.error("mirror_typed", cuont=1)
    assert "there is no field `cuont` (did you mean `count`?)" in said
    assert "the fields are `count`, `ratio`, `flag`," in said
    said = client.error("mirror_typed", points=[{"x": 1, "lable": "a"}])
    assert "`points[0].lable` (did you mean `label`?); the fields are `x`, `label`" in said


def test_a_key_that_is_given_twice_is_refused(client):
    assert "`x` is given twice" in client.error("mirror_typed", points='[{"x":1,"x":2}]')


def test_an_approval_shows_and_binds_the_clean_arguments(home):
    home.drop("mirror")
    home.configure({"plugins": {"mirror": {"confirm": True}}})
    client = home.serve(version=MODERN, capabilities=ASKS)
    first = client.call("mirror_typed", {"count": "5", "limit": None, "names": '["a"]'})
    [(key, request)] = first["inputRequests"].items()
    assert request["params"]["message"].splitlines()[1:] == ["  count = 5", '  names = ["a"]']

    again = {"inputResponses": {key: YES}, "requestState": first["requestState"]}
    with pytest.raises(RpcError, match="requestState"):
        client.call("mirror_typed", {"count": "6", "names": ["a"]}, **again)
    approved = client.call("mirror_typed", {"names": ["a"], "count": 5}, **again)
    assert text(approved) == '{"names":["a"],"count":5}'


def test_an_optional_argument_is_listed_by_its_one_type(client):
    tools = client.tools()
    listed = tools["mirror_typed"]["inputSchema"]["properties"]
    assert listed["note"] == {"type": "string"}
    assert listed["points"]["type"] == "array"
    assert listed["points"]["items"]["properties"]["label"] == {"type": "string"}
    assert listed["either"] == {"anyOf": [{"type": "integer"}, {"type": "string"}]}
    # A result may really hold null, and clients check it against what is listed.
    result = tools["mirror_give_table"]["outputSchema"]["properties"]
    assert result["next"] == {"anyOf": [{"type": "string"}, {"type": "null"}]}


def test_bundled_tools_list_no_list_of_types_and_take_null_for_any_option(home):
    for name in BUNDLED:
        home.drop(name)
    client = home.serve()
    tools = wait_for(lambda: len(found := client.tools()) >= 36 and found, "all bundled tools")
    assert '"type": [' not in json.dumps(tools)
    for name, tool in tools.items():
        schema = tool["inputSchema"]
        options = set(schema["properties"]) - set(schema.get("required", []))
        said = text(client.call(name, dict.fromkeys(options)))
        assert "is not of type" not in said, (name, said)
