"""The config file, as people write and save it, and the rules for its values and paths."""

import json
import os
import re
import tomllib

import jsonschema
import pytest

from harness import ROOT, wait_for
from operator_helpers import fails

CLEAN = '[limits]\nmemory = "16MiB"\n\n[plugins.env]\nenv = { WORD = "größe" }\n'


def variables(home, **options):
    return json.loads(home.run("call", "env_env", **options).stdout)


def problem(home, plugin):
    (report,) = [
        p for p in json.loads(home.run("list", "--json").stdout)["plugins"] if p["name"] == plugin
    ]
    assert bool(report["error"]) != bool(report["tools"])
    return report["error"]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("16MiB", "256 MB").encode(),
        CLEAN.replace("16MiB", "256mib").encode(),
    ],
    ids=["bom", "crlf", "utf-16", "256 MB", "256mib"],
)
def test_a_config_works_however_it_was_saved(home, saved):
    home.drop("env")
    home.config.write_bytes(saved)
    assert variables(home) == {"WORD": "größe"}
    home.run("grant", "env", "--env", "MORE=1")
    assert variables(home) == {"WORD": "größe", "MORE": "1"}
    edited = home.config.read_bytes()
    assert edited.count(b"\r\n") == (edited.count(b"\n") if b"\r" in saved else 0)


def test_an_unknown_key_stops_the_server_with_its_line(home):
    home.configure('[limits]\n\ntimout = "1s"\n')
    assert fails(home, "serve").splitlines() == [
        f"error: {home.config}, line 3: unknown key `limits.timout`",
        "hint: did you mean `timeout`?",
    ]
    logged = json.loads(fails(home, "serve", "--log-format", "json"))
    assert logged["level"] == "error"
    assert "line 3" in logged["message"]


def test_what_is_not_a_text_file_is_refused(home):
    home.config.write_bytes(CLEAN.encode("latin-1"))
    assert "not UTF-8" in fails(home, "list")
    home.config.write_text("#" * (9 << 20))
    assert "larger than 8MiB" in fails(home, "list")
    home.config.write_text("a = " + "[" * 100_000)
    assert "line 1" in fails(home, "list")
    home.config.unlink()
    os.mkfifo(home.config)
    assert "not a regular file" in fails(home, "list")


@pytest.mark.parametrize(
    "command",
    [
        "serve",
        "list",
        "call env_env",
        "inspect env",
        "grant env --env A=1",
        "revoke env --env A",
        "remove env",
        "connect cursor",
    ],
)
def test_a_named_config_must_exist(home, command):
    plugin = home.drop("env")
    typo = home.user / "typo.toml"
    assert f"the config {typo} does not exist" in fails(home, *command.split(), "--config", typo)
    assert plugin.exists()
    assert not any(home.user.iterdir())


def test_doctor_finds_a_missing_config_at_fault(home):
    done = home.run("doctor", "--config", "typo.toml", check=False)
    assert done.returncode == 1
    assert f"fault config: the config {home.user / 'typo.toml'} does not exist" in done.stdout


def test_a_config_that_is_a_symlink_must_lead_somewhere(home):
    home.config.symlink_to(home.user / "unmounted" / "toolcrib.toml")
    assert "unmounted/toolcrib.toml does not exist" in fails(home, "serve")


@pytest.mark.parametrize("is_named", [False, True])
def test_a_config_that_vanishes_stays_in_force_until_it_is_back(home, is_named):
    home.drop("panic", "p")
    home.configure({"plugins": {"p": {"hide": ["exit"]}}})
    client = home.serve(*["--config", home.config] * is_named)
    client.wait_for_tool("p_fail")
    home.config.unlink()
    said = ("last valid config stays", "applied")
    wait_for(lambda: any(words in client.process.stderr for words in said), "the server to notice")
    assert "applied" not in client.process.stderr
    assert "p_exit" not in client.tools()
    home.configure("")
    client.wait_for_tool("p_exit")


