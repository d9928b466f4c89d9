"""How an OpenAPI document becomes tools, and how it is added and pinned."""

import json
import shlex
import tomllib

import pytest

from harness import Hold, MockServer, Reply, guest, wait_for
from operator_helpers import finish, on_terminal
from rest import STRING, body, document, listed, mount, operation, parameter, ref

PETS = document(
    {
        "/pets": {"get": operation("listPets"), "post": operation("addPet", tags=["admin"])},
        "/pets/{id}": {
            "parameters": [parameter("id", "path")],
            "get": {},
            "delete": operation("pets/remove"),
        },
    }
)


def names(home):
    return {tool["name"].removeprefix("api_") for tool in listed(home)["tools"]}


def add(home, spec, *args, **options):
    file = home.user / "api.json"
    file.write_bytes(spec if isinstance(spec, bytes) else json.dumps(spec).encode())
    return home.run("add", "--openapi", "api.json", *args, **options)


@pytest.mark.parametrize(
    ("operations", "expected"),
    [
        (None, {"listPets", "get_pets_id"}),
        (["GET *", "addPet"], {"listPets", "get_pets_id", "addPet"}),
        (["* /pets/*"], {"get_pets_id", "pets_remove"}),
        (["pets/*", "tag:admin", "HEAD *"], {"pets_remove", "addPet"}),
        ([], set()),
    ],
)
def test_operations_selects(home, mock, operations, expected):
    assert names(mount(home, mock.url, PETS, operations=operations)) == expected


def test_a_reload_follows_the_selection_and_a_mistake_serves_nothing(home, mock):
    client = mount(home, mock.url, PETS).serve()
    client.wait_for_tool("api_addPet")
    mount(home, mock.url, PETS, operations=["listPet"])
    wait_for(lambda: not client.tools(), "the tools to go")
    assert "did you mean `listPets`" in listed(home)["error"]
    mount(home, mock.url, PETS, operations=["listPets"])
    wait_for(lambda: list(client.tools()) == ["api_listPets"], "one tool")


def test_long_and_repeated_ids_get_names_that_last(home, mock):
    ids = ["x" * 80 + "a", "x" * 80 + "b", "same", "same", "é"]
    spec = document({f"/{n}": {"get": operation(it)} for n, it in enumerate(ids)})
    every = names(mount(home, mock.url, spec))
    assert len(every) == 5
    assert {"same", "get_4"} < every
    [second] = names(mount(home, mock.url, spec, operations=["GET /3"]))
    assert second in every - {"same"}


def test_references_allof_nullable_and_cycles(home, mock):
    schemas = {
        "Base": {
            "type": "object",
            "required": ["id", "name"],
            "properties": {"id": {"type": "integer", "readOnly": True}, "name": STRING},
        },
        "Pet": {
            "allOf": [
                ref("Base"),
                {
                    "required": ["age"],
                    "properties": {
                        "age": {"type": "integer", "minimum": 0, "exclusiveMinimum": True},
                        "kind": {"type": "string", "enum": ["cat"], "nullable": True},
                        "code": {"type": "string", "pattern": "^(?!x)", "required": True},
                        "parent": ref("Pet"),
                        "loop": ref("Loop"),
                    },
                },
            ]
        },
        "Loop": ref("Loop"),
    }
    paths = {"/": {"post": operation("add", requestBody=body(ref("Pet")))}}
    mock.route("/", "done")
    client = mount(home, mock.url, document(paths, components={"schemas": schemas})).serve()
    schema = client.tools()["api_add"]["inputSchema"]
    assert schema["required"] == ["name", "age"]
    assert "id" not in schema["properties"]
    assert "enclosing `Pet`" in schema["properties"]["parent"]["description"]

    pet = {"name": "a", "age": 1, "kind": None, "parent": {"name": "b", "parent": {"name": "c"}}}
    client.ok("api_add", **pet)
    assert mock.requests[0].json() == pet
    for wrong in ({"age": 0}, {"kind": "dog"}, {"name": None}):
        assert "Invalid arguments" in client.error("api_add", **pet | wrong)


def test_what_cannot_be_served_is_left_out_with_its_reason(home, mock):
    def with_schema(name, reference):
        return {"get": operation(name, parameter("p", schema={"$ref": reference}))}

    paths = {
        "/fine": {"get": operation("fine"), "trace": operation("trace")},
        "/a": with_schema("remote", mock.route("/schema.json", STRING)),
        "/b": with_schema("file", "other.json#/a"),
        "/c": with_schema("dangling", "#/nowhere"),
        "/d/{id}": {"get": operation("undeclared")},
        "/e": {"get": operation("elsewhere", servers=[{"url": "https://files.example.com"}])},
        "/f": {"post": operation("mixed", requestBody=body({}, "multipart/mixed"))},
        "/g": {"get": operation("header", parameter("a b", "header"))},
        "/%2e%2e/h": {"get": operation("dots")},
        "@x.test/": {"get": operation("host")},
    }
    plugin = listed(mount(home, mock.url, document(paths)))
    assert [tool["name"] for tool in plugin["tools"]] == ["api_fine"]
    reasons = {it["name"]: it["reason"] for it in plugin["left_out"]}
    for name, words in {
        "trace": "TRACE",
        "remote": "never fetched",
        "file": "never fetched",
        "dangling": "is not there",
        "undeclared": "not among its parameters",
        "elsewhere": "another server",
        "mixed": "multipart/mixed",
        "header": "not a valid name",
        "dots": "`..`",
        "host": "does not start with `/`",
    }.items():
        assert words in reasons[name]
    assert mock.requests == []


