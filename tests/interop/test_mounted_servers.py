"""Servers that people already have, unchanged, each called as root and as an ordinary user."""

import json
import pwd
import shutil
import ssl
import tempfile
from pathlib import Path

import psutil
import pytest
import trustme

from harness import BINARY, ROOT, Home, MockServer, Reply, run, tool

SERVERS = Path(__file__).parent / "servers"
OFFICIAL = "npm:@modelcontextprotocol/server-"
# A date holds the packages' own dependencies still.
PINNED = {"npm_config_before": "2027-01-01", "UV_EXCLUDE_NEWER": "2027-01-01"}
# Any user can read this one.
PYTHON = "/usr/bin/python3"


@pytest.fixture(scope="module")
def public():
    """A folder that any user can enter, with a copy of the binary."""
    with tempfile.TemporaryDirectory(prefix="toolcrib-") as folder:
        Path(folder).chmod(0o755)
        shutil.copy(BINARY, folder)
        yield Path(folder)


@pytest.fixture
def home(public, request):
    with Home(public / request.node.name[5:30], False, public / BINARY.name) as home:
        home.env |= {**PINNED, "UV_PYTHON": PYTHON}
        yield home


def each_user(home, **options):
    """A client of toolcrib as root, and then as an ordinary user who has taken over its files."""
    for name in ("root", "nobody"):
        user = pwd.getpwnam(name)
        run("chown", "-hR", f"{user.pw_uid}:{user.pw_gid}", home.root, home.user)
        client = home.serve(user=user.pw_uid, group=user.pw_gid, extra_groups=[], **options)
        yield name, client
        client.close()


def add(home, *args):
    return home.run("add", *args, timeout=600)


def python_project(home, name):
    """A script in a project with its own virtual environment. Returns its command."""
    project = home.user / name
    project.mkdir()
    shutil.copy(SERVERS / f"{name}.py", project)
    shutil.copy(SERVERS / f"{name}.txt", project / "requirements.txt")
    uv = [tool("uv"), "--quiet", "--no-cache"]
    run(*uv, "venv", "--python", PYTHON, cwd=project)
    sync = ["pip", "sync", "--no-build", "--python", ".venv", "requirements.txt"]
    run(*uv, *sync, cwd=project, timeout=600)
    return project, [f"{name}/.venv/bin/python", f"{name}/{name}.py"]


def test_memory_keeps_what_it_is_told(home):
    assert "create_entities" in add(home, f"{OFFICIAL}memory@2026.8.31").stdout
    told = []
    for user, client in each_user(home):
        told.append(user)
        entity = {"name": user, "entityType": "user", "observations": ["called"]}
        client.ok("memory_create_entities", entities=[entity])
        graph = json.loads(client.ok("memory_read_graph"))
        assert [entity["name"] for entity in graph["entities"]] == told


def test_filesystem_is_added_before_its_folder_is_granted(home):
    notes = home.user / "notes"
    notes.mkdir()
    (notes / "todo.txt").write_text("buy milk")
    added = add(home, f"{OFFICIAL}filesystem@2026.8.31", "--name", "fs", "--", notes)
    assert "read_text_file" in added.stdout
    assert f"toolcrib grant fs --read {notes}" in added.stderr
    home.run("grant", "fs", "--read", notes)
    for _, client in each_user(home):
        assert client.ok("fs_read_text_file", path=str(notes / "todo.txt")) == "buy milk"
        assert "EROFS" in client.error("fs_write_file", path=str(notes / "new.txt"), content="x")


def test_everything_has_tools_prompts_and_resources(home):
    add(home, f"{OFFICIAL}everything@2026.8.31")
    for _, client in each_user(home):
        assert "5" in client.ok("everything_get-sum", a=2, b=3)
        variables = json.loads(client.ok("everything_get-env"))
        assert variables["HOME"] == "/data"
        assert not {*PINNED, "TOOLCRIB_HOME", "npm_config_userconfig"} & set(variables)
        prompt = client.request("prompts/get", {"name": "everything_simple-prompt"})
        assert "simple prompt" in prompt["messages"][0]["content"]["text"]
        uri = client.list("resources/list", "resources")[0]["uri"]
        assert client.request("resources/read", {"uri": uri})["contents"][0]["text"]


