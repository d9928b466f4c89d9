"""A mounted server's only way out. Every destination is a mock on loopback."""

import base64
import gzip
import shlex
import threading
import time

import pytest
import trustme

from harness import DEADLINE, MockServer, Reply, text, wait_for
from mounted_network import MASKED, SECRET, configure, echo_server, serve, tls, upstream_proxy

IGNORE_VARIABLES = ["urllib3", "node-agent"]
CLIENTS = ["urllib", "requests", "httpx", "node-fetch", *IGNORE_VARIABLES]


@pytest.fixture(params=["http", "https"])
def api(request):
    with echo_server(tls() if request.param == "https" else None) as server:
        yield server


def get(client, url, using="urllib"):
    return client.ok("web_get", url=url, client=using)


def refusal(client, url, using="urllib"):
    return client.error("web_get", url=url, client=using)


def proxy_variables(url):
    return dict.fromkeys(["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"], url)


def test_nothing_is_reachable_by_default_and_the_hint_works_when_pasted(home, api):
    client = serve(home)
    assert "grant web --net https://api.test" in refusal(client, "https://api.test", "node-fetch")
    for using in ["urllib", "requests", "httpx"]:
        said = refusal(client, api.url, using)
        assert f"may not reach {api.url}: no grant covers that host" in said, using
    assert not api.requests
    home.run(*shlex.split(said.split("hint: toolcrib ")[1]))
    call = {"url": api.url, "client": "urllib"}
    wait_for(lambda: text(client.call("web_get", call)) == "placeholder", "the new grant")


def test_every_client_reaches_a_granted_origin(home, api):
    by_name = api.url.replace("127.0.0.1", "localhost")
    for url in [api.url, by_name]:
        client = serve(home, [url])
        for using in CLIENTS:
            assert get(client, url, using) == "placeholder", (url, using)


def test_a_grant_is_for_one_scheme_host_and_port(home, mock):
    with MockServer() as other:
        client = serve(home, [mock.url])
        for url in [other.url, f"http://localhost:{mock.port}", f"https://127.0.0.1:{mock.port}"]:
            for using in ["urllib", "node-fetch"]:
                assert f"may not reach {url}:" in refusal(client, url, using), using
        trace = f"TRACE / HTTP/1.1\r\nhost: 127.0.0.1:{mock.port}\r\n\r\n"
        assert client.ok("web_send", url=mock.url, request=trace).startswith("403")
        assert not mock.requests and not other.requests


def test_a_client_that_ignores_the_variables_gets_the_hint_too(home, mock):
    client = serve(home, ["api.test"], env=proxy_variables(mock.url))
    for using in IGNORE_VARIABLES:
        for url in ["https://other.test", "http://api.test"]:
            assert f"grant web --net {url}" in refusal(client, url, using), using
    assert not mock.requests


def test_a_wildcard_does_not_reach_loopback(home, api):
    client = serve(home, ["*"])
    for url in [api.url, api.url.replace("127.0.0.1", "localhost")]:
        assert f"may not reach {url}: its address is private" in refusal(client, url)
    assert not api.requests


def test_a_credential_is_added_and_masked_and_never_seen(home, api):
    client = serve(home, [api.url], [api.url])
    for using in CLIENTS:
        assert get(client, api.url, using) == MASKED, using
        assert api.requests.pop().headers.get_all("authorization") == [f"Bearer {SECRET}"]
    packed = Reply(gzip.compress(f"Bearer {SECRET}".encode()), headers={"content-encoding": "gzip"})
    assert get(client, api.route("/packed", packed), "requests") == MASKED
    seen = client.ok("web_surroundings")
    assert "HTTPS_PROXY" in seen and "BEGIN CERTIFICATE" in seen
    assert SECRET not in seen and "PRIVATE KEY" not in seen


def test_tls_is_ended_only_for_an_origin_with_a_credential(home):
    with echo_server(tls()) as api, echo_server(tls()) as other:
        client = serve(home, [api.url, other.url], [api.url])
        assert "toolcrib proxy CA" in client.ok("web_issuer", url=api.url)
        assert "trustme" in client.ok("web_issuer", url=other.url)
        assert get(client, other.url) == "placeholder"


def test_a_credential_is_not_sent_to_a_server_that_is_not_trusted(home):
    with echo_server(tls(trustme.CA())) as api:
        client = serve(home, [api.url], [api.url])
        said = client.ok("web_send", url=api.url, request="GET / HTTP/1.0\r\n\r\n")
        assert said == "502 toolcrib: the server's certificate is not trusted\n"
        assert not api.requests


