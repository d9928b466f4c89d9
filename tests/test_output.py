"""What the operator's commands print."""

import json
import os
import re

import pytest

from harness import ROOT, guest, run
from operator_helpers import (
    CLIENT_VARIABLES,
    digest,
    finish,
    on_terminal,
    paste_hint,
    table,
    transcript,
)


@pytest.fixture
def home(make_home):
    home = make_home()
    home.env |= dict.fromkeys(CLIENT_VARIABLES)
    for name in ("weather", "weather_next"):
        (home.user / f"{name}.wasm").write_bytes(guest(name).read_bytes())
    return home


def session(home, *commands):
    return "\n".join(transcript(home, *command.split(), input="key") for command in commands)


def test_a_plugin_s_life(home, snapshot):
    assert snapshot == session(
        home,
        "list",
        "inspect weather.wasm",
        "add weather.wasm",
        "list",
        "grant weather --net weather.example --env UNITS=metric --read ~/places --as /places",
        "secret set weather --origin weather.example",
        "secret list",
        "list",
        "add weather_next.wasm --name weather",
        "add weather_next.wasm --name weather --yes",
        "list",
        "grant weather",
        f"grant weather --accept {digest(guest('weather_next').read_bytes())}",
        "revoke weather --env UNITS",
        "secret remove weather",
        "remove weather",
        "remove weather",
    )


def test_list_gives_each_plugin_s_share_of_what_a_client_is_sent(home):
    names = ("echo", "weather")
    for name in names:
        home.drop(name)
    said = home.run("list").stdout
    reports = json.loads(home.run("list", "--json").stdout)["plugins"]
    sent = home.serve().tools()
    sizes = []
    for name in names:
        tools = [tool for listed, tool in sent.items() if listed.startswith(name)]
        texts = [json.dumps(tool, separators=(",", ":"), ensure_ascii=False) for tool in tools]
        sizes.append(len("".join(texts).encode()))
        assert f"tools ({sizes[-1]} bytes, about {-(-sizes[-1] // 4)} tokens):" in said
    assert [report["tools_bytes"] for report in reports] == sizes
    assert f"all tools takes {sum(sizes)} bytes" in said


def test_doctor(home, snapshot):
    for name in ("echo", "weather", "env"):
        home.drop(name)
    home.drop(b"", "empty")
    home.drop("echo", "swapped")
    home.configure(
        {
            "plugins": {
                "weather": {"read": ["~/nowhere"], "net": ["weather.example"]},
                "env": {"env": {"KEY": {"secret": "key"}}},
                "swapped": {"sha256": "0" * 64},
                "wether": {"confirm": True},
            }
        }
    )
    assert snapshot == session(home, "doctor", "connect claude-desktop", "connect codex --print")


def test_doctor_passes_a_sound_set_up_and_names_a_bad_line(home):
    home.drop("echo")
    home.run("connect", "gemini")
    assert home.run("doctor").stdout.endswith("faults: 0, warnings: 0\n")
    home.root.chmod(0o777)
    home.configure("[limits]\nfule = 1\n")
    done = home.run("doctor", check=False)
    assert done.returncode == 1
    assert f"fix: chmod 700 {home.root}" in done.stdout
    assert "fix: did you mean `fuel`?" in done.stdout


def test_help(home, snapshot):
    assert snapshot == session(home, "--help", "grant --help", "grnat", "connect emacs")


def test_the_manual_covers_every_command(home):
    commands = re.findall(r"^  ([a-z]+)  ", home.run("--help").stdout, re.M)
    manual = (ROOT / "docs/reference/cli.md").read_text()
    assert "serve" in commands
    assert [name for name in commands if name != "help" and f"| `{name}" not in manual] == []


def test_completions_complete(home):
    script = home.run("completions", "bash").stdout
    ask = "COMP_WORDS=(toolcrib co) COMP_CWORD=1; _toolcrib toolcrib co toolcrib"
    offered = run("bash", input=script + ask + "; echo ${COMPREPLY[@]}").stdout
    assert offered.split() == ["connect", "completions"]


def test_a_plugin_s_text_cannot_drive_the_terminal(home):
    for command in (
        ["add", guest("escapes")],
        ["inspect", "escapes"],
        ["inspect", "escapes", "--json"],
        ["list"],
        ["list", "--json"],
        ["doctor"],
        ["call", "escapes_shout"],
        ["logs"],
        ["logs", "--json"],
    ):
        done = home.run(*command, input=b"", check=False)
        output = (done.stdout + done.stderr).decode()
        assert "2J" in output, command
        assert not re.search("[\x1b\x9b\x07\r\u202e]", output), command
    (report,) = json.loads(home.run("list", "--json").stdout)["plugins"]
    assert "\x9b" in report["tools"][0]["description"]
    paste_hint(home, home.run("list").stdout)
    assert table(home, "escapes")["read"] == ["/a'; touch pwned; '\\u{1b}[2J"]


def test_colour_is_for_terminals(home):
    terminal = on_terminal(home, "remove", "nothing")
    assert finish(terminal) == 1
    assert "\x1b[31m" in terminal.before


def test_a_closed_pipe_is_no_error(home):
    reader, writer = os.pipe()
    os.close(reader)
    process = home.spawn("schema", stdout=writer)
    os.close(writer)
    assert (process.wait(), process.stderr) == (0, "")
