"""`add` and `remove` for npm and PyPI packages and for commands, against a private registry."""

import json
import pwd
import shutil
import tempfile
from pathlib import Path

import pytest
from registries import SERVERS, TOKEN, Registries, shown, source_distribution

from harness import BINARY, Hold, Home, run, tool
from operator_helpers import fails, finish, on_terminal, table


@pytest.fixture
def registries(home, mock):
    return Registries(home, mock)


def packages(home):
    """The records and folders in the home."""
    return sorted(path.name for path in (home.root / "packages").glob("[!.]*"))


def test_an_npm_package_is_installed_once_at_an_exact_version(home, mock, registries):
    registries.publish_npm("helper", bin={})
    registries.publish_npm("@acme/mcp-server-probe", "1.2.3", dependencies={"helper": "^1"})
    added = home.run("add", "npm:@acme/mcp-server-probe", "--", "--mode", "two words")
    assert "tools:\n    show\n" in added.stdout
    assert table(home, "probe")["package"] == "npm:@acme/mcp-server-probe@1.2.3"
    (lock,) = home.root.glob("packages/*/package-lock.json")
    assert json.loads(lock.read_text())["packages"]["node_modules/helper"]["integrity"]

    registries.publish_npm("@acme/mcp-server-probe", "2.0.0")
    mock.requests.clear()
    home.run("add", "npm:@acme/mcp-server-probe@1.2.3", "--name", "second")
    given = shown(home, "probe")
    assert given["args"] == ["--mode", "two words"]
    assert not mock.requests
    assert TOKEN not in json.dumps(given) and "npm_config" not in json.dumps(given)

    home.run("remove", "probe")
    assert shown(home, "second")["args"] == []
    assert "deleted npm:@acme/mcp-server-probe@1.2.3" in home.run("remove", "second").stdout
    assert packages(home) == []


def test_a_pypi_package_comes_from_pips_index_unless_uv_has_its_own(home, mock, registries):
    registries.publish_pypi("probe-mcp", "1.0")
    registries.publish_pypi("probe-mcp", "1.1")
    home.run("add", "pypi:Probe_MCP")
    assert table(home, "probe")["package"] == "pypi:probe-mcp@1.1"
    assert mock.url not in json.dumps(shown(home, "probe"))
    (lock,) = home.root.glob("packages/*/requirements.txt")
    assert "probe-mcp==1.1" in lock.read_text() and "--hash=sha256:" in lock.read_text()
    assert list(lock.parent.glob("venv/lib/*/site-packages/__pycache__/probe.*.pyc"))

    registries.pip_conf.write_text(f"[global]\nindex-url = {mock.url}/wrong\n")
    (home.user / ".config/uv").mkdir()
    (home.user / ".config/uv/uv.toml").write_text(f'index-url = "{mock.url}/simple"\n')
    home.run("add", "pypi:probe-mcp==1.0", "--keep-grants")
    assert table(home, "probe")["package"] == "pypi:probe-mcp@1.0"
    assert len(packages(home)) == 2, "the replaced version is gone"


def test_install_scripts_run_only_if_allowed_and_then_confined(home, registries):
    private = home.user / "private.txt"
    private.write_text("diary")
    script = f"(env; cat {private} {home.user}/.npmrc; touch {home.user}/mark) > report; true"
    registries.publish_npm("probe", scripts={"postinstall": script})
    added = home.run("add", "npm:probe")
    assert "install scripts of probe did not run" in added.stderr
    assert "toolcrib add npm:probe@1.0.0 --name probe --allow-scripts" in added.stderr
    assert not list(home.root.glob("packages/*/node_modules/probe/report"))

    again = home.run("add", "npm:probe@1.0.0", "--name", "probe", "--allow-scripts")
    assert "did not run" not in again.stderr
    report = home.run("call", "probe_read", "path=report").stdout
    assert "npm_lifecycle_event=postinstall" in report
    assert not any(secret in report for secret in (TOKEN, "diary", "_authToken"))
    assert not (home.user / "mark").exists()
    assert len(packages(home)) == 2


def test_a_source_distribution_is_built_only_if_allowed(home, registries):
    registries.publish_pypi("probe", build=source_distribution)
    assert "--allow-scripts" in fails(home, "add", "pypi:probe")
    assert packages(home) == []
    home.run("add", "pypi:probe", "--allow-scripts")
    assert shown(home, "probe")["args"] == []


def test_a_dependency_from_outside_the_registry_is_refused(home, mock, registries):
    elsewhere = mock.route("/elsewhere.tgz", b"")
    registries.publish_npm("probe", dependencies={"helper": elsewhere})
    assert "EALLOWREMOTE" in fails(home, "add", "npm:probe")
    assert "/elsewhere.tgz" not in [request.path for request in mock.requests]


def test_a_failed_add_leaves_nothing(home, registries):
    registries.publish_npm("probe")
    registries.publish_npm("library", bin={})
    assert "404" in fails(home, "add", "npm:absent")
    assert "absent" in fails(home, "add", "pypi:absent")
    assert "no program to start" in fails(home, "add", "npm:library")
    assert "the probe will not start" in fails(home, "add", "npm:probe", "--env", "PROBE_FAILS=1")
    assert packages(home) == []
    assert not home.config.exists() and not list(home.root.glob("data/*"))


