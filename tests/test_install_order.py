"""The order in which an install replaces the config and the plugin's file."""

import ctypes
import os
import struct

from operator_helpers import rebuilt

IN_MOVED_TO = 0x80
EVENT = struct.Struct("iIII")


def renamed_during(command, *folders):
    """The names that files in `folders` were renamed to while `command` ran, in order."""
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as queue:
        for folder in folders:
            assert libc.inotify_add_watch(queue.fileno(), bytes(folder), IN_MOVED_TO) > 0
        command()
        events = queue.read(1 << 16)
    names = []
    while events:
        end = EVENT.size + EVENT.unpack_from(events)[-1]
        names.append(events[EVENT.size : end].rstrip(b"\0").decode())
        events = events[end:]
    return names


def test_the_pin_that_withholds_grants_is_in_place_before_the_new_file(home):
    home.drop("fs")
    home.configure({"plugins": {"fs": {"net": ["a.example"]}}})
    (home.user / "fs.wasm").write_bytes(rebuilt("fs"))
    renamed = renamed_during(lambda: home.run("add", "fs.wasm", "--yes"), home.root, home.plugins)
    assert renamed == ["toolcrib.toml", "fs.wasm"]
