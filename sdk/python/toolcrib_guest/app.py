"""What componentize-py imports, once, before it saves the interpreter's memory as the component.

The build script leaves the files in STAGE, and reads the report from there.
"""

import marshal
import os
from collections.abc import Iterator
from importlib import import_module
from io import FileIO

from . import archive, bundle, early, importer

STAGE = "/0"
CACHE = "/1"
_UNUSABLE = {
    "__pycache__",
    "curses",
    "ensurepip",
    "idlelib",
    "pydoc_data",
    "tkinter",
    "turtledemo",
    "venv",
}


def _standard_library() -> Iterator[tuple[str, bytes]]:
    for folder, folders, names in os.walk("/python"):
        folders[:] = sorted(set(folders) - _UNUSABLE)
        for name in sorted(name for name in names if name.endswith(".py")):
            with FileIO(f"{folder}/{name}") as file:
                yield f"{archive.LIBRARY}{folder.removeprefix('/python')}/{name}", file.readall()


def _mount() -> None:
    if not os.path.exists(f"{CACHE}/library"):
        with open(f"{CACHE}/library.new", "wb") as file:
            file.write(archive.pack(_standard_library()))
        os.replace(f"{CACHE}/library.new", f"{CACHE}/library")
    for path in (f"{CACHE}/library", f"{CACHE}/packages", f"{STAGE}/files"):
        bundle.add(archive.unpack(path))
    bundle.install()
    importer.bytecode_cache = f"{CACHE}/bytecode"
    importer.install()


def _build() -> None:
    _mount()
    # In this order: a module keeps whichever functions it finds when it is imported.
    early.install()
    for name in ("local_time", "chance", "library"):
        import_module(f"{__package__}.{name}").install()
    for name in ("http_clients", "sqlite_time"):
        import_module(f"{__package__}.{name}")
    loading = import_module(f"{__package__}.loading")

    with open(f"{STAGE}/project", "rb") as file:
        errors, warnings = loading.load(marshal.load(file))
    with open(f"{STAGE}/report", "wb") as file:
        marshal.dump((errors, warnings), file, archive.MARSHAL_VERSION)
    if errors:
        raise ImportError("see the report")
    for name in ("About", "Tools", "Resources", "Prompts", "Completions"):
        globals()[name] = getattr(loading.exports, name)
    import_module(f"{__package__}.snapshot").prepare()


_build()
