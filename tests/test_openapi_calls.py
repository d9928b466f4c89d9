"""What a REST API receives for a call, and what its reply becomes."""

import base64
import json
import re
from email.parser import BytesParser
from urllib.parse import parse_qsl, unquote

import pytest

from harness import MockServer, Reply, text
from rest import STRING, body, document, mount, operation, parameter

COLOURS, RGB = ["blue", "black"], {"R": 100, "G": 200}

# OpenAPI's own table of examples: a string, an array and an object.
STYLES = {
    ("path", "simple", False): ["blue", "blue,black", "R,100,G,200"],
    ("path", "simple", True): ["blue", "blue,black", "R=100,G=200"],
    ("path", "label", False): [".blue", ".blue,black", ".R,100,G,200"],
    ("path", "label", True): [".blue", ".blue.black", ".R=100.G=200"],
    ("path", "matrix", False): [";c=blue", ";c=blue,black", ";c=R,100,G,200"],
    ("path", "matrix", True): [";c=blue", ";c=blue;c=black", ";R=100;G=200"],
    ("query", "form", False): ["c=blue", "c=blue,black", "c=R,100,G,200"],
    ("query", "form", True): ["c=blue", "c=blue&c=black", "R=100&G=200"],
    ("query", "spaceDelimited", False): ["c=blue", "c=blue%20black", "c=R%20100%20G%20200"],
    ("query", "pipeDelimited", False): ["c=blue", "c=blue%7Cblack", "c=R%7C100%7CG%7C200"],
    ("query", "deepObject", True): [
        "c=blue",
        "c%5B0%5D=blue&c%5B1%5D=black",
        "c%5BR%5D=100&c%5BG%5D=200",
    ],
    ("header", "simple", False): ["blue", "blue,black", "R,100,G,200"],
    ("header", "simple", True): ["blue", "blue,black", "R=100,G=200"],
    ("cookie", "form", False): ["c=blue", "c=blue,black", "c=R,100,G,200"],
    ("cookie", "form", True): ["c=blue", "c=blue; c=black", "R=100; G=200"],
}

PLAIN = document({"/x": {"get": operation("get"), "post": operation("post")}})


def serve(home, mock, paths, **table):
    mock.route("*", "done")
    return mount(home, mock.url, document(paths), **table).serve()


def test_every_style(home, mock):
    paths = {}
    for index, (place, style, explode) in enumerate(STYLES):
        one = parameter("c", place, style=style, explode=explode)
        paths[f"/{index}/" + "{c}" * (place == "path")] = {"get": operation(f"s{index}", one)}
    client = serve(home, mock, paths)
    for index, (key, expected) in enumerate(STYLES.items()):
        for value in ("blue", COLOURS, RGB):
            client.ok(f"api_s{index}", c=value)
        got = [
            it.headers["c"] or it.headers["cookie"] or re.sub(r"^/\d+/\??", "", it.target)
            for it in mock.requests[-3:]
        ]
        assert got == expected, key


def test_an_argument_stays_in_its_place(home, mock):
    parameters = [
        parameter("id", "path"),
        parameter("q"),
        parameter("X-Note", "header"),
        parameter("c", "cookie"),
        parameter("pipes", style="pipeDelimited"),
        parameter("deep", style="deepObject"),
    ]
    others = [parameter(name, "path") for name in "abcd"]
    paths = {
        "/things/{id}/parts": {"get": operation("get", *parameters)},
        "/things/{a}/{b}/{c}/{d}": {"get": operation("other", *others)},
    }
    mock.route("*", "done")
    client = mount(home, f"{mock.url}/v1/", document(paths)).serve()
    for value in ("a?b=c#d", "@x.test", "a/b", "a\\b", "%2e%2e", "a\r\nb: c", "{id}", "a; d=e&f"):
        client.ok("api_get", id=value, q=value, c=value)
        sent = mock.requests[-1]
        [*start, own, end] = sent.path.split("/")
        assert (start, unquote(own), end) == (["", "v1", "things"], value, "parts")
        assert sent.query == {"q": value}
        assert [unquote(it) for it in sent.headers["cookie"].split(";")] == [f"c={value}"]

    count = len(mock.requests)
    for value in ("", ".", "..", "../admin", "a/../..", "..\\a", "/", "..;x", "a/b/c", [], None):
        assert "Invalid arguments" in client.error("api_get", id=value), value
    for name, value, fault in [
        ("X-Note", "a\r\nHost: x.test", "control character"),
        ("X-Note", "a\0", "control character"),
        ("pipes", ["a|b"], "separates its items"),
        ("deep", {"a][b": 1}, "holds `[` or `]`"),
        ("q", "x" * 70_000, "longer than 60000 bytes"),
    ]:
        assert fault in client.error("api_get", id="1", **{name: value})
    assert len(mock.requests) == count


