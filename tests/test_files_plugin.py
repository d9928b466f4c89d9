"""What the files plugin does beyond the official server."""

import base64
import json
import re
import subprocess
import unicodedata
from pathlib import Path

import pytest

from harness import RpcError


def serve(home, **settings):
    home.drop("files")
    home.configure({"plugins": {"files": {"prefix": "", **settings}}})
    client = home.serve()
    client.wait_for_tool("read_file")
    return client


@pytest.fixture(scope="module")
def client(make_module_home):
    home = make_module_home()
    (home.user / "work").mkdir()
    client = serve(home, write=["~/work"])
    client.work = home.user / "work"
    return client


@pytest.fixture
def folder(client, tmp_path):
    path = client.work / tmp_path.name
    path.mkdir()
    return path


def plant(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def is_whole_in_codex(result):
    """It shows only `structuredContent` if there is one, and cuts JSON of over 40,000 bytes."""
    shown = json.dumps(result["content"], ensure_ascii=False)
    return "structuredContent" not in result and len(shown.encode()) < 39_500


def pages(client, tool, **arguments):
    """Follows a cut result's own advice to the end."""
    while True:
        result = client.call(tool, arguments)
        assert not result.get("isError"), result
        page, *notes = (block["text"] for block in result["content"])
        assert len(page.encode()) <= 32_100
        assert is_whole_in_codex(result)
        yield page
        if not notes:
            return
        if "in place of startLine" in notes[-1]:
            del arguments["startLine"]
        arguments["offset"] = int(re.search(r"offset=(\d+)", notes[-1])[1])


def edit(old, new):
    return [{"oldText": old, "newText": new}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_is_read_and_kept(client, folder, encoding):
    path = plant(folder, {"a.txt": "\ufeffcafé\r\n🙂\r\nend\n".encode(encoding)})
    assert client.ok("read_text_file", path=path) == "café\r\n🙂\r\nend\n"
    assert client.ok("read_text_file", path=path, tail=1) == "end\n"
    assert client.ok("search_content", path=path, pattern="^café$") == f"{path}:1:café"
    client.ok("edit_file", path=path, edits=edit("café\n🙂", "tea\nand\nmilk"))
    assert Path(path).read_bytes() == "\ufefftea\r\nand\r\nmilk\r\nend\n".encode(encoding)
    client.ok("write_file", path=path, content="new")
    assert Path(path).read_bytes() == "\ufeffnew".encode(encoding)


def test_a_legacy_charset_is_named_not_guessed(client, folder):
    path = plant(folder, {"a.txt": "café 5€\n".encode("cp1252")})
    assert "`encoding`" in client.error("read_text_file", path=path)
    assert "`encoding`" in client.error("edit_file", path=path, edits=edit("5", "6"))
    named = {"path": path, "encoding": "windows-1252"}
    assert client.ok("read_text_file", **named) == "café 5€\n"
    assert "café" in client.ok("search_content", pattern="é", **named)
    assert "cannot hold" in client.error("edit_file", edits=edit("5", "五"), **named)
    client.ok("edit_file", edits=edit("5", "6"), **named)
    assert Path(path).read_bytes() == "café 6€\n".encode("cp1252")


def test_a_name_is_found_in_either_normal_form(client, folder):
    plant(folder, {unicodedata.normalize("NFD", "été/café.txt"): "old"})
    client.ok("write_file", path=f"{folder}/été/café.txt", content="new")
    assert [path.read_text() for path in folder.rglob("*.txt")] == ["new"]


def test_a_write_replaces_the_file_whole_and_keeps_its_mode(client, folder):
    path = Path(plant(folder, {"run.sh": "old"}))
    path.chmod(0o700)
    with path.open() as held:
        client.ok("write_file", path=str(path), content="new")
        assert held.read() == "old"
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o700)
    assert list(folder.iterdir()) == [path]


def test_a_failed_edit_undoes_those_before_it(client, folder):
    path = plant(folder, {"a.txt": "one\ntwo\ntwo\n"})
    message = client.error("edit_file", path=path, edits=edit("one", "1") + edit("two", "2"))
    assert "edit 2: oldText occurs 2 times" in message
    assert Path(path).read_text() == "one\ntwo\ntwo\n"


def test_parallel_edits_are_all_kept(client, folder):
    path = plant(folder, {"a.txt": "".join(f"<{n}>\n" for n in range(20))})
    calls = [
        client.start_call("edit_file", {"path": path, "edits": edit(f"<{n}>", f"[{n}]")})
        for n in range(20)
    ]
    assert not any(call.result().get("isError") for call in calls)
    assert Path(path).read_text() == "".join(f"[{n}]\n" for n in range(20))


@pytest.mark.parametrize("line", ["строка\n", "🙂", '""\r\n', "\x1b"])
def test_a_long_file_comes_in_pages(client, folder, line):
    path = plant(folder, {"long.txt": line * 100_000})
    found = list(pages(client, "read_text_file", path=path))
    assert len(found) > 1
    assert "".join(found) == line * 100_000


def test_every_long_result_is_a_page_and_a_caller_can_ask_for_more(client, folder):
    names = [f"{number:04}{'x' * 60}" for number in range(1000)]
    plant(folder, {f"many/{name}": "needle" for name in names})
    path, many = plant(folder, {"long.txt": "\n".join(names)}), f"{folder}/many"
    for tool, arguments in [
        ("read_text_file", {"path": path}),
        ("list_directory", {"path": many}),
        ("list_directory_with_sizes", {"path": many}),
        ("search_files", {"path": many, "pattern": "*"}),
        ("search_content", {"path": many, "pattern": "needle"}),
    ]:
        found = list(pages(client, tool, **arguments))
        assert len(found) > 1
        assert re.findall(r"\d{4}x+", "\n".join(found)) == names
    for tool, arguments in [
        ("read_text_file", {"path": path}),
        ("read_text_file", {"path": path, "tail": 1000}),
        ("read_multiple_files", {"paths": [path]}),
        ("list_directory", {"path": many}),
        ("list_directory_with_sizes", {"path": many}),
        ("directory_tree", {"path": str(folder)}),
        ("search_files", {"path": many, "pattern": "*"}),
        ("search_content", {"path": many, "pattern": "needle"}),
    ]:
        cut = client.call(tool, arguments)
        assert is_whole_in_codex(cut) and "maxBytes" in cut["content"][-1]["text"], tool
        whole = client.ok(tool, **arguments, maxBytes=1_000_000)
        assert re.findall(r"\d{4}x+", whole) == names and "maxBytes" not in whole, tool


def test_reading_many_files_stops_at_a_page_and_says_which_are_left(client, folder):
    paths = [plant(folder, {f"{number}.txt": "line\n" * 100}) for number in range(500)]
    result = client.call("read_multiple_files", {"paths": paths})
    page, *_, note = (block["text"] for block in result["content"])
    read = page.count(".txt:\n")
    assert is_whole_in_codex(result)
    assert f"the last {500 - read} of the paths, from {paths[read]} on" in note


def test_files_with_many_escapes_share_one_page(client, folder):
    paths = [plant(folder, {f"{number}.txt": '"' * 15_000}) for number in range(3)]
    assert is_whole_in_codex(client.call("read_multiple_files", {"paths": paths}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lines_are_numbered_and_read_by_range(client, folder, encoding):
    path = plant(folder, {"a.txt": "één\r\n\nthree\nfour\n".encode(encoding)})
    for arguments, expected in [
        ({"endLine": 0}, "1\téén\r\n2\t\n3\tthree\n4\tfour\n"),
        ({"endLine": 2}, "1\téén\r\n2\t"),
        ({"startLine": 3, "endLine": 3}, "3\tthree"),
        ({"startLine": 3, "endLine": 99}, "3\tthree\n4\tfour"),
        ({"startLine": 4, "head": 1}, "4\tfour"),
        ({"tail": 2}, "3\tthree\n4\tfour\n"),
    ]:
        assert client.ok("read_text_file", path=path, lineNumbers=True, **arguments) == expected
        plain = re.sub(r"\d\t", "", expected)
        assert client.ok("read_text_file", path=path, **arguments) == plain
    for start in (5, 9):
        assert "only 4 lines" in client.ok("read_text_file", path=path, startLine=start)
    for arguments in [{"startLine": 3}, {"head": 1}, {"tail": 1}]:
        assert "`endLine`" in client.error("read_text_file", path=path, endLine=2, **arguments)


def test_a_lone_carriage_return_is_said_to_end_no_line(client, folder):
    path = plant(folder, {"mac.txt": "one\rtwo\r"})
    assert "a CR alone" in client.ok("read_text_file", path=path, endLine=1)


@pytest.mark.parametrize("line", ["", "строка", '"' * 90])
def test_numbers_and_a_range_hold_across_pages(client, folder, line):
    path = plant(folder, {"long.txt": f"{line}\n" * 12_000})
    read = {"path": path, "lineNumbers": True}
    found = list(pages(client, "read_text_file", **read, startLine=7, endLine=11_000))
    assert len(found) > 1
    assert "".join(found) == "\n".join(f"{number}\t{line}" for number in range(7, 11_001))
    end = client.call("read_text_file", read | {"tail": 11_000})
    assert is_whole_in_codex(end) and end["content"][0]["text"].endswith(f"\n12000\t{line}\n")


def test_an_empty_option_is_not_given(client, folder):
    path, empty = f"{folder}/a.txt", {"encoding": ""}
    client.ok("write_file", path=path, content="one", **empty)
    client.ok("edit_file", path=path, edits=edit("one", "two"), **empty)
    assert client.ok("read_text_file", path=path, **empty) == "two"
    empty |= {"include": "", "excludePatterns": [""]}
    found = client.ok("search_content", path=str(folder), pattern="two", **empty)
    assert found == f"{path}:1:two"


def test_a_name_that_only_looks_the_same_is_named(client, folder):
    shot = plant(folder, {"Ann\u2019s\u00a0files/Screenshot at 9.41\u202fAM.png": "png"})
    typed = f"{folder}/Ann's files/Screenshot at 9.41 AM.png"
    for tool in ["read_media_file", "read_text_file", "get_file_info"]:
        message = client.error(tool, path=typed)
        assert f"Did you mean {shot}? It holds U+00A0 and U+2019 and U+202F." in message
    assert shot in client.error("move_file", source=typed, destination=f"{folder}/a.png")
    message = client.error("write_file", path=f"{folder}/Ann's files/new", content="")
    assert f"Did you mean {Path(shot).parent}?" in message
    assert "Did you mean" not in client.error("read_text_file", path=f"{folder}/other")


def test_the_tools_are_listed_briefly(client):
    assert len(json.dumps(list(client.tools().values()), separators=(",", ":"))) < 6700
    assert "-1" in client.error("read_text_file", path="a", head=-1)


def test_a_line_of_any_length_is_searched(client, folder):
    # `target` lies across two of the parts that the line is searched in.
    line = b"a" * ((68 << 20) - 3) + b"target" + b"b" * (5 << 20) + b"end"
    path = plant(folder, {"dump.json": b"target one\ntwo\n" + line + b"\nfour\nfive\ntarget six"})

    def search(pattern, **options):
        result = client.call("search_content", {"path": str(folder), "pattern": pattern, **options})
        found, note = (block["text"] for block in result["content"])
        assert "has a very long line" in note
        return found.replace(path, "").splitlines()

    shown = f":3:…{'a' * 100}target{'b' * 294}…"
    expected = [":1:target one", "-2-two", shown, "-4-four", "-5-five", ":6:target six"]
    assert search("target", context=1) == expected
    assert search("^b|a$|^five") == [":5:five"]
    assert search("end$") == [f":3:…{'b' * 100}end"]
    Path(path).unlink()


def test_a_long_line_is_cut_between_characters(client, folder):
    path = plant(folder, {"a.txt": "語" * 500 + "target" + "語" * 500})
    found = client.ok("search_content", path=path, pattern="target")
    assert re.fullmatch(r".*:1:…語+target語+…", found)


def test_the_ends_of_a_file_larger_than_memory(client, folder):
    path = plant(folder, {"huge.log": "one\ntwo\nthree\n"})
    with open(path, "r+b") as file:
        file.seek(5 << 30)
        file.write(b"\nlast\n")
    assert client.ok("read_text_file", path=path, startLine=2, head=1) == "two"
    assert client.ok("read_text_file", path=path, tail=1) == "last\n"
    Path(path).unlink()


def test_content_search_ignores_what_git_does(client, folder):
    names = "a.txt b.log keep.log .env build/x sub/build sub/c.tmp sub/d.log d.tmp top sub/top own"
    plant(folder, dict.fromkeys(names.split(), "needle\n"))
    rules = {
        ".gitignore": "\ufeff*.log\r\n!keep.log\r\nbuild/\r\n/top\r\n",
        "sub/.gitignore": "*.tmp",
    }
    plant(folder, rules)
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    plant(folder, {".git/info/exclude": "own", ".git/needle": "needle"})

    for start in (folder, folder / "sub"):
        git = ["git", "grep", "--untracked", "-n", "needle"]
        lines = subprocess.check_output(git, cwd=start, text=True).splitlines()
        found = client.ok("search_content", path=str(start), pattern="needle")
        assert sorted(found.splitlines()) == sorted(f"{start}/{line}" for line in lines)
    everything = client.ok(
        "search_content", path=str(folder), pattern="^needle", includeIgnored=True
    )
    assert len(everything.splitlines()) == len(names.split()) + 1


def test_content_search_options(client, folder):
    plant(folder, {"a/x.rs": "one\nF(x)\nthree\n", "y.py": "f(x)", "z.bin": b"\0f(x)"})
    plant(folder, {"min.js": "a" * 5000 + "target" + "b" * 5000})

    def search(pattern, **options):
        found = client.ok("search_content", path=str(folder), pattern=pattern, **options)
        return found.replace(f"{folder}/", "")

    assert search("f(x)", literal=True) == "y.py:1:f(x)"
    found = search(r"f\(", ignoreCase=True, include="*.rs", context=1)
    assert found == "a/x.rs-1-one\na/x.rs:2:F(x)\na/x.rs-3-three"
    assert re.fullmatch(r"min.js:1:…a{100}targetb{294}…", search("target"))
    assert search("absent") == "No matches found\n[Binary files skipped: 1.]"
    assert "literal" in client.error("search_content", path=str(folder), pattern="f(")


def test_fifty_thousand_files_under_the_default_limits(client, folder):
    for group in range(500):
        inner = folder / f"g{group // 25}" / f"d{group}"
        inner.mkdir(parents=True)
        for n in range(100):
            (inner / f"f{n}.txt").write_text(f"some text\nfile {group}-{n}\n")
    root = str(folder)
    assert client.ok("search_content", path=root, pattern="499-99$").endswith(
        "f99.txt:2:file 499-99"
    )
    found = "\n".join(pages(client, "search_files", path=root, pattern="**/f?7.txt")).splitlines()
    assert sorted(found) == sorted(map(str, folder.rglob("f?7.txt")))
    tree, note = client.call("directory_tree", {"path": root, "maxBytes": 200_000})["content"]
    assert sum(len(group["children"]) for group in json.loads(tree["text"])) == 500
    assert "Only 2 levels" in note["text"]


def test_files_are_resources(home):
    root = home.user / "notes"
    names = [f"{folder}/{n}.txt" for folder in ("a", "a.b", "a/c") for n in range(700)]
    plant(root, dict.fromkeys(names, "") | {"é #1.md": "\ufeffhi", "b.bin": b"\xff\0"})
    plant(root, {".gitignore": "secret\n.gitignore", "secret": ""})
    client = serve(home, read=[root])

    listed = {entry["name"]: entry["uri"] for entry in client.list("resources/list", "resources")}
    assert sorted(listed) == sorted(f"notes/{name}" for name in [*names, "é #1.md", "b.bin"])

    def read(uri):
        return client.request("resources/read", {"uri": uri})["contents"][0]

    uri = listed["notes/é #1.md"]
    assert read(uri) == {"uri": uri, "mimeType": "text/markdown", "text": "hi"}
    assert base64.b64decode(read(listed["notes/b.bin"])["blob"]) == b"\xff\0"
    assert "[DIR] a.b" in read(root.as_uri())["text"]
    with pytest.raises(RpcError, match="no such file"):
        read((root / "missing").as_uri())
    template = {"type": "ref/resource", "uri": "file://{+path}"}
    typed = {"ref": template, "argument": {"name": "path", "value": f"{root}/a"}}
    values = client.request("completion/complete", typed)["completion"]["values"]
    assert values == [f"{root}/a/", f"{root}/a.b/"]


def test_a_single_granted_file_can_be_edited(home):
    path = plant(home.user, {"other.md": "", "todo.md": "- milk\n"})
    client = serve(home, write=["~/todo.md"])
    client.ok("edit_file", path="~/todo.md", edits=edit("milk", "tea"))
    assert Path(path).read_text() == "- tea\n"
    assert "toolcrib grant files --read" in client.error("read_text_file", path="~/other.md")


def test_a_refusal_says_what_to_grant(home):
    path = plant(home.user, {"notes/a.txt": "text"})
    client = serve(home)
    assert "toolcrib grant files --read" in client.ok("list_allowed_directories")
    for asked in (path, "~/notes/a.txt", "a.txt"):
        assert "toolcrib grant files --read" in client.error("read_text_file", path=asked)
    assert "files --write '~/notes/b'" in client.error("write_file", path="~/notes/b", content="")

    client = serve(home, read=["~/notes"])
    for asked in (path, f"{home.user}/b.txt", "/tmp/b.txt", "/data/b.txt"):
        assert "--write" in client.error("write_file", path=asked, content="")
    assert "+new" in client.ok("edit_file", path=path, edits=edit("text", "new"), dryRun=True)
    assert Path(path).read_text() == "text"
