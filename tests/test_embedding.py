"""host/examples/embed.rs: the library in a program of its own, with a native tool."""

import pytest

from harness.paths import BINARY, TARGET
from harness.stdio import StdioClient


@pytest.fixture
def embed(make_home):
    # A cold cache, so that the program has to run the helper that it was given.
    home = make_home(shared_cache=False)

    def start(**options):
        program = TARGET / "release" / "examples" / "embed"
        client = home.enter_context(StdioClient(program, home.root, BINARY, **options))
        client.handshake()
        return client

    return home, start


def test_it_serves_the_plugins_folder_beside_its_own_tool(embed, version, mock):
    home, start = embed
    home.drop("echo")
    home.drop("web")
    url = mock.route("/page", "from the mock")
    home.configure({"plugins": {"web": {"net": [mock.url]}}})
    client = start(version=version)
    assert client.ok("greeter_hello", name="Ann") == "Hello, Ann!"
    assert client.ok("echo_echo", text="hi") == "hi"
    assert "from the mock" in client.ok("web_send", url=url)


def test_a_native_tool_is_validated_approved_and_audited(embed):
    home, start = embed
    home.configure({"plugins": {"greeter": {"confirm": "writes"}}})
    client = start()
    assert "Invalid arguments for greeter_hello" in client.error("greeter_hello", name=5)
    assert "approval" in client.error("greeter_hello", name="Ann")
    client.close()
    assert "bad_arguments" in home.run("audit", "--json").stdout