def test_a_killed_install_is_cleared_away_and_two_at_once_share_one(home, mock, registries):
    path = registries.publish_npm("probe")
    archive, hold = mock.routes[path], Hold()
    mock.route(path, hold)
    killed = home.spawn("add", "npm:probe")
    hold.wait_until_reached()
    killed.kill()
    hold.release()
    assert packages(home) and not home.config.exists()

    mock.route(path, archive)
    adds = [home.spawn("add", "npm:probe@1.0.0", "--name", name) for name in ("one", "two")]
    assert [add.wait() for add in adds] == [0, 0]
    assert len(packages(home)) == 2
    assert shown(home, "one")["args"] == shown(home, "two")["args"] == []


def test_another_version_takes_over_grants_only_if_the_operator_agrees(home, registries):
    registries.publish_npm("probe", "1.0.0")
    home.run("add", "npm:probe", "--env", "KEY=value", "--", "kept")
    registries.publish_npm("probe", "2.0.0")
    assert "--keep-grants" in fails(home, "add", "npm:probe")
    assert table(home, "probe")["package"] == "npm:probe@1.0.0"
    assert len(packages(home)) == 2

    terminal = on_terminal(home, "add", "npm:probe")
    terminal.expect_exact("[y/N]")
    assert "npm:probe@1.0.0" in terminal.before and "env KEY" in terminal.before
    terminal.sendline("y")
    assert finish(terminal) == 0
    assert table(home, "probe")["package"] == "npm:probe@2.0.0"
    given = shown(home, "probe")
    assert (given["args"], given["env"]["KEY"]) == (["kept"], "value")


def test_a_config_from_another_machine_gives_the_command_that_installs(home, registries):
    registries.publish_npm("probe", bin={"a": "probe.mjs", "b": "probe.mjs"})
    assert "npm:probe@1.0.0#a" in fails(home, "add", "npm:probe")
    home.configure({"plugins": {"p": {"package": "npm:probe@1.0.0#b", "args": ["x"]}}})
    listed = home.run("list", check=False)
    assert "toolcrib add 'npm:probe@1.0.0#b' --name p" in listed.stdout + listed.stderr
    home.run("add", "npm:probe@1.0.0#b", "--name", "p")
    assert shown(home, "p")["args"] == ["x"]


def test_a_package_starts_with_the_node_that_installed_it(home, registries):
    registries.publish_npm("probe")
    home.run("add", "npm:probe")
    # A desktop client does not have the PATH of the user's shell.
    (home.user / "bin").mkdir()
    (home.user / "bin/bwrap").symlink_to(tool("bwrap"))
    assert "args" in home.run("call", "probe_show", env={"PATH": home.user / "bin"}).stdout


def test_a_command_gets_full_paths_and_npx_becomes_a_package(home, registries):
    script = Path(shutil.copy(SERVERS / "probe.mjs", home.user))
    (home.user / "build").mkdir()
    words = ["node", "probe.mjs", "build", "--out=./build"]
    added = home.run("add", "--name", "local", "--", *words)
    assert f"toolcrib grant local --read {script}" in added.stderr
    home.run("grant", "local", "--read", script)
    assert shown(home, "local")["args"] == ["build", f"--out={home.user}/build"]

    registries.publish_npm("probe")
    home.run("add", "--name", "p", "--", "npx", "-y", "probe@latest", "-y")
    assert table(home, "p") == {"package": "npm:probe@1.0.0", "args": ["-y"]}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["npm:../probe"], "not a package's name"),
        (["npm:probe@github:acme/probe"], "not a version"),
        (["npm:--global"], "not a package's name"),
        (["pypi:probe @ https://example.com/probe.whl"], "not a version"),
        (["--", "node"], "--name"),
        (["--name", "x", "--", "no-such-program"], "no-such-program"),
        (["--name", "x", "--", "docker", "run", "probe"], "container"),
        (["npm:probe", "--name", "echo"], "toolcrib remove echo"),
        (["calc", "--", "x"], "npm:"),
    ],
)
def test_what_cannot_be_mounted_is_refused(home, mock, registries, args, cause):
    home.drop("echo")
    refused = home.run("add", *args, check=False)
    assert refused.returncode != 0 and cause in refused.stderr
    assert not home.config.exists() and not mock.requests


@pytest.mark.parametrize(("source", "missing"), [("npm:probe", "npm"), ("pypi:probe", "uv")])
def test_a_missing_installer_is_named(home, source, missing):
    error = fails(home, "add", source, env={"PATH": home.user})
    assert f"{missing} is needed, and is not on the PATH" in error and "hint: install" in error


def test_an_ordinary_user_installs_from_both_registries(mock):
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(shutil.copy(BINARY, folder))
        shutil.copy(tool("uv"), folder)
        with Home(folder, False, binary) as home:
            registries = Registries(home, mock)
            registries.publish_npm("one")
            registries.publish_pypi("two")
            home.env["PATH"] = f"{folder}:{tool('node').parent}:/usr/bin:/bin"
            home.env["npm_config_cache"] = None
            user = pwd.getpwnam("nobody")
            run("chown", "-R", f"{user.pw_uid}:{user.pw_gid}", folder)
            who = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            for source in ("npm:one", "pypi:two"):
                assert "    show\n" in home.run("add", source, **who).stdout
