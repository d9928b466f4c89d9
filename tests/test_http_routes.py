"""The HTTP server's paths, and which responses a web page may read."""

from harness import MODERN, fetch

ORIGIN = "https://app.test"


def test_only_a_listed_origin_can_read_replies_and_refusals(home):
    home.configure({"http": {"origins": [ORIGIN]}})
    server = home.serve_http(token=home.token("page"))
    client = server.client(version=MODERN)
    message = client.message("tools/list")
    for headers, status in [({}, 200), ({"Authorization": None}, 401)]:
        response = client.post(message, {"Origin": ORIGIN, **headers})
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (
            status,
            ORIGIN,
        )
        assert "WWW-Authenticate" in response.headers["Access-Control-Expose-Headers"]
        assert "origin" in response.headers["Vary"].lower()
    for response in (
        client.post(message),
        client.post(message, {"Origin": "https://other.test"}),
        server.get("/healthz", {"Origin": "https://other.test"}),
    ):
        assert "Access-Control-Allow-Origin" not in response.headers


def test_the_endpoint_takes_a_trailing_slash_and_names_its_methods(home):
    server = home.serve_http()
    client = server.client(version=MODERN)
    message = client.message("tools/list")
    assert fetch(f"{server.url}/", "POST", message, client.headers_for(message)).status == 200
    response = fetch(server.url, "PUT", message, client.headers_for(message))
    assert (response.status, response.headers["Allow"]) == (405, "POST, GET, DELETE")
    assert server.get("/.well-known/oauth-protected-resource/mcp").status == 404
    assert server.get("/metrics", {"Host": "other.test"}).status == 403