def test_nothing_is_read_from_the_working_directory_or_beside_a_plugin(home):
    home.drop("env")
    for folder in (home.user, home.plugins):
        (folder / "toolcrib.toml").write_text(CLEAN)
    assert variables(home) == {}


def test_values_come_from_text_variables_files_and_secrets(home):
    home.drop("env")
    (home.user / "value").write_bytes(b"\xef\xbb\xbfthree\r\n")
    sources = {"A": 1, "B": {"env": "OUTER"}, "C": {"file": "~/value"}, "D": {"secret": "d"}}
    home.configure({"plugins": {"env": {"env": sources}}})
    assert "OUTER is not set" in problem(home, "env")
    outer = {"env": {"OUTER": "two"}}
    assert "toolcrib secret set d" in home.run("list", **outer).stdout
    home.run("secret", "set", "d", input="four\n")
    assert variables(home, **outer) == {"A": "1", "B": "two", "C": "three", "D": "four"}
    for args in (
        ["list"],
        ["list", "--json"],
        ["doctor"],
        ["secret", "list"],
        ["logs"],
        ["audit", "--json"],
    ):
        done = home.run(*args, check=False, **outer)
        assert not re.search("three|four", done.stdout + done.stderr)

    client = home.serve(**outer)
    client.wait_for_tool("env_env")
    home.run("secret", "set", "d", input="five\n")
    wait_for(lambda: "five" in client.ok("env_env"), "the new secret")


def test_no_grant_reaches_toolcrib_itself(home):
    user = home.user
    home.drop("fs")
    for name in ("keys", "build", "dotfiles", "links", "free"):
        (user / name).mkdir()
    (user / "keys/key").write_text("k")
    (user / "to-home").symlink_to(home.root)
    (user / "to-be-made").symlink_to(home.root / "secrets")
    home.drop("echo").rename(user / "build/echo.wasm")
    (user / "links/echo.wasm").symlink_to(user / "build/echo.wasm")
    (home.plugins / "echo.wasm").symlink_to(user / "links/echo.wasm")
    home.config.symlink_to(user / "dotfiles/toolcrib.toml")

    def refusal(kind, path):
        grants = f'[plugins.fs]\n{kind} = [{{ path = "{path}", as = "/in" }}]\n'
        home.config.write_text(grants + '[plugins.other]\nenv.KEY.file = "~/keys/key"\n')
        return problem(home, "fs")

    for path in (
        home.root,
        home.root / "logs",
        home.root.parent,
        "/",
        "~/to-home",
        "~/to-be-made",
        "~/keys",
        "~/dotfiles",
        "~/{caller}",
        "/proc/self/status",
        "/proc",
        "/sys/kernel",
        "/dev",
    ):
        assert "cannot be granted" in refusal("read", path), path
    for path in ("~/build", "~/links", home.binary.parent):
        assert "cannot be granted" in refusal("write", path), path
        assert refusal("read", path) is None
    for path in ("~/free", "~/free/{caller}", "~/work-{caller}", "/proc/meminfo"):
        assert refusal("read", path) is None


def test_the_schema_and_the_manual_agree_with_the_parser(home):
    schema = json.loads(home.run("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    manual = (ROOT / "docs/reference/config.md").read_text()
    examples = re.findall(r"```toml\n(.*?)```", manual, re.S)
    assert examples
    for example in examples:
        validator.validate(tomllib.loads(example))
        home.configure(example)
        home.run("secret", "list")
    for wrong in (
        "[limits]\nmemroy = 1",
        "[plugins.a]\nread = [{ as = '/a' }]",
        "[plugins.a]\nconfirm = 'yes'",
    ):
        assert not validator.is_valid(tomllib.loads(wrong))
    for name in ("LimitsConfig", "ServerConfig", "AuditConfig", "PluginConfig"):
        for key in schema["definitions"][name]["properties"]:
            assert f"| `{key}` |" in manual
