"""`import CLIENT`: what moves behind toolcrib, what stays, and what becomes of the client's file."""

import json
import shutil
import stat
import tomllib

import pytest
import tomli_w
from registries import SERVERS, Registries, shown

from harness import StdioClient
from operator_helpers import CLIENT_VARIABLES, CLIENTS, fails, finish, on_terminal, table

KEY = "sk-0123456789abcdef"


@pytest.fixture
def home(make_home):
    home = make_home()
    home.env |= {**dict.fromkeys(CLIENT_VARIABLES), "MY_KEY": KEY}
    return home


@pytest.fixture
def registries(home, mock):
    return Registries(home, mock)


@pytest.fixture
def probe(home):
    """Makes the entry of a server that needs no install."""
    script = shutil.copy(SERVERS / "probe.mjs", home.user)
    return lambda *args, **keys: {"command": "node", "args": [script, *map(str, args)], **keys}


def write(file, content):
    if isinstance(content, dict):
        content = (tomli_w if file.suffix == ".toml" else json).dumps(content)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode())
    return file


def listing(home, client, servers, **others):
    name, key = CLIENTS[client]
    return write(home.user / name, {key: servers, **others})


def servers_in(file):
    whole = (tomllib if file.suffix == ".toml" else json).loads(file.read_text())
    return next(whole[key] for key in ("mcpServers", "mcp_servers", "servers") if key in whole)


@pytest.mark.parametrize(
    ("client", "keys"),
    [
        ("claude-desktop", {"env": {"API_KEY": KEY}}),
        ("claude-code", {"env": {"API_KEY": "${UNSET:-sk-}${TAIL}"}, "type": "stdio"}),
        ("cursor", {"env": {"API_KEY": "${env:MY_KEY}"}}),
        ("vscode", {"env": {"API_KEY": "${MY_KEY}"}, "type": "local", "tools": ["*"]}),
        ("codex", {"env_vars": ["API_KEY"], "startup_timeout_sec": 20}),
        ("gemini", {"env": {"API_KEY": "$MY_KEY"}, "trust": False}),
    ],
)
def test_each_clients_server_moves_with_its_key(home, probe, client, keys):
    file = listing(home, client, {"My Probe": probe("plain", **keys)})
    before = file.read_bytes()
    variables = {"TAIL": KEY[3:], "API_KEY": KEY if client == "codex" else None}
    done = home.run("import", client, "--yes", env=variables)
    assert KEY not in done.stdout + done.stderr + file.read_text() + home.config.read_text()
    assert "the server can see it" in done.stdout
    assert "can see" in home.run("list").stdout
    (backup,) = (home.root / "backups").iterdir()
    assert backup.read_bytes() == before and stat.S_IMODE(backup.stat().st_mode) == 0o600

    ((name, ours),) = servers_in(file).items()
    assert name == "toolcrib"
    with StdioClient(ours["command"], *ours["args"], env=ours["env"]) as served:
        served.handshake()
        given = json.loads(served.ok("my-probe_show"))
    assert (given["args"], given["env"]["API_KEY"]) == (["plain"], KEY)


def test_npx_and_uvx_become_packages(home, registries):
    registries.publish_npm("@acme/probe", "1.2.3", bin={"a": "probe.mjs", "b": "probe.mjs"})
    registries.publish_npm("plain")
    registries.publish_pypi("probe-mcp")
    servers = {
        "one": {"command": "npx", "args": ["-y", "--package=@acme/probe@^1", "b", "--port", 80]},
        "two": {"command": "cmd", "args": ["/c", "npx", "plain@latest"], "env": {"MODE": "fast"}},
        "three": {
            "command": "/opt/bin/uvx",
            "args": ["--from", "probe-mcp==1.0", "probe-mcp", "x"],
        },
    }
    listing(home, "claude-desktop", servers)
    home.run("import", "claude-desktop", "--yes")
    assert table(home, "one") == {"package": "npm:@acme/probe@1.2.3#b", "args": ["--port", "80"]}
    assert table(home, "two") == {"package": "npm:plain@1.0.0", "env": {"MODE": "fast"}}
    assert table(home, "three")["package"] == "pypi:probe-mcp@1.0"
    assert shown(home, "three")["args"] == ["x"]


