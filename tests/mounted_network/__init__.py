"""Mounts `server.py`, and the loopback mocks that it talks to."""

import base64
import contextlib
import hashlib
import shutil
import socket
import ssl
import sys
from pathlib import Path

import trustme

from harness import MockServer
from harness.mock import Handler
from harness.process import in_background

HERE = Path(__file__).parent
SECRET = "s3cr3t/to+ken-0123456789"
MASKED = "Bearer " + "*" * len(SECRET)
AUTHORITY = trustme.CA()


def configure(home, net=(), credentials=(), **settings):
    node = Path(shutil.which("node")).resolve()
    table = {
        "command": sys.executable,
        "args": [HERE / "server.py"],
        "env": {"PATH": f"{node.parent}:/usr/bin:/bin"},
        "read": [HERE, node],
        "net": list(net),
        "credentials": [{"origin": url, "value": {"env": "TOKEN"}} for url in credentials],
    }
    home.configure({"plugins": {"web": table | settings}})


def serve(home, *args, env=None, **settings):
    """The host trusts `AUTHORITY` alone, and holds `SECRET`."""
    configure(home, *args, **settings)
    roots = home.user / "roots.pem"
    AUTHORITY.cert_pem.write_to_path(roots)
    trust = {"SSL_CERT_FILE": roots, "NODE_EXTRA_CA_CERTS": roots}
    client = home.serve(env={"TOKEN": SECRET, **trust, **(env or {})})
    client.wait_for_tool("web_get")
    return client


def tls(authority=AUTHORITY):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "localhost", "api.test", "open.test").configure_cert(context)
    return context


def echo_server(context=None):
    """Answers with the Authorization header, by HTTP or on a WebSocket."""
    server = MockServer(context)
    server.RequestHandlerClass = WebSocketHandler
    server.route("*", lambda request: request.headers["authorization"] or "none")
    return server


class WebSocketHandler(Handler):
    def do_GET(self):
        if self.headers["upgrade"] != "websocket":
            return self.answer()
        key = self.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.send_response(101)
        self.send_header("connection", "Upgrade")
        self.send_header("upgrade", "websocket")
        self.send_header("sec-websocket-accept", accept)
        self.end_headers()

        length, mask = self.rfile.read(2)[1] & 127, self.rfile.read(4)
        asked = bytes(byte ^ mask[at % 4] for at, byte in enumerate(self.rfile.read(length)))
        header = self.headers.get("authorization", "none").encode()
        # A message of two fragments with a ping between them, then one of over a mebibyte.
        for first, payload in [(0x01, header[:15]), (0x89, b""), (0x80, header[15:])]:
            self.wfile.write(bytes([first, len(payload)]) + payload)
        large = (asked + b" " + header).rjust((1 << 20) + 10)
        self.wfile.write(b"\x81\x7f" + len(large).to_bytes(8) + large)
        while self.rfile.read(1) not in (b"", b"\x88"):
            self.rfile.read((self.rfile.read(1)[0] & 127) + 4)
        self.wfile.write(b"\x88\x00")
        self.close_connection = True


def upstream_proxy(target, context=None):
    """The operator's own proxy. It leads every CONNECT to `target`, so no name is looked up."""

    def pipe(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)

    class Tunnel(Handler):
        def do_CONNECT(self):
            server.tunnels.append((self.path, self.headers["proxy-authorization"]))
            self.close_connection = True
            with socket.create_connection(("127.0.0.1", target.port)) as far:
                self.send_response(200)
                self.end_headers()
                in_background(pipe, far, self.connection)
                pipe(self.connection, far)

    server = MockServer(context)
    server.RequestHandlerClass, server.tunnels = Tunnel, []
    return server
