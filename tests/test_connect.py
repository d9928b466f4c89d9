"""`connect`, on the config files of the real clients' formats."""

import json
import tomllib

import pytest

from harness import StdioClient
from operator_helpers import CLIENT_VARIABLES, CLIENTS, fails, finish, on_terminal


@pytest.fixture
def home(make_home):
    home = make_home()
    home.env |= dict.fromkeys(CLIENT_VARIABLES)
    return home


def file_of(home, client, content=None):
    path = home.user / CLIENTS[client][0]
    if content is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode())
    return path


def entry_in(client, text):
    return (tomllib if client == "codex" else json).loads(text)[CLIENTS[client][1]]["toolcrib"]


@pytest.mark.parametrize("client", CLIENTS)
def test_the_entry_starts_a_server_without_a_shell(home, client):
    home.drop("echo")
    printed = home.run("connect", client, "--print").stdout
    assert not file_of(home, client).exists()
    home.run("connect", client)
    entry = entry_in(client, file_of(home, client).read_text())
    assert entry == entry_in(client, printed)
    assert "already connected" in home.run("connect", client).stdout

    env = {"PATH": "", "HOME": home.user, **entry["env"]}
    with StdioClient(entry["command"], *entry["args"], env=env, cwd="/") as server:
        server.handshake()
        assert server.ok("echo_echo", text="hi") == "hi"


@pytest.mark.parametrize(
    ("client", "original"),
    [
        (
            "vscode",
            '// Mine.\r\n{\r\n\t"mcpServers": {\r\n\t\t/* é */\r\n\t\t"other": { "url": "x", },\r\n'
            '\t},\r\n\t"big": 12345678901234567890.10, // exact\r\n}\r\n',
        ),
        (
            "codex",
            '# Mine.\nmodel = "m" # best\n\n[mcp_servers.other]\ncommand = "x"\n\n# End.\n',
        ),
        ("gemini", " \n"),
    ],
    ids=["vscode", "codex", "empty"],
)
def test_all_else_is_kept_and_backed_up(home, client, original):
    path = file_of(home, client, original)
    home.run("connect", client)
    lines = iter(path.read_bytes().decode().splitlines(keepends=True))
    assert all(line in lines for line in original.splitlines(keepends=True) if line.strip())
    assert path.with_name(path.name + ".toolcrib-backup").read_bytes() == original.encode()
    assert "already connected" in home.run("connect", client).stdout


def test_an_earlier_entry_keeps_the_user_s_additions(home):
    old = {"command": "/old", "args": ["serve", "--find-tools=only"], "env": {"A": "1"}, "x": 5}
    path = file_of(home, "cursor", "\ufeff" + json.dumps({"mcpServers": {"toolcrib": old}}))
    assert "/old, which does not exist" in home.run("doctor", check=False).stdout
    home.run("connect", "cursor", "--plugins", "mine")
    new = entry_in("cursor", path.read_text())
    assert new["args"] == ["serve", "--plugins", str(home.user / "mine"), "--find-tools=only"]
    assert (new["env"]["A"], new["x"]) == ("1", 5)
    assert "another plugins folder" in home.run("doctor").stdout
    assert "Cursor: connected" in home.run("doctor", "--plugins", "mine").stdout


@pytest.mark.parametrize(
    ("client", "content"),
    [
        ("cursor", '{"mcpServers": {"a": {"key": "hunter2"} "b": {}}}'),
        ("cursor", "[]"),
        ("cursor", '{"mcpServers": ["hunter2"]}'),
        ("cursor", '{"mcpServers": {}, "mcpServers": {}}'),
        ("cursor", '{"mcpServers": {"toolcrib": {"url": "https://a.example/mcp"}}}'),
        ("codex", 'key = "hunter2\n'),
    ],
)
def test_a_file_that_is_not_understood_is_left_alone(home, client, content):
    path = file_of(home, client, content)
    error = fails(home, "connect", client)
    assert "left as it was" in error
    assert "hunter2" not in error
    assert path.read_text() == content
    assert list(path.parent.iterdir()) == [path]


def test_find_tools_is_offered_where_the_list_goes_stale(home):
    assert "--find-tools" in home.run("connect", "cursor").stderr
    assert home.run("connect", "vscode").stderr == ""
    terminal = on_terminal(home, "connect", "codex")
    terminal.expect("--find-tools")
    terminal.send("y\r")
    assert finish(terminal) == 0
    assert entry_in("codex", file_of(home, "codex").read_text())["args"] == [
        "serve",
        "--find-tools",
    ]


def test_repeating_it_keeps_the_config_and_the_home_that_were_chosen(home):
    old = {"command": "/old", "args": ["serve", "--config", "/x/strict.toml"]}
    old["env"] = {"TOOLCRIB_HOME": "/x/home"}
    path = home.user / CLIENTS["cursor"][0]
    path.parent.mkdir()
    path.write_text(json.dumps({"mcpServers": {"toolcrib": old}}))
    home.run("connect", "cursor", env={"TOOLCRIB_HOME": None})
    entry = json.loads(path.read_text())["mcpServers"]["toolcrib"]
    assert (entry["args"], entry["env"]) == (old["args"], old["env"])
    assert entry["command"] != "/old"


