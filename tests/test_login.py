"""`toolcrib login`, against a real authorization server and a server that checks its tokens."""

import json
import re
import stat
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from harness import ROOT, MockServer, Process, Reply, fetch, free_port, text, tool, wait_for
from remote import Scripted, hinted, said

SCOPES = {"tools:echo": ["echo"], "tools:desk": ["desk"]}


@pytest.fixture(scope="module")
def service(make_module_home):
    """Another toolcrib is the remote server, and oidc-provider its authorization server."""
    home, port = make_module_home(), free_port()
    issuer = f"http://127.0.0.1:{port}"
    home.drop("echo")
    home.drop("desk")
    home.configure({"auth": {"oauth": {"issuer": issuer, "scopes": SCOPES}}})
    server = home.serve_http(auth=True)
    key = rsa.generate_private_key(65537, 2048)
    jwk = jwt.get_algorithm_by_name("RS256").to_jwk(key, as_dict=True)
    del jwk["key_ops"]
    keys = home.user / "keys.json"
    keys.write_text(json.dumps({"keys": [jwk]}))
    script = ROOT / "tests/oauth/provider.mjs"
    server.provider = home.enter_context(Process(tool("node"), script, port, keys, server.url))
    server.provider.wait_for_port()
    server.issuer, server.home = issuer, home
    wait_for(lambda: server.get("/readyz").status == 200)
    return server


def configure(home, service, **oauth):
    table = {"url": service.url, "net": [service.issuer], "oauth": oauth}
    home.configure({"plugins": {"r": table}})


def begin(home, *arguments, **options):
    """Starts a login, and returns it with the page that it printed."""
    arguments = arguments or ["login", "r"]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **options}
    login = home.spawn(*arguments, *([] if "env" in options else ["--no-open"]), **options)
    page = login.popen.stdout.readline().decode().strip()
    assert page, (login.wait(), login.stderr)
    return login, page


def browse(page, user="ada"):
    """Logs in and consents as a person would. Returns the address that the browser is sent to."""
    back = parse_qs(urlsplit(page).query)["redirect_uri"][0]
    with httpx.Client() as browser:
        form = None
        while not page.startswith(back):
            response = browser.request("POST" if form else "GET", page, data=form)
            if response.is_redirect:
                page, form = str(response.url.join(response.headers["location"])), None
            else:
                prompt = re.search(r'name="prompt" value="(\w+)"', response.text)
                assert prompt, response.text
                form = {"prompt": prompt[1], "login": user, "password": "any"}
    return page


def log_in(home, *arguments, user="ada"):
    login, page = begin(home, *arguments)
    assert fetch(browse(page, user)).status == 200
    assert login.wait() == 0, login.stderr
    return parse_qs(urlsplit(page).query)


def paste(login, address):
    login.popen.stdin.write(f"\n{address}\n".encode())
    login.popen.stdin.flush()
    return login.wait()


def login_file(home):
    return home.root / "logins/r/local.json"


def stored(home):
    return json.loads(login_file(home).read_text())


def change_tokens(home, **changes):
    login = stored(home)
    login["tokens"] |= changes
    login_file(home).write_text(json.dumps(login))


def test_from_add_to_logout(home, service):
    added = home.run("add", "--mcp", service.url, "--name", "r")
    assert hinted(added.stderr) == ["login", "r"]
    client = home.serve(env={"TOOLCRIB_LOG": "debug"})
    assert client.tools() == {}

    # The authorization server is at a private address, which the server's word does not open.
    refused = home.run("login", "r", "--no-open", check=False)
    assert "its address is private" in refused.stderr
    home.run(*hinted(refused.stderr))
    asked = log_in(home)
    assert (asked["resource"], asked["code_challenge_method"]) == ([service.url], ["S256"])
    client.wait_for_tool("r_echo_echo")
    assert client.ok("r_echo_echo", text="in") == "in"

    assert stat.S_IMODE(login_file(home).stat().st_mode) == 0o600
    assert stat.S_IMODE(login_file(home).parent.stat().st_mode) == 0o700
    home.drop("echo")
    grant = home.run("grant", "echo", "--read", login_file(home).parent, check=False)
    assert "cannot be granted" in grant.stderr
    tokens = stored(home)["tokens"]
    assert tokens["access"] not in client.process.stderr

    home.run("logout", "r")
    assert not login_file(home).exists()
    assert hinted(client.error("r_echo_echo", text="out")) == ["login", "r"]
    log_in(home)
    assert client.ok("r_echo_echo", text="again") == "again"
    home.run("remove", "r")
    assert not login_file(home).parent.exists()


