"""What the tests of the operator's commands share."""

import hashlib
import re
import shlex
import tomllib

import pexpect

from harness import DEADLINE, guest
from harness.process import environment

# Each would lead `connect` and `doctor` to a real client's file.
CLIENT_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME", "GEMINI_CLI_HOME")

# Each client's config file, and the key that holds its servers.
CLIENTS = {
    "claude-desktop": (".config/Claude/claude_desktop_config.json", "mcpServers"),
    "claude-code": (".claude.json", "mcpServers"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "vscode": (".copilot/mcp-config.json", "mcpServers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
}


def digest(content):
    return hashlib.sha256(content).hexdigest()


def rebuilt(name, mark=b"1"):
    """The same guest with other bytes: a custom section is appended."""
    return guest(name).read_bytes() + bytes([0, len(mark) + 1, len(mark)]) + mark


def table(home, plugin):
    return tomllib.loads(home.config.read_text())["plugins"][plugin]


def fails(home, *args, **options):
    """The stderr of a command that must fail."""
    done = home.run(*args, check=False, **options)
    assert done.returncode == 1, done
    return done.stderr


def paste_hint(home, message, **options):
    """Runs the command in a message's hint."""
    return home.run(*shlex.split(re.search(r"hint: toolcrib (.*)", message)[1]), **options)


def transcript(home, *args, **options):
    """A command's exit code and both streams, without what differs between runs."""
    done = home.run(*args, check=False, **options)
    text = f"$ toolcrib {shlex.join(map(str, args))}\n{done.stdout}"
    text += "".join(f"stderr> {line}\n" for line in done.stderr.splitlines())
    text += f"exit {done.returncode}\n"
    for path, name in ((home.root, "HOME"), (home.user, "USER"), (home.binary, "BINARY")):
        text = text.replace(str(path), name)
    text = re.sub(r"\b([0-9a-f]{64}|[0-9a-f]{12})\b", "DIGEST", text)
    # What a guest imports depends on its toolchain.
    text = re.sub(r"    wasi:.*\n", "", text)
    text = re.sub(r"\b\d+\.\d+\.\d+\b", "VERSION", text)
    text = re.sub(r"\d+ bytes, about \d+ tokens", "COST", text)
    return re.sub(r"\b[\d.]+ [KM]iB\b", "SIZE", text)


def on_terminal(home, *args):
    return pexpect.spawn(
        str(home.binary),
        [str(arg) for arg in args],
        env=environment({**home.env, "TERM": "xterm", "NO_COLOR": None}),
        cwd=home.user,
        encoding="utf-8",
        timeout=DEADLINE,
        dimensions=(50, 200),
    )


def finish(terminal):
    terminal.expect(pexpect.EOF)
    terminal.close()
    return terminal.exitstatus