def test_a_well_known_server_gets_its_host_and_a_placeholder_for_its_key(home, registries):
    name, variable = "@brave/brave-search-mcp-server", "BRAVE_API_KEY"
    registries.publish_npm(name)
    entry = {"command": "npx", "args": ["-y", name], "env": {variable: KEY}}
    listing(home, "cursor", {"brave": entry})
    assert "can see it" not in home.run("import", "cursor", "--yes").stdout
    origin, written = "https://api.search.brave.com", table(home, "brave")
    assert written["net"] == [origin]
    (credential,) = written["credentials"]
    assert (credential["origin"], credential["header"]) == (origin, "X-Subscription-Token")
    variables = shown(home, "brave")["env"]
    assert variables[variable] and KEY not in json.dumps(variables)


def test_a_memory_server_that_would_lose_its_data_stays(home, registries):
    name = "@modelcontextprotocol/server-memory"
    registries.publish_npm(name)
    home.env["npm_config_cache"] = home.user / "cache"
    data = write(home.user / "cache/_npx/1a2b/node_modules" / name / "dist/memory.jsonl", "{}")
    entry = {"command": "npx", "args": ["-y", name]}
    listing(home, "cursor", {"memory": entry})
    assert f"without its data in {data}" in home.run("import", "cursor", "--yes").stdout

    moved = write(home.user / "memory/graph.jsonl", "{}")
    listing(home, "cursor", {"memory": {**entry, "env": {"MEMORY_FILE_PATH": str(moved)}}})
    home.run("import", "cursor", "--yes")
    written = table(home, "memory")
    assert written["write"] == [str(moved.parent)] and "read" not in written
    assert written["env"] == {"MEMORY_FILE_PATH": str(moved)}


def test_both_of_vs_codes_files_move_and_get_one_entry(home, probe):
    current = listing(home, "vscode", {"a": probe()})
    older = write(home.user / ".config/Code/User/mcp.json", {"servers": {"b": probe()}})
    home.run("import", "vscode", "--yes")
    assert (set(servers_in(current)), servers_in(older)) == ({"toolcrib"}, {})
    assert {"a_show", "b_show"} <= set(home.serve().tools())


def test_grants_are_proposed_and_nothing_moves_until_they_are_accepted(home, mock, probe):
    notes = write(home.user / "notes/todo.txt", "buy milk").parent
    servers = {"a": probe("~/notes", f"--api={mock.url}/v1"), "b": probe()}
    file = listing(home, "claude-desktop", servers)
    proposed = home.run("import", "claude-desktop", check=False)
    assert f"read {notes}" in proposed.stdout and f"net {mock.url}" in proposed.stdout
    assert proposed.returncode == 1 and "--yes" in proposed.stderr
    assert servers_in(file) == servers and not home.config.exists()

    terminal = on_terminal(home, "import", "claude-desktop")
    for answer in "yn":
        terminal.expect_exact("[y/N]")
        terminal.sendline(answer)
    assert finish(terminal) == 0
    assert set(servers_in(file)) == {"b", "toolcrib"}
    assert "buy milk" in home.run("call", "a_read", f"path={notes}/todo.txt").stdout
    assert "write" not in table(home, "a")


def test_a_server_that_does_not_answer_stays_and_leaves_nothing(home, probe):
    broken = probe(env={"PROBE_FAILS": "1", "API_KEY": KEY})
    file = listing(home, "claude-desktop", {"broken": broken, "fine": probe()})
    assert "the probe will not start" in fails(home, "import", "claude-desktop", "--yes")
    assert servers_in(file)["broken"] == broken and "fine" not in servers_in(file)
    assert "broken" not in home.config.read_text() and not list(home.root.glob("secrets/*"))


