"""The host's modules import as the diagram in docs/architecture.md says."""

import graphlib
import re

import pytest

from harness.paths import ROOT

SOURCE = ROOT / "host" / "src"

# A module may use those in later rows.
LAYERS = [
    ["cli"],
    ["admin", "mcp"],
    ["catalog"],
    ["providers"],
    ["egress", "model", "telemetry"],
    ["home", "schema"],
    ["policy", "json", "runtime"],
]
DEPTH = {module: depth for depth, row in enumerate(LAYERS) for module in row}

# The only places that may name each library.
LIBRARIES = {
    r"wasmtime\w*": ("providers/wasm/",),
    "rmcp": ("mcp/", "providers/client/", "providers/remote/"),
    "axum": ("mcp/http/",),
    "dialoguer|indicatif": ("cli/",),
}


def sources():
    """Each file's path under src, and its code without comments and unit tests."""
    found = {}
    for file in SOURCE.rglob("*.rs"):
        if file.name not in ("lib.rs", "main.rs", "tests.rs"):
            code = file.read_text().partition("#[cfg(test)]\nmod tests {")[0]
            found[file.relative_to(SOURCE).as_posix()] = re.sub(r"(?m)^\s*//.*", "", code)
    return found


def module_of(path):
    return tuple(part for part in path.removesuffix(".rs").split("/") if part != "mod")


def paths_named(path, code):
    """The absolute form of each `crate::`, `super::` and `self::` path in the code."""
    code = re.sub(r"\s*([{},])\s*", r"\1", code)
    group = re.compile(r"((?:\w+::)+)\{([^{}]*)\}")
    while group.search(code):
        code = group.sub(lambda m: ",".join(m[1] + item for item in m[2].split(",")), code)
    for named in re.findall(r"(?<![\w:])(?:crate|super|self)(?:::\w+)+", code):
        absolute = [] if named.startswith("crate") else list(module_of(path))
        for part in named.split("::"):
            if part == "super":
                absolute.pop()
            elif part not in ("crate", "self"):
                absolute.append(part)
        yield tuple(absolute)


def against_the_diagram(files):
    faults = set()
    for path, code in files.items():
        own = module_of(path)[0]
        for used, *_ in paths_named(path, code):
            if used in DEPTH and used != own and DEPTH[used] <= DEPTH[own]:
                faults.add(f"{path} uses {used}")
        for library, places in LIBRARIES.items():
            named = re.search(rf"(?<![\w:])({library})::", code)
            if named and not path.startswith(places):
                faults.add(f"{path} uses {named[1]}")
    return sorted(faults)


def test_every_module_is_in_the_diagram():
    assert {module_of(path)[0] for path in sources()} == set(DEPTH)
    page = (ROOT / "docs" / "architecture.md").read_text()
    assert [module for module in DEPTH if f"| `{module}` |" not in page] == []


def test_no_module_imports_against_the_diagram():
    assert against_the_diagram(sources()) == []


@pytest.mark.parametrize(
    ("path", "code", "used"),
    [
        ("policy/mod.rs", "use crate::{json, home::{self, disk}};", "home"),
        ("mcp/stdio/mod.rs", "let plan = super::super::admin::plan();", "admin"),
        ("catalog/pipeline.rs", "use wasmtime::Store;", "wasmtime"),
    ],
)
def test_such_an_import_would_be_found(path, code, used):
    assert f"{path} uses {used}" in against_the_diagram({path: code})


def test_the_files_of_the_http_transport_form_no_cycle():
    files = {path: code for path, code in sources().items() if path.startswith("mcp/http/")}
    children = {module_of(path)[2] for path in files if path != "mcp/http/mod.rs"}

    def node(module):
        return module[2] if len(module) > 2 and module[2] in children else "mod"

    uses = {}
    for path, code in files.items():
        own = node(module_of(path))
        used = {node(named) for named in paths_named(path, code) if named[:2] == ("mcp", "http")}
        uses.setdefault(own, set()).update(used - {own})
    uses["mod"] |= children
    assert list(graphlib.TopologicalSorter(uses).static_order())[-1] == "mod"