def test_a_pasted_address_and_what_is_not_one(home, service):
    configure(home, service)
    login, page = begin(home)
    back = browse(page)
    assert fetch(back.replace("state=", "state=x")).status == 404
    assert paste(login, back) == 0 and login_file(home).exists()

    login, page = begin(home)
    assert paste(login, back) == 1 and "not the address" in login.stderr
    login, page = begin(home)
    state = parse_qs(urlsplit(page).query)["state"][0]
    assert paste(login, f"{back.split('?')[0]}?state={state}&error=access_denied%1b") == 1
    assert "refused: access_denied" in login.stderr and "\x1b" not in login.stderr
    assert home.serve().ok("r_echo_echo", text="kept") == "kept"


def test_the_browser_gets_the_page_as_one_argument(home, service):
    configure(home, service)
    browser, opened = home.user / "my browser", home.user / "opened"
    browser.write_text(
        f"#!{sys.executable}\nimport sys\nopen({str(opened)!r}, 'w').write(str(sys.argv[1:]))"
    )
    browser.chmod(0o755)
    _, page = begin(home, env={"BROWSER": browser})
    wait_for(lambda: opened.exists() and opened.read_text() == str([page]))

    opened.unlink()
    login, page = begin(home, "login", "r", "--no-open", env={"BROWSER": browser})
    assert paste(login, browse(page)) == 0
    assert not opened.exists()


@pytest.mark.parametrize("spoiled", [{"renew_at": "2020-01-01T00:00:00Z"}, {"access": "refused"}])
def test_ten_servers_renew_a_rotating_token_once(home, service, spoiled):
    configure(home, service)
    log_in(home)
    clients = [home.serve() for _ in range(10)]
    for client in clients:
        client.ok("r_echo_echo", text="before")
    renewals, refresh = (
        service.provider.stderr.count("refresh_token"),
        stored(home)["tokens"]["refresh"],
    )
    with service.provider.paused():
        change_tokens(home, **spoiled)
        calls = [it.start_call("r_echo_echo", {"text": "after"}) for it in clients * 2]
        for client in clients:
            client.tools()
    assert [text(call.result()) for call in calls] == ["after"] * 20
    wait_for(lambda: service.provider.stderr.count("refresh_token") > renewals)
    assert service.provider.stderr.count("refresh_token") == renewals + 1
    assert stored(home)["tokens"]["refresh"] != refresh


def test_a_cancelled_call_does_not_lose_the_renewal(home, service):
    configure(home, service)
    log_in(home)
    client = home.serve()
    client.ok("r_echo_echo", text="before")
    with service.provider.paused():
        change_tokens(home, access="refused")
        call = client.start_call("r_echo_echo", {"text": "cancelled"})
        lock = ["flock", "--nonblock", login_file(home).with_suffix(".lock"), "true"]
        wait_for(lambda: subprocess.run(lock, check=False).returncode, "the renewal to begin")
        call.cancel()
        client.tools()
    wait_for(lambda: stored(home)["tokens"]["access"] != "refused")
    assert client.ok("r_echo_echo", text="after") == "after"


def test_an_ended_login_gives_the_command_that_renews_it(home, service):
    configure(home, service)
    log_in(home)
    client = home.serve()
    change_tokens(home, access="refused", refresh="revoked")
    refusal = client.error("r_echo_echo", text="x")
    assert "has ended" in refusal and stored(home)["tokens"] is None
    log_in(home, *hinted(refusal))
    assert client.ok("r_echo_echo", text="x") == "x"

    login_file(home).write_text("{")
    log_in(home, *hinted(client.error("r_echo_echo", text="x")))
    assert client.ok("r_echo_echo", text="y") == "y"


@pytest.mark.parametrize("method", ["client_secret_basic", "none"])
def test_a_configured_client(home, service, method):
    back = f"http://localhost:{free_port()}/back"
    wanted = {
        "redirect_uris": [back],
        "grant_types": ["authorization_code", "refresh_token"],
        "token_endpoint_auth_method": method,
    }
    client = httpx.post(f"{service.issuer}/reg", json=wanted).json()
    oauth = {"client_id": client["client_id"], "redirect_uri": back, "scopes": ["tools:echo"]}
    if method != "none":
        home.run("secret", "set", "client", input=client["client_secret"])
        oauth["client_secret"] = {"secret": "client"}
    configure(home, service, **oauth, issuer=f"{service.issuer}/other")
    assert "issuer mismatch" in home.run("login", "r", "--no-open", check=False).stderr

    configure(home, service, **oauth, issuer=service.issuer)
    asked = log_in(home)
    assert (asked["client_id"], asked["scope"]) == (
        [client["client_id"]],
        ["offline_access tools:echo"],
    )
    change_tokens(home, access="refused")
    assert home.serve().ok("r_echo_echo", text="x") == "x"