YAML = """\
openapi: 3.1.0
info: {title: Pets, version: 1.5}
x-shared: &shared {name: country, in: query, schema: {type: string, enum: [no, se]}}
paths:
  /pets:
    get:
      operationId: list
      parameters: [*shared, {<<: *shared, name: other}]
      responses:
        200: {description: Fine}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml(home, mock, encoding):
    add(home, YAML.replace("\n", "\r\n").encode(encoding), "--base-url", mock.url)
    mock.route("/pets", "done")
    home.serve().ok("api_list", country="no", other="se")
    assert mock.requests[0].target == "/pets?country=no&other=se"


ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40)
)

BAD = {
    "empty": (b" \n", "it is empty"),
    "cut": (b'{"openapi": "3.0.0",\n', "not valid JSON: EOF while parsing a value at line 2"),
    "page": (b"<!doctype html>", "it is a web page"),
    "binary": (b"\0asm\xff", "not UTF-8"),
    "other": (b"name: x", "no `openapi` field"),
    "swagger": (b'swagger: "2.0"', "Swagger 2.0"),
    "future": (b"openapi: 4.0.0", "OpenAPI `4.0.0`"),
    "pathless": (b"openapi: 3.1.0", "no `paths`"),
    "yaml": (b"openapi: [", "cannot be read as YAML"),
    "aliases": (ALIASES.encode(), "cannot be read as YAML"),
    "deep yaml": (b"- " * 100_000, "cannot be read as YAML"),
    "deep json": (b'{"a":' * 100_000, "recursion limit"),
    "serverless": (json.dumps(PETS).encode(), "--base-url"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_document_is_refused_with_its_cause(home, case):
    content, cause = BAD[case]
    refused = add(home, content, check=False)
    assert refused.returncode == 1
    assert cause in refused.stderr
    assert not home.config.exists()


def test_a_document_over_the_limit_is_refused(home):
    assert "larger than 32MiB" in add(home, b" " * (33 << 20), check=False).stderr


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"openapi": "api.json"}, "relative path"),
        ({"base_url": "ftp://example.com"}, "http or https"),
        ({"base_url": "https://me:word@example.com"}, "user or password"),
        ({"openapi": None}, "goes only with `openapi`"),
        ({"command": "java"}, "give only one of"),
    ],
)
def test_a_bad_table_is_refused(home, mock, table, cause):
    mount(home, table.pop("base_url", mock.url), PETS, **table)
    assert cause in home.run("list", check=False).stderr


def test_schemas_that_fan_out_stay_small_and_add_suggests_fewer_tools(home, mock):
    # Written out, the first has 10 to the power of 30 properties.
    schemas = {
        f"S{n}": {"type": "object", "properties": {f"p{m}": ref(f"S{n + 1}") for m in range(10)}}
        for n in range(30)
    }
    post = {"post": {"requestBody": body(ref("S0"))}}
    spec = document(
        {f"/{n}": post for n in range(120)}, components={"schemas": schemas | {"S30": STRING}}
    )
    added = add(home, spec, "--base-url", mock.url, "--operations", "*")
    assert "--find-tools" in added.stderr
    assert "--operations" in added.stderr
    plugin = listed(home)
    assert len(plugin["tools"]) == 120
    assert plugin["tools_bytes"] < 120 * (9 << 10)
    deep = {"p1": {"p2": {"p3": {"p4": {}}}}}
    mock.route("/7", "done")
    home.serve().ok("api_post_7", **deep)
    assert mock.requests[0].json() == deep


def test_a_changed_file_is_not_served_until_it_is_added(home, mock):
    assert "listPets" in names(mount(home, mock.url, PETS))
    newer = document({"/new": {"get": operation("new")}})
    assert "listPets" in names(mount(home, mock.url, newer))
    error = listed(home)["error"]
    assert "has changed" in error
    home.run(*shlex.split(error.split("run: toolcrib ")[1]))
    assert (names(home), listed(home)["error"]) == ({"new"}, None)

    home.run("grant", "api", "--net", mock.url)
    (home.user / "api.json").unlink()
    assert names(home) == {"new"}
    [copy] = (home.root / "openapi/api").iterdir()
    copy.write_text(json.dumps(PETS))
    assert "not the document that `sha256` pins" in listed(home)["error"]
    assert names(home) == set()
    home.run("remove", "api")
    assert not copy.exists()


def test_a_new_document_moves_neither_the_address_nor_the_credential(home, mock):
    added = add(home, PETS | {"servers": [{"url": mock.url}]})
    assert f"{mock.url} is not a public address" in added.stderr
    home.run("secret", "set", "api", "--origin", mock.url, input="secret-value")
    with MockServer() as other:
        newer = document({"/new": {"get": operation("new")}}, servers=[{"url": other.url}])
        refused = add(home, newer, "--yes", check=False)
        assert "+ tool new" in refused.stdout + refused.stderr
        assert "--keep-grants" in refused.stderr
        assert "listPets" in names(home)

        assert f"sends its requests to {mock.url}" in add(home, newer, "--keep-grants").stdout
        mock.route("/new", "done")
        home.serve().ok("api_new")
        assert mock.requests[0].headers["authorization"] == "Bearer secret-value"
        assert other.requests == []


def test_on_a_terminal_add_asks_before_it_takes_a_private_address(home, mock):
    (home.user / "api.json").write_text(json.dumps(PETS | {"servers": [{"url": mock.url}]}))
    for answer, is_added in [("n", False), ("y", True)]:
        terminal = on_terminal(home, "add", "--openapi", "api.json")
        terminal.expect_exact("Let api reach it?")
        terminal.sendline(answer)
        finish(terminal)
        assert home.config.exists() == is_added


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_document_alone_cannot_choose_a_private_address(home, mock, host):
    server = {"url": "http://" + host + ":{port}/v1", "variables": {"port": {"default": mock.port}}}
    mock.route("/v1/pets", "done")
    refusal = mount(home, None, PETS | {"servers": [server]}).serve().error("api_listPets")
    assert mock.requests == []
    home.run(*shlex.split(refusal.split("hint: toolcrib ")[1]))
    assert home.serve().ok("api_listPets") == "done"


def test_a_url_is_downloaded_once_and_from_its_own_origin_only(home, mock):
    mock.route("/v2/spec", PETS | {"servers": [{"url": "./api"}]})
    url = mock.route("/spec", Reply(status=302, headers={"location": "/v2/spec"}))
    home.run("add", "--openapi", url, "--name", "api")
    assert "listPets" in names(home)
    assert [it.path for it in mock.requests] == ["/spec", "/v2/spec"]
    assert tomllib.loads(home.config.read_text())["plugins"]["api"]["base_url"] == f"{mock.url}/api"

    assert "404" in home.run("add", "--openapi", f"{mock.url}/gone", check=False).stderr
    with MockServer() as other:
        mock.route("/spec", Reply(status=302, headers={"location": other.route("/spec", PETS)}))
        assert "another origin" in home.run("add", "--openapi", url, check=False).stderr
        assert other.requests == []


def test_listing_does_not_wait_for_a_document_that_does_not_come(home, mock):
    hold = Hold()
    url = mock.route("/spec", lambda request: hold(request) and PETS)
    home.configure({"plugins": {"api": {"openapi": url}}})
    client = home.serve()
    hold.wait_until_reached()
    assert client.tools() == {}
    hold.release()
    client.wait_for_tool("api_listPets")


def test_add_takes_no_other_plugins_name(home, mock):
    home.drop("echo", "api")
    assert "another plugin named api" in add(home, PETS, "--base-url", mock.url, check=False).stderr
    add(home, PETS, "--base-url", mock.url, "--name", "pets")
    refused = home.run("add", guest("echo"), "--name", "pets", check=False)
    assert "another plugin named pets" in refused.stderr


SCHEMES = {
    "": ({"type": "http", "scheme": "Bearer"}, "tok-123456", "authorization"),
    " --basic": ({"type": "http", "scheme": "basic"}, "me:tok-123456", "authorization"),
    " --query key": ({"type": "apiKey", "in": "query", "name": "key"}, "tok-123456", None),
    " --header Cookie": (
        {"type": "apiKey", "in": "cookie", "name": "key"},
        "key=tok-123456",
        "cookie",
    ),
}


@pytest.mark.parametrize("flags", SCHEMES)
def test_each_security_scheme_yields_its_command(home, mock, flags):
    scheme, value, header = SCHEMES[flags]
    own = [parameter("key", scheme["in"], required=True)] if "in" in scheme else []
    spec = document(
        {"/x": {"get": operation("get", *own)}},
        security=[{"certificate": []}, {"main": []}],
        components={"securitySchemes": {"main": scheme, "certificate": {"type": "mutualTLS"}}},
    )
    [need] = listed(mount(home, mock.url, spec))["unmet_needs"]
    assert need["command"] == f"toolcrib secret set api --origin {mock.url}{flags}"
    home.run(*shlex.split(need["command"])[1:], input=value)
    assert listed(home)["unmet_needs"] == []
    mock.route("/x", "it was tok-123456")
    assert home.serve().ok("api_get") == "it was **********"
    [sent] = mock.requests
    assert sent.headers[header] if header else sent.query == {"key": value}
