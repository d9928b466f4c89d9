"""Mounts server.py, and runs code in it."""

import contextlib
import json
import os
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path

from harness import BINARY, Home

SERVER = Path(__file__).with_name("server.py")
ORDINARY_USER = 65533


class GivenAway(Home):
    """Root's home for another user, who may not be able to reach the tests' own Python."""

    python = "/usr/bin/python3"

    def _options(self, options):
        for path in (self.root.parent, *self.root.parent.rglob("*")):
            os.lchown(path, ORDINARY_USER, ORDINARY_USER)
        user = {"user": ORDINARY_USER, "group": ORDINARY_USER, "extra_groups": []}
        return {**super()._options(options), **user}


@contextlib.contextmanager
def ordinary_users_home():
    with tempfile.TemporaryDirectory() as folder:
        kind = GivenAway if os.geteuid() == 0 else Home
        with kind(folder, shared_cache=False, binary=shutil.copy(BINARY, folder)) as home:
            yield home


def table(command=sys.executable, **settings):
    """The server's source is an argument, so that it needs no grant."""
    return {"command": command, "args": ["-c", SERVER.read_text()], **settings}


class Mounted:
    def __init__(self, client):
        self.client = client

    def call(self, code):
        return self.client.call("box_run", {"code": textwrap.dedent(code)})

    def __call__(self, code):
        """The value of the last line, or the name of the OSError that was raised."""
        result = self.call(code)
        assert not result.get("isError"), result
        return json.loads(result["content"][0]["text"])

    def error(self, code):
        return self.client.error("box_run", code=textwrap.dedent(code))

    def read(self, path):
        return self(f"open({str(path)!r}).read()")

    def write(self, path):
        result = self(f"pathlib.Path({str(path)!r}).write_text('changed')")
        return "written" if result == len("changed") else result

    def move(self, path):
        return self(f"os.rename({str(path)!r}, {str(path)!r} + '.old')") or "moved"


def configure(home, settings):
    settings = {"command": getattr(home, "python", sys.executable), **settings}
    home.configure({"plugins": {"box": table(**settings)}})


def mount(home, toolcrib=None, **settings):
    """`toolcrib` holds the options of its own process."""
    configure(home, settings)
    client = home.serve(**(toolcrib or {}))
    client.wait_for_tool("box_run")
    return Mounted(client)


def refusal(home, toolcrib=None, **settings):
    """What the command line says of a server that is not started."""
    configure(home, settings)
    done = home.run("call", "box_run", "code=1", check=False, **(toolcrib or {}))
    assert done.returncode == 1, done
    return done.stdout + done.stderr