def test_headers_that_steer_a_request_are_not_arguments(home, mock):
    names = ["Host", "Content-Length", "X-HTTP-Method-Override", "authorization", "X-Fine"]
    headers = [parameter(name, "header") for name in names]
    client = serve(home, mock, {"/x": {"get": operation("get", *headers)}})
    assert list(client.tools()["api_get"]["inputSchema"]["properties"]) == ["X-Fine", "_cursor"]


def test_names_that_clients_refuse_are_changed_for_the_model_only(home, mock):
    as_json = {"name": "where", "in": "query", "content": {"application/json": {}}}
    odd = [parameter("$top"), parameter("filter[a]"), parameter("top", "header"), as_json]
    client = serve(home, mock, {"/x?beta=1": {"get": operation("get", *odd)}})
    client.ok("api_get", top=1, filter_a=True, header_top="h", where={"a": "b"})
    [sent] = mock.requests
    assert sent.query == {"beta": "1", "$top": "1", "filter[a]": "true", "where": '{"a":"b"}'}
    assert sent.headers["top"] == "h"


def test_numbers_keep_their_digits(home, mock):
    fields = body({"properties": {"amount": {"type": "number"}}})
    spec = document({"/x": {"post": operation("post", parameter("n"), requestBody=fields)}})
    digits = "[1.10,12345678901234567890123,1e-7]"
    mock.route("/x", Reply(digits.replace(",", ", "), headers={"content-type": "application/json"}))
    arguments = '{"n": 9007199254740993, "amount": 0.1000000000000000000001}'
    called = mount(home, mock.url, spec).run("call", "api_post", "--args", arguments)
    assert "".join(called.stdout.split()) == digits
    assert mock.requests[0].target == "/x?n=9007199254740993"
    assert mock.requests[0].body == b'{"amount":0.1000000000000000000001}'


def test_bodies(home, mock):
    fields = {"properties": {"a": {}, "deep": {}, "o": {}}}
    file = {"properties": {"f": {"type": "string", "format": "binary"}, "o": {}}}
    bodies = {
        "list": body({"type": "array"}, "application/merge-patch+json"),
        "form": body(
            fields, "application/x-www-form-urlencoded", encoding={"deep": {"style": "deepObject"}}
        ),
        "raw": body(STRING, "text/csv"),
        "parts": body(file, "multipart/form-data"),
        "optional": {"content": {"application/json": {"schema": fields}}},
    }
    paths = {f"/{name}": {"post": operation(name, requestBody=it)} for name, it in bodies.items()}
    client = serve(home, mock, paths)

    def sent(name, **arguments):
        client.ok(f"api_{name}", **arguments)
        return mock.requests[-1].headers["content-type"], mock.requests[-1].body

    assert sent("list", body=[1, None]) == ("application/merge-patch+json", b"[1,null]")
    assert sent("raw", body="a,b\n") == ("text/csv", b"a,b\n")
    assert sent("raw", body={"base64": "AP8="}) == ("text/csv", b"\0\xff")
    assert sent("optional") == (None, b"")
    _, form = sent("form", a=[1, "&"], deep={"x": [{"y": 2}]}, o={"k": 1})
    pairs = [("a", "1"), ("a", "&"), ("deep[x][0][y]", "2"), ("o", '{"k":1}')]
    assert parse_qsl(form.decode()) == pairs

    kind, parts = sent("parts", f={"text": "hi", "filename": 'a"\r\nX: y'}, o={"k": 1})
    message = BytesParser().parsebytes(f"Content-Type: {kind}\r\n\r\n".encode() + parts)
    one, other = message.get_payload()
    assert (one.get_filename(), one.get_payload(), one["X"]) == ("a%22%0D%0AX: y", "hi", None)
    assert (other.get_content_type(), other.get_payload()) == ("application/json", '{"k":1}')
    bad_type = {"text": "hi", "content_type": "a/b\r\nX: y"}
    assert "not a media type" in client.error("api_parts", f=bad_type)
    assert "not valid" in client.error("api_raw", body={"base64": "?"})


