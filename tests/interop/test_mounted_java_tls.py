"""Java has a trust store and proxy settings of its own."""

from mounted_network import MASKED, echo_server, serve, tls


def test_java_accepts_the_certificate_for_an_origin_with_a_credential(home):
    with echo_server(tls()) as api:
        urls = [api.url, api.url.replace("127.0.0.1", "localhost")]
        client = serve(home, urls, urls, limits={"timeout": "120s"})
        for url in urls:
            assert client.ok("web_get", url=url, client="java") == MASKED
