"""Deleting, copying and listing trees with the files plugin."""

import json
import os
import re
import subprocess

import pytest

import test_files_plugin
from test_files_plugin import is_whole_in_codex, plant, serve

TREE = {"a.txt": "a", "b/c.bin": bytes(range(256)) * 1000, "b/d/é.txt": "", "b e/f": "f"}


client, folder = test_files_plugin.client, test_files_plugin.folder


def contents(root):
    return {
        str(path.relative_to(root)): (path.is_symlink(), path.is_file() and path.read_bytes())
        for path in root.rglob("*")
    }


def blocks(client, tool, **arguments):
    result = client.call(tool, arguments)
    assert not result.get("isError") and is_whole_in_codex(result), result
    return [block["text"] for block in result["content"]]


def test_only_deleting_is_marked_destructive(client):
    tools = client.tools()
    assert tools["delete"]["annotations"]["destructiveHint"] is True
    assert tools["copy"]["annotations"]["destructiveHint"] is False


def test_a_folder_with_contents_is_deleted_only_if_asked(client, folder):
    plant(folder, TREE)
    (folder / "empty").mkdir()
    assert "`recursive`" in client.error("delete", path=f"{folder}/b")
    assert "no such file" in client.error("delete", path=f"{folder}/missing")
    client.ok("delete", path=f"{folder}/a.txt")
    client.ok("delete", path=f"{folder}/empty")
    assert "2 files and 2 directories" in client.ok("delete", path=f"{folder}/b", recursive=True)
    assert set(contents(folder)) == {"b e", "b e/f"}


def test_deleting_follows_no_symlink(client, folder):
    plant(folder, {"kept/a": "a", "tree/b": "b"})
    before = contents(folder / "kept")
    for name, target in {"tree/in": "../kept", "tree/nowhere": "x", "link": "kept"}.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "tree/pipe")
    assert "link is a symlink" in client.error("delete", path=f"{folder}/link/a")
    assert "not its target" in client.ok("delete", path=f"{folder}/link/", recursive=True)
    client.ok("delete", path=f"{folder}/tree", recursive=True)
    assert os.listdir(folder) == ["kept"] and contents(folder / "kept") == before


def test_a_grant_is_not_deleted_under_any_name(home):
    work = home.user / "work"
    names = "0 a/0 a/inner/x b/0 b/aliased/x c/0 c/linked/x d/0 d/one.txt e/0 e/two.txt free/x"
    plant(work, dict.fromkeys(names.split(), ""))
    (work / "self").symlink_to(".")
    (home.user / "link").symlink_to("work/c/linked")
    aliases = [
        {"path": str(work / "b/aliased"), "as": "/aliased"},
        {"path": str(work / "e/two.txt"), "as": "/two.txt"},
    ]
    client = serve(
        home, write=[work, "~/link", work / "d/one.txt", *aliases], read=[work / "a/inner"]
    )
    before = contents(work)
    roots = ["~/work", f"{work}/", f"{work}/.", f"{work}/free/..", f"/{work}", work.as_uri()]
    roots += ["/aliased", "/two.txt", "~/link", "~/work/self/a/inner"]
    roots += [
        f"{work}/{name}" for name in ["a/inner", "b/aliased", "c/linked", "d/one.txt", "e/two.txt"]
    ]
    for path in roots:
        assert "is itself granted" in client.error("delete", path=path, recursive=True), path
    for name in "abcde":
        message = client.error("delete", path=f"{work}/{name}", recursive=True)
        assert "holds" in message and "grant" in message, name
    assert "--write" in client.error("delete", path=f"{work}/a/inner/x")
    assert contents(work) == before
    client.ok("delete", path=f"{work}/free", recursive=True)


@pytest.mark.parametrize("path", ["", ".", "x/.."])
def test_a_relative_path_does_not_delete_the_grant(client, path):
    assert "is itself granted" in client.error("delete", path=path, recursive=True)


def test_a_folder_with_a_protected_file_is_left_whole(client, folder):
    plant(folder, {"repo/-first": "", "app/a": "", "app/z/.mcp.json": "{}"})
    subprocess.run(["git", "init", "-q", folder / "repo"], check=True)
    before = contents(folder)
    for name, cause in {"repo": ".git", "repo/.git": ".git", "app": "z/.mcp.json"}.items():
        message = client.error("delete", path=f"{folder}/{name}", recursive=True)
        assert cause in message and "run commands" in message
    assert "--write" in client.error("delete", path=f"{folder}/app/z/.mcp.json")
    assert contents(folder) == before


def test_a_deletion_that_stops_says_what_is_gone(client, folder):
    plant(folder, dict.fromkeys(["a/1", "a/2", "b", "c/1", "c/2\udcff", "c/3", "d"], ""))
    first, count, *gone = client.error("delete", path=str(folder), recursive=True).splitlines()
    assert first.startswith(f"Stopped at {folder}/c/2\ufffd: its name is not UTF-8")
    assert count.startswith("Deleted 4 files and 1 directory")
    assert gone == [f"{folder}/{name}" for name in ("a", "b", "c/1")]
    assert set(contents(folder)) == {"c", "c/2\udcff", "c/3", "d"}


def test_a_copy_has_the_same_bytes(client, folder):
    plant(folder / "old", TREE)
    (folder / "old/empty").mkdir()
    said = client.ok("copy", source=f"{folder}/old", destination=f"{folder}/older")
    assert "4 files and 5 directories" in said and "permissions are not copied" in said
    assert contents(folder / "older") == contents(folder / "old")
    client.ok("copy", source=f"{folder}/old/b/c.bin", destination=f"{folder}/one")
    assert (folder / "one").read_bytes() == TREE["b/c.bin"]