def test_each_caller_has_their_own_login(home, service):
    configure(home, service)
    tokens = {name: home.token(name) for name in ("one", "two")}
    log_in(home, user="operator")
    home.run("secret", "set", "r", "--caller", "third", input="a key for another caller")
    server = home.serve_http(auth=True)
    for name, token in tokens.items():
        client = server.client(token=token)
        command = hinted(client.error("r_echo_echo", text="x"))
        assert command == ["login", "r", "--caller", f"token:{name}"]
        log_in(home, *command, user=f"user-{name}")
        assert client.ok("r_echo_echo", text="x") == "x"
        upstream = [
            "audit",
            "--caller",
            f"oauth:{service.issuer}#user-{name}",
            "--tool",
            "echo_echo",
        ]
        wait_for(lambda upstream=upstream: "echo_echo" in service.home.run(*upstream).stdout)

    home.run("logout", "r", "--caller", "one")
    assert "needs a login" in server.client(token=tokens["one"]).error("r_echo_echo", text="x")
    assert client.ok("r_echo_echo", text="x") == "x"
    assert "2 logins" in home.run("logout", "r", "--all").stdout


def test_a_token_goes_only_to_the_url_that_it_was_made_for(home, service, mock):
    configure(home, service)
    log_in(home)
    other = Scripted(mock)
    home.configure({"plugins": {"r": {"url": other.url}}})
    home.run("list")
    assert other.received("tools/list")
    assert {request.headers["authorization"] for request in mock.requests} == {None}


class Discovery:
    """A scripted server that is its own authorization server."""

    def __init__(self, home, mock, **metadata):
        self.server = Scripted(mock)
        self.server.before = lambda it: not it.headers["authorization"] and Reply(status=401)
        resource = {"resource": mock.url, "authorization_servers": [mock.url]}
        mock.route("/.well-known/oauth-protected-resource", resource)
        usual = {
            "issuer": mock.url,
            "authorization_endpoint": f"{mock.url}/authorize",
            "token_endpoint": mock.route("/token", self.tokens("first", refresh_token="again")),
            "registration_endpoint": mock.route(
                "/register", {"client_id": "c", "redirect_uris": []}
            ),
            "code_challenge_methods_supported": ["S256"],
        }
        mock.route("/.well-known/oauth-authorization-server", usual | metadata)
        home.configure({"plugins": {"r": {"url": self.server.url}}})

    @staticmethod
    def tokens(name, **more):
        return {"access_token": f"{name}-token", "token_type": "Bearer", **more}


def test_discovery_cannot_lead_to_a_private_address_or_another_scheme(home, mock):
    with MockServer() as private:
        for metadata, cause in [
            ({"authorization_endpoint": private.url}, "its address is private"),
            ({"token_endpoint": f"http://localhost:{private.port}"}, "its address is private"),
            ({"registration_endpoint": private.url}, "its address is private"),
            ({"authorization_endpoint": f"file://{home.user}"}, "not an http or https URL"),
            ({"code_challenge_methods_supported": None}, "does not offer PKCE"),
            ({"registration_endpoint": None}, "give its `client_id`"),
        ]:
            Discovery(home, mock, **metadata)
            done = home.run("login", "r", "--no-open", check=False)
            assert cause in done.stderr and (done.returncode, done.stdout) == (1, "")
        assert not private.requests


def test_a_renewal_that_fails_for_now_keeps_the_login(home, mock):
    server = Discovery(home, mock).server
    login, page = begin(home)
    state = parse_qs(urlsplit(page).query)["state"][0]
    assert paste(login, f"{mock.url}?state={state}&code=c") == 0
    server.on_call = lambda request: said(request, request.headers["authorization"])
    client = home.serve()

    mock.route("/token", Reply(status=503))
    change_tokens(home, renew_at="2020-01-01T00:00:00Z")
    assert client.ok("r_write") == "Bearer " + "*" * len("first-token")
    server.before = lambda it: "first" in it.headers["authorization"] and Reply(status=401)
    assert "cannot renew its login" in client.error("r_write")

    mock.route("/token", Discovery.tokens("second"))
    client.ok("r_write")
    renewal = parse_qs([it for it in mock.requests if it.path == "/token"][-1].body.decode())
    assert (renewal["resource"], renewal["refresh_token"]) == ([mock.url], ["again"])
    assert stored(home)["tokens"]["refresh"] == "again"


def test_what_has_no_login_says_so(home, mock):
    home.drop("echo")
    home.configure({"plugins": {"r": {"url": Scripted(mock).url}}})
    for name, cause in [("r", "does not ask for"), ("echo", "not a remote"), ("x", "no plugin x")]:
        assert cause in home.run("login", name, "--no-open", check=False).stderr
    assert "no login" in home.run("logout", "r").stdout