def test_replies_of_each_kind(home, mock):
    spec = document({"/x": {"get": operation("get"), "head": operation("head")}})
    client = mount(home, mock.url, spec).serve()

    def content(data, **headers):
        mock.route("/x", Reply(data, headers={k.replace("_", "-"): v for k, v in headers.items()}))
        return client.call("api_get")["content"]

    assert content(b"caf\xe9", content_type="text/plain; charset=latin1")[0]["text"] == "café"
    assert content(b"{oops", content_type="application/json")[0]["text"] == "{oops"
    assert content(b"RIFF", content_type="audio/wav")[0]["type"] == "audio"
    resource = content(b"%PDF\xff", content_type="application/pdf")[0]["resource"]
    assert base64.b64decode(resource["blob"]) == b"%PDF\xff"
    blocks = content([1], link="</x?page=2>; rel=next", etag="v1", set_cookie="a=b")
    assert [it["text"] for it in blocks] == ["[1]", "HTTP 200 OK\nlink: </x?page=2>; rel=next"]
    head = client.ok("api_head")
    assert "etag: v1" in head
    assert "cookie" not in head
    mock.route("/x", Reply(b"Acc\xe8s refus\xe9 ici", 400))
    assert client.error("api_get").endswith(" ici")


def cursor_of(result):
    found = re.search(r'"_cursor": "(.+?)"', result["content"][1]["text"])
    return found and found[1]


@pytest.mark.parametrize("tool", ["api_get", "api_post"])
def test_a_long_reply_is_paged_from_one_request(home, mock, tool):
    rows = [{"name": f"é{number}"} for number in range(8000)]
    mock.route("/x", rows)
    client = mount(home, mock.url, PLAIN).serve()
    results = [client.call(tool)]
    while cursor := cursor_of(results[-1]):
        results.append(client.call(tool, {"_cursor": cursor}))
    pages = [result["content"][0]["text"] for result in results]
    assert max(len(page.encode()) for page in pages) <= 32 << 10
    assert json.loads("".join(pages)) == rows
    assert len(mock.requests) == 1


def test_a_cursor_is_its_callers_own_and_never_repeats_a_write(home, mock):
    mock.route("/x", "a" * 1024 + "rest")
    mount(home, mock.url, PLAIN, page_size=1024)
    tokens = [home.token(name) for name in ("ann", "bob")]
    server = home.serve_http(auth=True)
    ann, bob = (server.client(token=token) for token in tokens)
    cursor = cursor_of(ann.call("api_post"))
    assert ann.ok("api_post", _cursor=cursor).startswith("rest")
    assert "was not run again" in bob.error("api_post", _cursor=cursor)
    assert "only a value that a cut reply gave" in ann.error("api_post", _cursor="next")
    assert len(mock.requests) == 1

    # What only reads is asked again, and must not have changed.
    assert bob.ok("api_get", _cursor=cursor).startswith("rest")
    mock.route("/x", "b" * 2000)
    assert "has changed" in ann.error("api_get", _cursor=cursor)


def test_replies_are_bounded(home, mock):
    client = mount(home, mock.url, PLAIN, limits={"body": "1MiB"}).serve()
    mock.route("/x", lambda _: Reply(iter(lambda: b"x" * 65536, None), 201))
    refusal = client.error("api_post")
    assert "answered 201 Created" in refusal
    assert 'body = "2MiB"' in refusal
    mock.route("/x", b"x" * (2 << 20))
    assert "answered, but its reply was not read" in client.error("api_post")
    mock.route("/x", Reply("x" * 100_000, 400))
    assert client.error("api_get").endswith("[The first 32768 bytes of 100000.]")


def test_redirects_stay_within_the_grant(home, mock):
    note = parameter("X-Note", "header")
    spec = document({"/x": {"get": operation("get", note), "post": operation("post")}})
    mount(home, mock.url, spec, credentials=[{"origin": mock.url, "value": "secret-value"}])
    client = home.serve()
    mock.route("/y", lambda request: request.method)
    for status, method in [(307, "POST"), (303, "GET")]:
        mock.route("/x", Reply(status=status, headers={"location": "/y"}))
        assert client.ok("api_post") == method
    mock.route("/x", Reply(status=301, headers={"location": "/y"}))
    assert client.error("api_post") == "HTTP 301 Moved Permanently\nlocation: /y"
    mock.route("/x", Reply(status=302, headers={"location": "/x"}))
    assert "more than 5 times" in client.error("api_get")

    with MockServer() as other:
        mock.route("/x", Reply(status=302, headers={"location": other.route("/z", "elsewhere")}))
        assert f"toolcrib grant api --net {other.url}" in client.error("api_get")
        assert other.requests == []
        home.run("grant", "api", "--net", other.url)
        assert text(home.serve().call("api_get", {"X-Note": "n"})) == "elsewhere"
        for sent, expected in [
            (mock.requests[-1], ("Bearer secret-value", "n")),
            (other.requests[0], (None, None)),
        ]:
            assert (sent.headers["authorization"], sent.headers["x-note"]) == expected
