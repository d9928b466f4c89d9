"""Each caller of a team server can have their own value of a secret, with any kind of plugin."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import rest
from harness import Reply, wait_for
from remote import Scripted
from servers import mount

NAMES = ("one", "two", "other")


def wasm(home, mock):
    home.drop("web", "s")
    home.configure({"plugins": {"s": {"net": [mock.url]}}})
    return "s_send", {"url": mock.route("/", "hello")}


def process(home, mock):
    mount(home, net=[mock.url])
    return "s_get", {"url": mock.route("/", "hello")}


def remote(home, mock):
    server = Scripted(mock)
    home.run("add", "--mcp", server.url, "--name", "s")
    server.before = lambda request: not request.headers["authorization"] and Reply(status=401)
    return "s_write", {}


def openapi(home, mock):
    mock.route("/", "hello")
    file = home.user / "api.json"
    file.write_text(json.dumps(rest.document({"/": {"get": rest.operation("get")}})))
    home.configure({"plugins": {"s": {"openapi": file, "base_url": mock.url}}})
    return "s_get", {}


def team(home, tool):
    tokens = {name: home.token(name) for name in NAMES}
    server = home.serve_http(auth=True)
    clients = {name: server.client(token=token) for name, token in tokens.items()}
    clients["one"].wait_for_tool(tool)
    return clients, tokens


@pytest.mark.parametrize("kind", [wasm, process, remote, openapi])
def test_each_request_carries_its_own_callers_credential(home, mock, kind):
    tool, arguments = kind(home, mock)
    home.run("secret", "set", "s", "--origin", mock.url, "--caller", "one", input="key-of-one")
    home.run("secret", "set", "s", "--caller", "token:two", input="key-of-two")
    clients, tokens = team(home, tool)

    def sent(name):
        before = len(mock.requests)
        if clients[name].call(tool, arguments).get("isError"):
            return None
        requests = mock.requests[before:]
        calls = [it for it in requests if it.path == "/" or b"tools/call" in it.body]
        return calls[-1].headers["authorization"]

    assert [sent(name) for name in NAMES] == ["Bearer key-of-one", "Bearer key-of-two", None]
    refusal = clients["other"].error(tool, **arguments)
    assert "toolcrib secret set s --caller token:other" in refusal

    home.run("secret", "set", "s", input="shared-key")
    wait_for(lambda: sent("other") == "Bearer shared-key")
    home.run("secret", "remove", "s", "--caller", "two")
    wait_for(lambda: sent("two") == "Bearer shared-key")
    assert sent("one") == "Bearer key-of-one"

    # Nobody's token for toolcrib itself goes further.
    everything = "".join(str(request.headers) + request.body.decode() for request in mock.requests)
    assert "key-of-one" in everything
    assert not any(token in everything for token in tokens.values())


def test_variables_differ_by_caller(home):
    home.run("secret", "set", "key", input="shared")
    home.run("secret", "set", "key", "--caller", "one", input="own")
    home.drop("env")
    variables = {"KEY": {"secret": "key"}, "PLAIN": "plain"}
    mount(home, env=variables)
    table = '[plugins.env]\nenv = { KEY = { secret = "key" }, PLAIN = "plain" }\n'
    home.configure(home.config.read_text() + table)
    clients, _ = team(home, "s_variable")
    clients["one"].wait_for_tool("env_env")
    for name, value in [("one", "own"), ("two", "shared"), ("one", "own")]:
        assert clients[name].ok("s_variable", name="KEY") == value
        assert json.loads(clients[name].ok("env_env")) == {"KEY": value, "PLAIN": "plain"}


def test_an_earlier_file_gains_callers_and_keeps_its_value_and_origin(home, mock):
    file = home.root / "secrets/key.json"
    file.parent.mkdir()
    earlier = {"v": 1, "origin": mock.url, "value": "shared"}
    file.write_text(json.dumps(earlier))
    callers = [f"oauth:https://issuer.test#user {number}" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(lambda id: home.run("secret", "set", "key", "--caller", id, input=id), callers)
        )
    assert json.loads(file.read_text()) == {**earlier, "callers": {id: id for id in callers}}
    listed = home.run("secret", "list").stdout
    assert callers[0] in listed and "the shared value" in listed

    moved = home.run("secret", "set", "key", "--origin", "other.test", input="x", check=False)
    assert f"were given for {mock.url}" in moved.stderr
    for caller in callers:
        home.run("secret", "remove", "key", "--caller", caller)
    assert json.loads(file.read_text()) == earlier


def test_a_mistyped_caller_or_value_is_noticed(home, mock):
    wasm(home, mock)
    home.run("secret", "set", "s", "--origin", mock.url, "--basic", input="user:password")
    set_for = ["secret", "set", "s", "--caller"]
    assert "no token nobody" in home.run(*set_for, "nobody", input="a:b").stderr
    assert home.run(*set_for, "a b", input="a:b", check=False).returncode == 2
    assert "user:password" in home.run(*set_for, "local", input="a", check=False).stderr
