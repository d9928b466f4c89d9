"""`tcp://` grants, for a wasm plugin and for a mounted server. Every server is ours, on loopback."""

import contextlib
import shlex
import socketserver

import pytest

import mounted_network
from harness import free_port, text, wait_for
from harness.process import in_background
from mounted_network import MASKED, echo_server

LOOPBACK = "127.0.0.1"


class Shouter(socketserver.StreamRequestHandler):
    """Speaks first, reads to the end, and answers in capitals."""

    def handle(self):
        self.server.opened.append(self)
        with contextlib.suppress(ConnectionError):
            self.wfile.write(b">")
            self.wfile.write(self.rfile.read().upper())
        self.server.closed.append(self)


@pytest.fixture
def server():
    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Shouter) as server:
        server.daemon_threads, server.opened, server.closed = True, [], []
        server.port = server.server_address[1]
        server.url = f"tcp://{LOOPBACK}:{server.port}"
        in_background(server.serve_forever, 0.02)
        yield server
        server.shutdown()


def wasm(home, net, **settings):
    home.drop("sockets", "web")
    home.configure({"plugins": {"web": {"net": net, **settings}}})
    return home.serve()


@pytest.fixture(params=[wasm, mounted_network.serve], ids=["wasm", "mounted"])
def serve(request):
    return request.param


def to(server, host=LOOPBACK, **more):
    return {"host": host, "port": server.port, **more}


def test_a_granted_socket_carries_bytes_both_ways(home, serve, server):
    for host in [LOOPBACK, "localhost"]:
        client = serve(home, [f"tcp://{host}:{server.port}"])
        said = client.ok("web_talk", **to(server, host, text="abcdefg", times=150_000))
        assert said == "ABCDEFG" * 150_000


def test_a_grant_is_for_one_host_and_the_hint_works_when_pasted(home, serve, server):
    client = serve(home, [f"tcp://db.test:{server.port}"])
    said = client.error("web_talk", **to(server, text="hi"))
    assert f"may not reach {server.url}: no grant covers that host" in said
    assert not server.opened
    home.run(*shlex.split(said.split("hint: toolcrib ")[1]))
    wait_for(lambda: text(client.call("web_talk", to(server, text="hi"))) == "HI", "the new grant")


def test_a_wildcard_does_not_reach_loopback(home, serve, server):
    client = serve(home, [f"tcp://*:{server.port}"])
    assert "its address is private" in client.error("web_talk", **to(server, text="hi"))
    # This name is resolved, and refused for what it resolves to.
    by_name = to(
        server, "localhost", text="hi", **({} if serve is wasm else {"through_proxy": True})
    )
    said = client.error("web_talk", **by_name)
    assert f"may not reach tcp://localhost:{server.port}: its address is private" in said
    assert not server.opened


def test_a_revoke_closes_the_connection(home, serve, server):
    client = serve(home, [server.url])
    client.ok("web_open", **to(server, count=1, keep=True))
    assert server.opened and not server.closed
    home.run("revoke", "web", "--net", server.url)
    wait_for(lambda: server.closed, "the connection to close")


def test_no_other_grant_gives_a_plugin_a_socket(home, server):
    address = f"{LOOPBACK}:{server.port}"
    others = ["*", f"http://{address}", f"https://{address}", f"tcp://{LOOPBACK}:{free_port()}"]
    client = wasm(home, others)
    for host in [LOOPBACK, "localhost"]:
        said = client.error("web_talk", **to(server, host, text="hi"))
        assert f"grant web --net tcp://{host}:{server.port}" in said
    assert not server.opened


def test_an_http_grant_gives_a_mounted_server_no_socket(home, server):
    client = mounted_network.serve(home, ["*", f"http://{LOOPBACK}:{server.port}"])
    said = client.error("web_send", url=f"http://{LOOPBACK}:{server.port}", request="\0\0\0\b")
    assert f"grant web --net {server.url}" in said
    assert not server.opened


def test_a_tcp_grant_allows_no_http_request(home, mock):
    home.drop("web")
    home.configure({"plugins": {"web": {"net": [f"tcp://{LOOPBACK}:{mock.port}"]}}})
    assert "no grant covers that host" in home.serve().error("web_send", url=mock.url)
    assert not mock.requests


def test_a_mounted_server_keeps_its_credential_and_can_ask_the_proxy(home, server):
    with echo_server() as api:
        client = mounted_network.serve(home, [api.url, f"tcp://{LOOPBACK}:*"], [api.url])
        assert client.ok("web_get", url=api.url, client="urllib3") == MASKED
        assert client.ok("web_talk", **to(server, text="hi", through_proxy=True)) == "HI"


def test_a_plugin_cannot_listen_or_use_udp_and_hears_of_a_closed_port(home):
    client = wasm(home, [f"tcp://{LOOPBACK}:*"])
    assert "may not bind a socket or listen" in client.error("web_listen")
    assert "Permission denied" in client.error("web_udp")
    assert "refused" in client.error("web_talk", host=LOOPBACK, port=free_port(), text="")


def test_connections_are_bounded(home, server):
    client = wasm(home, [server.url], limits={"requests": 5, "parallel_requests": 2})
    client.ok("web_open", **to(server, count=5, keep=False))
    assert "its requests limit is 5" in client.error("web_open", **to(server, count=6, keep=False))
    client.ok("web_open", **to(server, count=2, keep=True))
    said = client.error("web_open", **to(server, count=1, keep=True))
    assert "its parallel_requests limit is 2" in said
    wait_for(lambda: len(server.closed) == 12, "the instance's end to close its connections")


def test_a_grant_needs_a_port(home):
    home.drop("sockets")
    done = home.run("grant", "sockets", "--net", "tcp://db.test", check=False)
    assert done.returncode and "needs a port" in done.stderr