def test_what_cannot_move_stays_with_its_reason(home, probe):
    home.drop("echo")
    reasons = {
        "container": {"command": "docker", "args": ["run", "-i", "probe"]},
        "HTTP+SSE": {"type": "sse", "url": "https://example.com/sse"},
        "switched off": probe(disabled=True),
        "`sandboxEnabled`": probe(sandboxEnabled=True),
        "UNSET is not set": probe(env={"A": "${env:UNSET}"}),
        "which project is open": probe("${workspaceFolder}"),
        "where the client runs": probe("."),
        "looks like a key": probe("--api-key", KEY),
        "argument 2 looks like": probe(f"postgresql://me:{KEY}@db.example.com/shop"),
        "option --with": {"command": "uvx", "args": ["--with", "extra", "probe"]},
        "not from a registry": {"command": "npx", "args": ["github:acme/probe"]},
        "each time that it starts": {"command": "uv", "args": ["run", "server.py"]},
        "at each start": {"command": "bash", "args": ["-c", "npx -y probe"]},
        "sets UV_INDEX_URL": {"command": "uvx", "args": ["probe"], "env": {"UV_INDEX_URL": "x"}},
        "working directory": probe(cwd="/usr"),
        "cannot be granted": probe(home.root),
        "`args` is not a list": {"command": "node", "args": KEY},
    }
    servers = {f"s{number}": entry for number, entry in enumerate(reasons.values())}
    file = listing(home, "cursor", {**servers, "echo": probe()})
    before = file.read_bytes()
    done = home.run("import", "cursor", "--yes")
    lines = dict(line.split(": stays: ") for line in done.stdout.splitlines() if ": stays" in line)
    for name, reason in zip(servers, reasons, strict=True):
        assert reason in lines[name]
    assert "already has" in lines["echo"]
    assert KEY not in done.stdout + done.stderr
    assert file.read_bytes() == before and not home.config.exists()


@pytest.mark.parametrize(
    ("client", "keys", "served"),
    [
        (
            "codex",
            {"enabled_tools": ["show", "read"], "disabled_tools": ["read", "gone"]},
            {"show"},
        ),
        ("codex", {"enabled_tools": []}, set()),
        ("gemini", {"excludeTools": ["spare"]}, {"show", "read"}),
        ("gemini", {"includeTools": ["spare"]}, {"spare"}),
        ("vscode", {"tools": ["read"]}, {"read"}),
    ],
)
def test_a_tool_filter_is_kept(home, probe, client, keys, served):
    listing(home, client, {"p": probe(**keys)})
    home.run("import", client, "--yes")
    assert set(home.serve().tools()) == {f"p_{name}" for name in served}


@pytest.mark.parametrize(
    ("client", "name", "rules"),
    [
        ("claude-code", ".claude.json", {"projects": {"/work": {"disabledMcpServers": ["p"]}}}),
        ("claude-code", ".claude/settings.json", {"permissions": {"deny": ["mcp__p__read"]}}),
        ("claude-code", ".claude/settings.json", {"permissions": {"ask": ["mcp__p"]}}),
        ("gemini", ".gemini/settings.json", {"mcp": {"excluded": ["p"]}}),
        ("gemini", ".gemini/settings.json", {"mcp": {"allowed": ["pp", "toolcrib"]}}),
        ("gemini", ".gemini/mcp-server-enablement.json", {"p": {"enabled": False}}),
        ("gemini", ".gemini/policies/a.toml", {"rule": [{"mcpName": "p", "decision": "deny"}]}),
    ],
)
def test_a_server_that_a_rule_elsewhere_restricts_stays(home, probe, client, name, rules):
    write(home.user / name, rules)
    others = rules if name == CLIENTS[client][0] else {}
    file = listing(home, client, {"p": probe(), "pp": probe()}, **others)
    assert name in home.run("import", client, "--yes").stdout
    assert set(servers_in(file)) == {"p", "toolcrib"}


def test_one_projects_servers_stay_in_claude_codes_own_file(home, probe):
    listing(home, "claude-code", {}, projects={"/work": {"mcpServers": {"p": probe()}}})
    assert "p: stays: it is only for /work" in home.run("import", "claude-code", "--yes").stdout


