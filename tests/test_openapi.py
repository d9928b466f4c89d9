"""A REST API as a plugin, against a FastAPI app and the document that it serves."""

import base64
import hashlib
import json
import shlex
import sys
import tomllib

import pytest

from harness import ROOT, Process, fetch, free_port, text, wait_for

KEY = "key-0123456789"


@pytest.fixture(scope="module")
def url():
    port = free_port()
    app = ["--app-dir", ROOT / "tests/rest", "shop:app"]
    with Process(sys.executable, "-m", "uvicorn", *app, "--port", str(port)) as server:
        wait_for(lambda: "Uvicorn running" in server.stderr, "the app to listen")
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def shop(make_module_home, url):
    home = make_module_home()
    home.run("add", "--openapi", f"{url}/openapi.json", "--operations", "*")
    return home.serve()


def reply(client, name, /, **arguments):
    result = client.call(f"shop_{name}", arguments)
    assert not result.get("isError"), result
    return json.loads(result["content"][0]["text"])


def test_add_pins_the_document_and_serves_only_what_reads(home, url, version):
    added = home.run("add", "--openapi", f"{url}/openapi.json")
    document = fetch(f"{url}/openapi.json")
    assert f"sends its requests to {url}" in added.stdout
    assert tomllib.loads(home.config.read_text())["plugins"]["shop"] == {
        "openapi": f"{url}/openapi.json",
        "base_url": url,
        "sha256": hashlib.sha256(document.body).hexdigest(),
    }

    client = home.serve(version=version)
    paths = json.loads(document.body)["paths"].values()
    reading = [it[method] for it in paths for method in ("get", "head") if method in it]
    assert set(client.tools()) == {f"shop_{it['operationId']}" for it in reading}
    assert all(tool["annotations"]["readOnlyHint"] for tool in client.tools().values())
    assert reply(client, "get_item", item_id="7")["item_id"] == "7"


def test_parameters_reach_the_path_query_headers_and_cookies(shop):
    sent = {"q": "a&b=c d+é#", "tags": ["x,y", "z"], "x-trace": "t 1", "session": "abc=="}
    got = reply(shop, "get_item", item_id="é ?#%41", **sent)
    assert got == {"item_id": "é ?#%41", **sent}


def test_an_object_is_structured_and_its_numbers_are_exact(shop):
    number = 123456789012345678901234567890
    result = shop.call("shop_double", {"number": number})
    assert text(result) == f'{{"doubled":{2 * number}}}'
    assert result["structuredContent"] == {"doubled": 2 * number}


def test_a_parameter_and_a_body_field_of_one_name_are_both_sent(shop):
    tool = shop.tools()["shop_put_item"]
    assert tool["annotations"]["readOnlyHint"] is False
    assert set(tool["inputSchema"]["required"]) == {"path_name", "name", "price"}
    got = reply(shop, "put_item", path_name="old", name="new", price=2.5, note=None)
    assert got == {"was": "old", "item": {"name": "new", "price": 2.5, "note": None}}


def test_a_recursive_body_is_sent_whole(shop):
    tree = {"name": "a", "children": [{"name": "b", "children": [{"name": "c"}] * 3}]}
    assert reply(shop, "count_nodes", **tree) == 5


def test_forms_and_files(shop):
    form = {"user": "a&b=c", "roles": ["x y", "z"]}
    assert reply(shop, "sign_in", **form) == form
    data = bytes(range(256))
    picture = {"base64": base64.b64encode(data).decode(), "filename": "a.bin"}
    got = reply(shop, "upload", title="é\r\n--x", files=["plain", picture])
    assert got == {
        "title": "é\r\n--x",
        "files": [["files", b"plain".hex()], ["a.bin", data.hex()]],
    }


def test_an_error_has_the_apis_own_words(shop):
    assert shop.error("shop_get_item", item_id="missing") == (
        'HTTP 404 Not Found\n{"detail":"There is no such item."}'
    )
    assert shop.ok("shop_delete_item", item_id="7") == "HTTP 204 No Content"
    assert "colour" in shop.error("shop_get_item", item_id="7", colour="red")


def test_an_image_comes_as_an_image(shop, url):
    [block] = shop.call("shop_logo")["content"]
    assert (block["type"], block["mimeType"]) == ("image", "image/png")
    assert base64.b64decode(block["data"]) == fetch(f"{url}/logo").body


def test_a_value_cannot_lead_to_another_operation(shop, url):
    # This server decodes a path before it routes it.
    assert "cost" in fetch(f"{url}/items/7%2Fcost").text
    assert "another operation" in shop.error("shop_get_item", item_id="7/cost")
    assert "another operation" in shop.error("shop_get_item", item_id="export")
    assert reply(shop, "get_file", path="docs/a b.txt") == "docs/a b.txt"


def test_the_security_scheme_yields_a_command_that_works(home, url):
    added = home.run("add", "--openapi", f"{url}/openapi.json")
    command = f"toolcrib secret set shop --origin {url} --header X-Api-Key"
    assert command in added.stderr
    assert home.serve().error("shop_whoami").endswith(f"hint: {command}")

    assert "may not reach" not in home.run(*shlex.split(command)[1:], input=KEY).stderr
    assert reply(home.serve(), "whoami") == {"known": True, "key": "*" * len(KEY)}
    assert json.loads(home.run("list", "--json").stdout)["plugins"][0]["unmet_needs"] == []
    assert "shop: is served" in home.run("doctor").stdout


def test_confirm_writes_spares_only_what_reads(home, url):
    table = {"openapi": f"{url}/openapi.json", "operations": ["*"], "confirm": "writes"}
    home.configure({"plugins": {"shop": table}})
    client = home.serve()
    client.wait_for_tool("shop_get_item")
    assert reply(client, "get_item", item_id="7")["item_id"] == "7"
    assert "approv" in client.error("shop_delete_item", item_id="7")