def test_time_converts_between_zones(home):
    add(home, "pypi:mcp-server-time@2026.10.19")
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Kolkata"}
    for _, client in each_user(home):
        converted = json.loads(client.ok("time_convert_time", time="12:00", **zones))
        assert "T17:30:00+05:30" in converted["target"]["datetime"]


def test_git_reads_and_changes_a_repository(home):
    repository = home.user / "project"
    run("git", "init", "-q", repository)
    author = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    run("git", "-C", repository, *author, "commit", "-q", "--allow-empty", "-m", "The first")
    add(home, "pypi:mcp-server-git@2026.10.19", "--", "--repository", repository)
    home.run("grant", "git", "--write", repository)
    for user, client in each_user(home):
        assert "The first" in client.ok("git_git_log", repo_path=str(repository))
        client.ok("git_git_create_branch", repo_path=str(repository), branch_name=user)
        assert (repository / ".git/refs/heads" / user).exists()


def test_fetch_reaches_only_a_granted_host(home, mock):
    html = (
        "<html><body><article><h1>Tides</h1><p>High water is at noon.</p></article></body></html>"
    )
    page = mock.route("/tides", Reply(html, headers={"content-type": "text/html"}))
    # Its own check would refuse the mock, with or without a sandbox.
    add(home, "pypi:mcp-server-fetch@2026.10.24", "--", "--allow-private-ips")
    home.run("grant", "fetch", "--net", mock.url)
    with MockServer() as other:
        for _, client in each_user(home):
            assert "High water is at noon." in client.ok("fetch_fetch", url=page)
            assert f"grant fetch --net {other.url}" in client.error("fetch_fetch", url=other.url)
        assert not other.requests


def test_fastmcp_with_pydantic_and_pandas(home):
    project, command = python_project(home, "sales")
    (project / "sales.csv").write_text("region,amount\nnorth,10\nsouth,2.5\nnorth,5\nsouth,1\n")
    assert "totals" in add(home, "--name", "sales", "--read", project, "--", *command).stdout
    for _, client in each_user(home):
        query = {"path": str(project / "sales.csv"), "least": 2}
        result = client.call("sales_totals", {"query": query})
        assert result["structuredContent"] == {"by_region": {"north": 15, "south": 2.5}}


def test_langchain_tool(home):
    project, command = python_project(home, "chain")
    added = add(home, "--name", "chain", "--", *command)
    assert f"toolcrib grant chain --read {project}\n" in added.stderr
    home.run("grant", "chain", "--read", project)
    for _, client in each_user(home):
        assert client.ok("chain_initials", name="ada king lovelace") == "AKL"


def test_api_wrapper_is_imported_and_never_sees_its_token(home):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(home.user / "ca.pem")
    token = "glpat-0123456789abcdef"
    with MockServer(context) as api:
        api.route("/api/v4/projects", Reply([], headers={"X-Total": 7}))
        entry = {
            "command": "npx",
            "args": ["-y", "@modelcontextprotocol/server-gitlab@2025.4.25"],
            "env": {"GITLAB_PERSONAL_ACCESS_TOKEN": token, "GITLAB_API_URL": f"{api.url}/api/v4"},
        }
        file = home.user / "client.json"
        file.write_text(json.dumps({"mcpServers": {"gitlab": entry}}))
        imported = home.run("import", "claude-desktop", "--file", file, "--yes", timeout=600)
        assert f"credential {api.url}" in imported.stdout
        assert token not in imported.stdout + file.read_text() + home.config.read_text()
        for _, client in each_user(home, env={"SSL_CERT_FILE": home.user / "ca.pem"}):
            assert json.loads(client.ok("gitlab_search_repositories", search="x"))["count"] == 7
            assert api.requests.pop().headers.get_all("Authorization") == [f"Bearer {token}"]
            seen = [child.environ() for child in psutil.Process(client.process.pid).children(True)]
            held = {env.get("GITLAB_PERSONAL_ACCESS_TOKEN") for env in seen} - {None}
            assert held and token not in held


def test_java_example(home):
    source = Path(shutil.copy(ROOT / "examples/java-server/Server.java", home.user))
    (home.user / "speech.txt").write_text("Friends, Romans, countrymen")
    command = ["java", "-cp", "/usr/share/java/gson.jar", "Server.java"]
    assert "count" in add(home, "--name", "words", "--read", source, "--", *command).stdout
    home.run("grant", "words", "--read", "speech.txt")
    for _, client in each_user(home):
        assert client.ok("words_count", path=str(home.user / "speech.txt")) == "3"