def test_a_projects_file_has_its_folder_its_env_file_and_its_inputs(home):
    project = home.user / "project"
    write(project / "package.json", {})
    write(project / "dist/probe.mjs", (SERVERS / "probe.mjs").read_text())
    write(project / ".env", "# keys\r\nexport DB_PASSWORD='pa$$ #word'\r\nMODE=slow # why\r\n")
    entry = {
        "command": "node",
        "args": ["dist${/}probe.mjs", "${workspaceFolderBasename}"],
        "cwd": "${workspaceFolder}",
        "envFile": "${workspaceFolder}/.env",
        "env": {"TOKEN": "${input:token}", "RETRIES": 3, "MODE": None},
    }
    file = write(project / ".vscode/mcp.json", {"servers": {"p": entry}})
    assert "input `token`" in home.run("import", "vscode", "--file", file, "--yes").stdout

    terminal = on_terminal(home, "import", "vscode", "--file", file)
    terminal.expect_exact("`token`")
    terminal.waitnoecho()
    terminal.sendline(KEY)
    terminal.expect_exact("[y/N]")
    assert KEY not in terminal.before
    terminal.sendline("y")
    assert finish(terminal) == 0
    assert table(home, "p")["read"] == [str(project)]
    given = shown(home, "p")
    assert given["args"] == ["project"] and "MODE" not in given["env"]
    wanted = {"DB_PASSWORD": "pa$$ #word", "TOKEN": KEY, "RETRIES": "3"}
    assert wanted.items() <= given["env"].items()


def test_comments_and_layout_are_kept(home, probe):
    entry = json.dumps(probe())
    start = '{\r\n\t// Mine.\r\n\t"theme": 1.50,\r\n\t"mcpServers": {\r\n'
    remote = '\t\t/* Remote. */\r\n\t\t"far": { "type": "sse", "url": "https://example.com" },\r\n'
    file = write(
        home.user / CLIENTS["gemini"][0], f'{start}\t\t"p": {entry},\r\n{remote}\t}},\r\n}}'
    )
    home.run("import", "gemini", "--yes")
    assert file.read_bytes().decode().startswith(f'{start}{remote}\t\t"toolcrib": {{\r\n')

    ours = tomli_w.dumps(probe(tool_timeout_sec=90))
    end = '[mcp_servers.far]   # Remote.\nurl = "https://example.com"\nenabled = false\n'
    text = f'# Mine.\nmodel = "x"\n\n[mcp_servers.q]\n{ours}\n[mcp_servers.q.env]\nA = "b"\n\n{end}'
    file = write(home.user / CLIENTS["codex"][0], text)
    home.run("import", "codex", "--yes")
    assert file.read_text().startswith(f'# Mine.\nmodel = "x"\n\n{end}')
    assert table(home, "q")["limits"] == {"timeout": "90s"}


def test_a_second_client_shares_a_server_only_if_it_is_the_same(home, probe):
    listing(home, "claude-desktop", {"p": probe(env={"API_KEY": KEY})})
    home.run("import", "claude-desktop", "--yes")
    config = home.config.read_text()
    for keys in ({"env": {"API_KEY": "another"}}, {"env": {"API_KEY": KEY}, "includeTools": []}):
        file = listing(home, "gemini", {"p": probe(**keys)})
        done = home.run("import", "gemini", "--yes", check=False)
        assert "already has" in done.stdout + done.stderr
        assert set(servers_in(file)) == {"p"}
    file = listing(home, "gemini", {"p": probe(env={"API_KEY": "$MY_KEY"})})
    home.run("import", "gemini", "--yes")
    assert set(servers_in(file)) == {"toolcrib"} and home.config.read_text() == config


def test_a_file_that_cannot_be_used_changes_nothing(home, probe):
    assert "does not exist" in fails(home, "import", "cursor", "--yes")
    write(home.user / CLIENTS["cursor"][0], '{"mcpServers": {\n"p": }}')
    assert "line 2" in fails(home, "import", "cursor", "--yes")
    elsewhere = {"command": "toolcrib", "args": ["serve", "--config", "/srv/other.toml"]}
    for ours in ({"url": "https://example.com/mcp"}, elsewhere):
        listing(home, "cursor", {"toolcrib": ours, "p": probe()})
        assert "`toolcrib` entry" in fails(home, "import", "cursor", "--yes")
    assert not home.config.exists()