@pytest.mark.parametrize(
    ("client", "variable", "file"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("vscode", "COPILOT_HOME", "mcp-config.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
    ],
)
def test_a_client_s_own_home_is_followed(home, client, variable, file):
    home.run("connect", client, env={variable: home.user / "moved"})
    assert entry_in(client, (home.user / "moved" / file).read_text())["args"] == ["serve"]
    assert not file_of(home, client).exists()


@pytest.mark.parametrize(
    ("existing", "chosen"),
    [((), "package"), (("usual",), "usual"), (("usual", "package"), "package")],
)
def test_claude_desktop_s_windows_package_gets_the_file_that_it_reads(home, existing, chosen):
    package = home.user / "Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming"
    package.mkdir(parents=True)
    files = {"usual": file_of(home, "claude-desktop")}
    files["package"] = package / "Claude/claude_desktop_config.json"
    for name in existing:
        files[name].parent.mkdir(parents=True)
        files[name].write_text("{}")
    home.run("connect", "claude-desktop", env={"LOCALAPPDATA": home.user / "Local"})
    written = [name for name, file in files.items() if file.exists() and file.read_text() != "{}"]
    assert written == [chosen]


@pytest.mark.parametrize(
    ("file", "key"),
    [
        (".mcp.json", "mcpServers"),
        (".github/mcp.json", "mcpServers"),
        (".vscode/mcp.json", "servers"),
    ],
)
def test_each_of_vs_code_s_files_gets_its_own_top_key(home, file, key):
    home.run("connect", "vscode", "--file", file)
    assert list(json.loads((home.user / file).read_text())) == [key]


def test_vs_code_s_older_file_is_used_only_if_it_has_the_entry(home):
    older = home.user / ".config/Code/User/mcp.json"
    older.parent.mkdir(parents=True)
    older.write_text(json.dumps({"servers": {"toolcrib": {"command": "/old"}}}))
    home.run("connect", "vscode")
    assert json.loads(older.read_text())["servers"]["toolcrib"]["args"] == ["serve"]
    assert not file_of(home, "vscode").exists()
    older.write_text('{"servers": {}}')
    home.run("connect", "vscode")
    assert entry_in("vscode", file_of(home, "vscode").read_text())["tools"] == ["*"]


def test_servers_at_the_top_of_a_project_s_file_are_not_hidden(home):
    (home.user / ".mcp.json").write_text('{"other": {"command": "x"}}')
    assert "not under `mcpServers`" in fails(home, "connect", "vscode", "--file", ".mcp.json")


URL = "https://tools.example/mcp"
HTTP = {"type": "http", "headers": {"Authorization": "Bearer ${TEAM_TOKEN}"}}
REMOTE = {
    "claude-code": HTTP,
    "cursor": {"headers": {"Authorization": "Bearer ${env:TEAM_TOKEN}"}},
    "vscode": {**HTTP, "tools": ["*"]},
    "codex": {"bearer_token_env_var": "TEAM_TOKEN"},
    "gemini": HTTP,
}


@pytest.mark.parametrize("client", REMOTE)
def test_a_url_replaces_the_program_and_the_token_stays_out_of_the_file(home, client):
    home.run("connect", client)
    remote = ["connect", client, "--url", URL]
    home.run(*remote, "--token-env", "TEAM_TOKEN", env={"TEAM_TOKEN": "hunter2"})
    written = file_of(home, client).read_text()
    assert entry_in(client, written) == {"url": URL, **REMOTE[client]}
    assert "already connected" in home.run(*remote).stdout
    assert ": connected, in" in home.run("doctor").stdout
    # Another server must not get this one's token.
    assert "another server" in fails(home, "connect", client, "--url", "https://b.example/mcp")
    assert file_of(home, client).read_text() == written


def test_vs_code_s_older_format_has_its_own_way_to_name_the_token(home):
    flags = ["--file", ".vscode/mcp.json", "--print", "--url", URL, "--token-env", "TEAM_TOKEN"]
    entry = json.loads(home.run("connect", "vscode", *flags).stdout)["servers"]["toolcrib"]
    assert entry == {"type": "http", "url": URL, **REMOTE["cursor"]}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (f"claude-desktop --url {URL}", "Settings > Connectors"),
        (f"cursor --url {URL} --token-env hunter2", "not the token"),
        ("cursor --url https://me:hunter2@tools.example/mcp", "--token-env"),
        ("cursor --url http://tools.example/mcp --token-env TEAM_TOKEN", "https"),
        ("cursor --url tools.example:8080", "http or https"),
        (f"cursor --url {URL} --plugins mine", "do not go with --url"),
    ],
)
def test_a_url_that_cannot_work_safely_is_refused(home, arguments, cause):
    error = fails(home, "connect", *arguments.split())
    assert cause in error
    assert "hunter2" not in error
    assert list(home.user.iterdir()) == []


def test_the_tools_that_cursor_hides_are_named(home):
    home.drop("weather")
    prefix = "p" * 45
    home.configure({"plugins": {"weather": {"prefix": prefix}}})
    fits, hidden = f"{prefix}_alerts", f"{prefix}_forecast"
    assert len("toolcrib" + fits) == 60
    for said in (home.run("connect", "cursor").stderr, home.run("doctor").stdout):
        assert f"Cursor hides tools whose names have over 52 characters: {hidden}\n" in said
        assert "`prefix` under [plugins.weather]" in said
    assert home.run("connect", "vscode").stderr == ""
