"""`import` moves a client's remote servers too."""

import json

import pytest
import tomli_w

from harness import Reply
from operator_helpers import CLIENT_VARIABLES, table
from remote import Scripted

KEY = "key-0123456789"


@pytest.fixture
def server(home, mock):
    home.env |= {**dict.fromkeys(CLIENT_VARIABLES), "MY_KEY": KEY}
    server = Scripted(mock)
    server.before = lambda it: it.headers["authorization"] != f"Bearer {KEY}" and Reply(status=401)
    return server


def move(home, client, entry):
    """Returns what `import` said, and whether the entry is still in the file."""
    file = home.user / "servers"
    if client == "codex":
        file.write_text(tomli_w.dumps({"mcp_servers": {"far": entry}}))
    else:
        file.write_text(json.dumps({"mcpServers": {"far": entry}}))
    done = home.run("import", client, "--file", file, "--yes", check=False)
    assert KEY not in done.stdout + done.stderr
    return done.stdout + done.stderr, "127.0.0.1" in file.read_text()


@pytest.mark.parametrize("client", ["gemini", "codex"])
def test_headers_become_secrets_and_a_filter_is_kept(home, server, client):
    headers = {"Authorization": "Bearer $MY_KEY", "X-Team": "the-blue-team"}
    entry = {
        "gemini": {"httpUrl": server.url, "headers": headers, "excludeTools": ["write"]},
        "codex": {
            "url": server.url,
            "bearer_token_env_var": "MY_KEY",
            "http_headers": {"X-Team": "the-blue-team"},
            "enabled_tools": ["read"],
        },
    }[client]
    said, stays = move(home, client, entry)
    assert not stays, said
    assert table(home, "far")["hide"] == ["write"] and KEY not in home.config.read_text()
    assert home.serve().ok("far_read") == "done"
    assert server.received("tools/call")[0].headers["x-team"] == "the-blue-team"

    before = home.config.read_text()
    assert not move(home, client, entry)[1], "a second client shares it"
    said, stays = move(home, client, {"url": server.url})
    assert stays and "with other credentials" in said
    assert home.config.read_text() == before


def test_what_stays_leaves_nothing_behind(home, server):
    for keys, reason in [
        ({}, "needs a login"),
        ({"headers": {"Authorization": "Bearer wrong"}}, "or another key"),
        ({"headers": {"a b": "c"}}, "no valid name"),
        ({"type": "sse"}, "HTTP+SSE"),
        ({"oauth": {"clientId": "c"}}, "its `oauth`"),
        ({"url": server.url + "?key=${MY_KEY}"}, "takes a variable"),
    ]:
        said, stays = move(home, "claude-code", {"url": server.url, **keys})
        assert stays and reason in said
    assert not home.config.exists() and not (home.root / "secrets").exists()
