"""The same calls on the files plugin and on the official filesystem server.

docs/reference/bundled/files.md lists the differences that are meant.
"""

import shutil

import pytest

from harness import StdioClient, text, tool

TREE = {
    "README.md": b"# Title\n\none\ntwo\nthree\n",
    "empty.txt": b"",
    "unended.txt": b"a\nb\nc",
    "dos.txt": b"a\r\nb\r\n",
    ".hidden/notes.md": b"hidden\n",
    "src/main.py": b"def main():\n    if ready:\n        go()\n    stop()\n",
    "src/deep/er/util.py": b"x = 1\n" * 700,
    "src/node_modules/pkg/index.js": b"0",
    'names/quo"te & space.txt': b"q",
    "names/日本語.txt": "こんにちは\n".encode(),
    "media/dot.PNG": b"\x89PNG\r\n\x1a\n\x00\xff",
    "media/beep.wav": b"RIFF\x00\x01",
    "media/blob.bin": bytes(range(256)) * 5000,
}


def plant(root):
    for old in root.iterdir():
        shutil.rmtree(old) if old.is_dir() else old.unlink()
    for name, content in TREE.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    (root / "vacant").mkdir()
    (root / "src/link.md").symlink_to("../README.md")


def contents(root):
    return {
        path: (path.is_symlink(), path.is_file() and path.read_bytes()) for path in root.rglob("*")
    }


@pytest.fixture(scope="module")
def both(make_module_home):
    """Runs a call on each server, each time on a fresh tree at the same path."""
    home = make_module_home()
    root = home.user / "tree"
    root.mkdir()
    home.drop("files")
    home.configure({"plugins": {"files": {"write": [root], "prefix": ""}}})
    ours = home.serve()
    ours.wait_for_tool("read_file")
    with StdioClient(tool("mcp-server-filesystem"), root, env={"HOME": home.user}) as official:
        official.handshake()

        def run(name, arguments):
            for client in (ours, official):
                plant(root)
                yield client.call(name, arguments), contents(root)

        run.clients = ours, official
        yield run


def test_every_official_tool_and_argument_exists(both):
    ours, official = (client.tools() for client in both.clients)
    assert set(ours) == {*official, "search_content", "copy", "delete"}
    for name, theirs in official.items():
        schema, expected = ours[name]["inputSchema"], theirs["inputSchema"]
        assert set(schema.get("properties", {})) >= set(expected["properties"]), name
        assert set(schema.get("required", [])) == set(expected.get("required", [])), name
        hints = {"idempotentHint": False, **ours[name]["annotations"]}  # MCP's default
        assert hints.items() >= theirs["annotations"].items(), name


SAME = [
    *(("read_text_file", {"path": name}) for name in TREE if not name.startswith("media")),
    ("read_text_file", {"path": "~/tree/src/../README.md"}),
    ("read_text_file", {"path": "src/link.md"}),
    *(("read_text_file", {"path": "README.md", "head": lines}) for lines in (0, 1, 2, 5, 99)),
    *(("read_text_file", {"path": "unended.txt", "tail": lines}) for lines in (1, 2, 99)),
    ("read_file", {"path": "unended.txt", "head": 3}),
    *(("read_media_file", {"path": name}) for name in TREE if name.startswith("media")),
    ("read_multiple_files", {"paths": ["README.md", "empty.txt", "dos.txt"]}),
    *(("list_directory", {"path": name}) for name in (".", "src", "names", "vacant")),
    *(("list_directory_with_sizes", {"path": name}) for name in (".", "media", "vacant")),
    ("list_directory_with_sizes", {"path": "media", "sortBy": "size"}),
    *(("directory_tree", {"path": name}) for name in ("~/tree", "vacant")),
    ("directory_tree", {"path": ".", "excludePatterns": ["node_modules", "*.md", "**/*.txt"]}),
    *(
        ("search_files", {"path": ".", "pattern": pattern})
        for pattern in ("*.md", "**/*.md", "**/*.{py,js}", "src/*", "**", "**/??語.*", "**/none")
    ),
    ("search_files", {"path": "src", "pattern": "**/*.*", "excludePatterns": ["node_modules"]}),
    ("list_allowed_directories", {}),
    ("write_file", {"path": "new.txt", "content": "é\r\nx"}),
    ("write_file", {"path": "dos.txt", "content": "unix\n"}),
    ("write_file", {"path": "src/link.md", "content": "through the link"}),
    ("create_directory", {"path": "a/b/c"}),
    ("create_directory", {"path": "src"}),
    ("move_file", {"source": "README.md", "destination": "vacant/read.md"}),
    ("move_file", {"source": "media", "destination": "pictures"}),
]


@pytest.mark.parametrize(("name", "arguments"), SAME, ids=str)
def test_same_result_and_same_tree(both, name, arguments):
    (ours, our_tree), (official, their_tree) = both(name, arguments)
    assert not official.get("isError"), official
    assert ours["content"] == official["content"]
    assert our_tree == their_tree


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(
    "edits",
    [
        [("go()", "run()\n        again()")],
        [("ready", "set"), ("if set", "while set")],
        [("  stop()  ", "halt()")],
    ],
)
def test_same_edit_and_same_hunks(both, edits, dry_run):
    edits = [{"oldText": old, "newText": new} for old, new in edits]
    arguments = {"path": "src/main.py", "edits": edits, "dryRun": dry_run}
    (ours, our_tree), (official, their_tree) = both("edit_file", arguments)
    assert text(ours).split("\n--- ")[1].strip() == text(official).split("\n--- ")[1].strip()
    assert our_tree == their_tree


@pytest.mark.parametrize("path", ["README.md", "src"])
def test_same_file_info(both, path):
    def facts(result):
        found = dict(line.split(": ", 1) for line in text(result).splitlines())
        return [found[name] for name in ("size", "isDirectory", "isFile")]

    (ours, _), (official, _) = both("get_file_info", {"path": path})
    assert facts(ours) == facts(official)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("read_text_file", {"path": "missing.txt"}),
        ("read_text_file", {"path": "src"}),
        ("read_text_file", {"path": "README.md", "head": 1, "tail": 1}),
        ("list_directory", {"path": ".."}),
        ("list_directory", {"path": "README.md"}),
        ("write_file", {"path": "../outside.txt", "content": ""}),
        ("write_file", {"path": "no/folder.txt", "content": ""}),
        ("write_file", {"path": "src", "content": ""}),
        ("create_directory", {"path": "README.md"}),
        ("move_file", {"source": "README.md", "destination": "dos.txt"}),
        ("move_file", {"source": "missing", "destination": "other"}),
        ("edit_file", {"path": "README.md", "edits": [{"oldText": "nine", "newText": ""}]}),
    ],
    ids=str,
)
def test_both_refuse(both, name, arguments):
    (ours, our_tree), (official, their_tree) = both(name, arguments)
    assert ours.get("isError")
    assert official.get("isError")
    assert our_tree == their_tree