def test_a_copy_overwrites_nothing_and_stays_out_of_itself(client, folder):
    plant(folder, TREE)
    (folder / "dangling").symlink_to("new")
    (folder / "link").symlink_to("b/d")
    before = contents(folder)
    for source, destination, cause in [
        ("a.txt", "b/c.bin", "already exists"),
        ("a.txt", "a.txt", "already exists"),
        ("a.txt", "dangling", "already exists"),
        ("b", "b e", "already exists"),
        ("b", "b/new", "into itself"),
        ("b", "b/d/new", "into itself"),
        ("b", "link/new", "into itself"),
        ("link", "b/d/new", "into itself"),
        ("a.txt", "no/new", "create_directory"),
        ("b", "no/new", "create_directory"),
        ("missing", "new", "no such file"),
        ("a.txt", ".mcp.json", "run commands"),
    ]:
        paths = {"source": f"{folder}/{source}", "destination": f"{folder}/{destination}"}
        assert cause in client.error("copy", **paths), paths
    assert contents(folder) == before


def test_a_copy_names_what_it_could_not_carry_over(client, folder):
    old = folder / "old"
    plant(old, {".git/config": "", ".git/HEAD": "", "bad\udcff": "", "z": "z"})
    (old / "link").symlink_to("z")
    os.mkfifo(old / "pipe")
    message = client.error("copy", source=str(old), destination=f"{folder}/new")
    assert "incomplete. Copied 1 file and 1 directory" in message
    missed = dict(re.findall(rf"^{re.escape(str(old))}/(.*?): (.*)", message, re.M))
    assert list(missed) == [".git", "bad\ufffd", "link", "pipe"]
    assert "UTF-8" in missed["bad\ufffd"] and "symlink" in missed["link"]
    assert contents(folder / "new") == {"z": (False, b"z")}


def test_a_copy_past_the_disk_limit_leaves_nothing(home):
    plant(home.user, {"from/a/small": "a", "from/big": bytes(2 << 20), "to/kept": ""})
    client = serve(home, read=["~/from"], write=["~/to"], limits={"disk": "1MiB"})
    for source in ("~/from", "~/from/big"):
        assert "disk" in client.error("copy", source=source, destination="~/to/new")
        assert os.listdir(home.user / "to") == ["kept"]
    assert "--write" in client.error("copy", source="~/to/kept", destination="~/from/new")
    client.ok("copy", source="~/from/a", destination="~/to/new")


def paths_in(tree, above=""):
    for entry in tree:
        if entry["type"] == "file":
            yield above + entry["name"]
        yield from paths_in(entry.get("children", []), f"{above}{entry['name']}/")


def test_names_and_trees_leave_out_what_git_does_and_say_so(client, folder):
    names = [
        "a.txt",
        "b.log",
        "keep.log",
        "build/x.txt",
        "sub/c.tmp",
        "sub/d.log",
        "sub/e.txt",
        "own",
    ]
    plant(folder, dict.fromkeys(names, ""))
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    rules = {".gitignore": "*.log\n!keep.log\nbuild/", "sub/.gitignore": "*.tmp"}
    plant(folder, rules | {".git/info/exclude": "own"})
    for start, left_out in [
        (folder, ".git, b.log, build, own, sub/c.tmp and 1 more."),
        (folder / "sub", "c.tmp, d.log."),
    ]:
        git = ["git", "ls-files", "--others", "--exclude-standard"]
        expected = subprocess.check_output(git, cwd=start, text=True).split()
        tree, note = blocks(client, "directory_tree", path=str(start))
        assert list(paths_in(json.loads(tree))) == expected
        assert left_out in note and "includeIgnored" in note
        found, note = blocks(client, "search_files", path=str(start), pattern="**/*.*")
        assert found.split() == [f"{start}/{name}" for name in expected]
        assert "includeIgnored" in note

    root = {"path": str(folder)}
    assert blocks(client, "search_files", **root, pattern="*.txt") == [f"{folder}/a.txt"]
    none, note = blocks(client, "search_files", **root, pattern="**/x.txt")
    assert none == "No matches found" and ".git, build." in note
    everything = root | {"includeIgnored": True}
    assert client.ok("search_files", **everything, pattern="**/x.txt") == f"{folder}/build/x.txt"
    assert set(paths_in(json.loads(client.ok("directory_tree", **everything)))) > set(names)
    assert "x.txt" in client.ok("directory_tree", path=f"{folder}/build")


def test_a_limit_bounds_a_search_and_a_tree(client, folder):
    plant(folder, {f"{top}/{name}": "" for top in "abc" for name in "12"})
    search = {"path": str(folder), "pattern": "*/*"}
    every = client.ok("search_files", **search).split()
    found, note = blocks(client, "search_files", **search, limit=4)
    assert found.split() == every[:4] and "offset=4. limit" in note
    assert client.ok("search_files", **search, limit=2, offset=4).split() == every[4:]
    assert client.ok("search_files", **search, limit=0).split() == every

    def tree(limit):
        text, *notes = blocks(client, "directory_tree", path=str(folder), limit=limit)
        assert json.loads(text)
        return text.count('"name"'), "".join(notes)

    assert tree(9) == tree(0) == (9, "")
    for limit, shown, words in [(8, 3, "Only 1 levels"), (2, 2, "first 2 entries")]:
        count, note = tree(limit)
        assert count == shown and words in note and "raise limit" in note


def test_a_wide_tree_fits_a_page(client, folder):
    plant(folder, {f'"{number}"': "" for number in range(640)})
    tree, note = blocks(client, "directory_tree", path=str(folder))
    assert f"first {len(json.loads(tree))} entries" in note and "maxBytes" in note
