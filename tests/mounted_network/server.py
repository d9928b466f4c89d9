"""A stdio MCP server whose tools use the network through the usual clients."""

import http.client
import json
import os
import socket
import ssl
import subprocess
import sys
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

HERE = Path(__file__).parent
held = []


def strict_context():
    """The default since Python 3.13."""
    context = ssl.create_default_context()
    context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def connect(url):
    """A socket to the URL's own host, whatever the proxy variables say."""
    url = urlsplit(url)
    secure = url.scheme == "https"
    connection = socket.create_connection((url.hostname, url.port or (443 if secure else 80)))
    if secure:
        return strict_context().wrap_socket(connection, server_hostname=url.hostname)
    return connection


def get(url, client):
    headers = {"authorization": "placeholder"}
    if client == "urllib":
        request = urllib.request.Request(url, headers=headers)
        return urllib.request.urlopen(request, context=strict_context()).read().decode()
    if client in ("requests", "httpx"):
        reply = __import__(client).get(url, headers=headers)
        reply.raise_for_status()
        return reply.text
    if client == "urllib3":
        reply = __import__(client).request("GET", url, headers=headers, retries=False)
        assert reply.status == 200, reply.data
        return reply.data.decode()
    if client == "java":
        return run("java", HERE / "Get.java", url)
    return run("node", HERE / "client.mjs", client, url)


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr
    return done.stdout


def send(url, request):
    """Writes `request` as it is, and gives the status and body of the response."""
    with connect(url) as connection:
        connection.sendall(request.encode())
        response = http.client.HTTPResponse(connection)
        response.begin()
        return f"{response.status} {response.read().decode()}"


def first_line(url):
    """Leaves the response open."""
    held.append(urllib.request.urlopen(url))
    return held[-1].readline().decode()


def talk(host, port, text, times=1, through_proxy=False):
    """Reads the server's first byte, sends `text` `times` times, and reads to the end."""
    if through_proxy:
        proxy = urlsplit(os.environ["HTTP_PROXY"])
        connection = socket.create_connection((proxy.hostname, proxy.port))
        connection.sendall(f"CONNECT {host}:{port} HTTP/1.1\r\nhost: {host}\r\n\r\n".encode())
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += connection.recv(1)
    else:
        connection = socket.create_connection((host, port))
    with connection:
        assert connection.recv(1), "the connection was closed"
        connection.sendall(text.encode() * times)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile().read()


def open_sockets(host, port, count, keep):
    for _ in range(count):
        held.append(socket.create_connection((host, port)))
        assert held[-1].recv(1), "the connection was closed"
        if not keep:
            held.pop().close()
    return ""


def issuer(url):
    with connect(url) as connection:
        return str(connection.getpeercert()["issuer"])


def surroundings():
    """Its variables, and the files that they name."""
    files = [Path(value) for value in os.environ.values() if os.path.isfile(value)]
    return str(os.environ) + "".join(file.read_text("latin-1") for file in files)


TOOLS = {tool.__name__: tool for tool in [get, send, first_line, issuer, surroundings]}
TOOLS |= {"talk": talk, "open": open_sockets}


def call(name, arguments=None, **_):
    try:
        said, failed = TOOLS[name](**arguments or {}), False
    except Exception as error:
        said, failed = repr(error), True
    return {"content": [{"type": "text", "text": said}], "isError": failed}


METHODS = {
    "initialize": lambda protocolVersion, **_: {
        "protocolVersion": protocolVersion,
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "network", "version": "1"},
    },
    "tools/list": lambda **_: {
        "tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]
    },
    "tools/call": call,
}

for message in map(json.loads, sys.stdin):
    if "id" not in message:
        continue
    if method := METHODS.get(message["method"]):
        reply = {"result": method(**message.get("params") or {})}
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