def test_a_request_cannot_take_a_credential_to_another_host(home, api):
    with echo_server() as other:
        # As the operator's proxy, `other` would also get any request for open.test.
        net = [api.url, other.url, "http://open.test:*", "https://open.test:*"]
        client = serve(home, net, [api.url], env=proxy_variables(other.url))

        def send(line, host):
            request = f"{line} HTTP/1.1\r\nhost: {host}\r\n\r\n"
            return client.ok("web_send", url=api.url, request=request)

        for said in [send("GET /", "open.test"), send("GET http://open.test/", "127.0.0.1")]:
            assert said.startswith("403") and f"on a connection to {api.url}" in said
        assert send(f"CONNECT 127.0.0.1:{other.port}", "127.0.0.1").startswith("400")
        assert not api.requests
        assert send("GET //open.test/", f"127.0.0.1:{other.port}") == f"200 {MASKED}"
        assert api.requests[0].headers["host"] == f"127.0.0.1:{api.port}"
        assert not other.requests


def test_localhost_and_its_address_are_two_origins_for_any_client(home):
    with echo_server() as api:
        by_name = api.url.replace("127.0.0.1", "localhost")
        assert f"--net {by_name}" in refusal(serve(home, [api.url]), by_name, "urllib3")
        client = serve(home, [api.url, by_name], [by_name])
        assert get(client, by_name, "urllib3") == MASKED
        assert get(client, api.url, "urllib3") == "placeholder"


def test_a_request_body_arrives_and_the_limits_of_one_call_do_not_apply(home, mock):
    mock.route("/", lambda request: request.body)
    client = serve(home, [mock.url], limits={"requests": 1, "body": "1KiB"})
    body, head = "x" * 100_000, "POST / HTTP/1.1\r\nhost: 127.0.0.1\r\n"
    for rest in [
        f"content-length: {len(body)}\r\n\r\n{body}",
        f"transfer-encoding: chunked\r\n\r\n{len(body):x}\r\n{body}\r\n0\r\n\r\n",
    ]:
        assert client.ok("web_send", url=mock.url, request=head + rest) == f"200 {body}"


@pytest.mark.parametrize(("has_credential", "seen"), [(False, "none"), (True, MASKED)])
def test_a_websocket_works_and_its_messages_are_masked(home, api, has_credential, seen):
    client = serve(home, [api.url], [api.url] * has_credential)
    said = get(client, api.url.replace("http", "ws"), "node-websocket")
    assert said.splitlines() == [seen, f"ping {seen}"]


@pytest.mark.parametrize("context", [None, tls()], ids=["http", "https"])
def test_the_operators_proxy_carries_named_hosts_and_is_refused_for_wildcards(home, context):
    with echo_server(tls()) as api, upstream_proxy(api, context) as proxy:
        env = proxy_variables(proxy.url.replace("://", "://user:password@"))
        client = serve(home, ["api.test", "open.test", "*.test"], ["https://api.test"], env=env)
        for using in ["urllib", *IGNORE_VARIABLES]:
            assert get(client, "https://open.test/", using) == "placeholder", using
            assert get(client, "https://api.test/", using) == MASKED, using
            assert "cannot be checked" in refusal(client, "https://other.test/", using)
        login = "Basic " + base64.b64encode(b"user:password").decode()
        assert set(proxy.tunnels) == {("open.test:443", login), ("api.test:443", login)}


def endless_events(closed):
    """One event with the secret. Comments follow only to find out when the client has gone."""
    try:
        yield f"data: Bearer {SECRET}\n\n".encode()
        for _ in range(int(DEADLINE * 20)):
            time.sleep(0.05)
            yield b":\n"
    except GeneratorExit:
        closed.set()


def test_an_event_arrives_while_its_stream_is_open(home, api):
    release = threading.Event()

    def events(_):
        yield f"data: Bearer {SECRET}\n\n".encode()
        release.wait(DEADLINE)

    client = serve(home, [api.url], [api.url])
    assert client.ok("web_first_line", url=api.route("/", events)) == f"data: {MASKED}\n"
    release.set()


def test_taking_a_grant_away_closes_its_connections(home, api):
    closed = threading.Event()
    client = serve(home, [api.url])
    client.ok("web_first_line", url=api.route("/events", lambda _: endless_events(closed)))
    assert not closed.is_set()
    configure(home)
    wait_for(closed.is_set, "the connection to close")
    call = {"url": api.url, "client": "urllib"}
    wait_for(lambda: "no grant covers" in text(client.call("web_get", call)), "a refusal")


def test_connections_are_limited(home, mock):
    url = mock.route("/", lambda _: endless_events(threading.Event()))
    client = serve(home, [mock.url], limits={"open_files": 3, "parallel_requests": 1})
    for _ in range(3):
        client.ok("web_first_line", url=url)
    assert "open_files limit is 3" in client.error("web_first_line", url=url)
    assert len(mock.requests) == 3


def test_failures_are_logged_with_their_cause_at_a_bounded_rate(home):
    with echo_server(tls(trustme.CA())) as api:
        start = time.monotonic()
        client = serve(home, [api.url], [api.url])
        for _ in range(100):
            client.ok("web_send", url=api.url, request="GET / HTTP/1.0\r\n\r\n")
        client.close()
        logged = client.process.stderr.count(f"{api.url} failed: invalid peer certificate")
        assert 50 <= logged <= 50 + 5 * (time.monotonic() - start)
