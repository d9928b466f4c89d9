"""The git plugin's status, blame and searches give what the git command gives."""

import json
import os
import random
import re

import pytest
from test_git_command import POEM, empty, imported, sample
from test_git_working_files import EDITED, crlf, repo

from harness import ROOT

__all__ = ["empty", "repo", "sample"]


def status(repo, **arguments):
    lines = repo.text("status", **arguments).splitlines()
    return [line for line in lines if not line.startswith("* ")]


def check_status(repo, *paths):
    """Git goes last, since it may refresh the index."""
    cases = [(path, mode) for path in ["", *paths] for mode in ["normal", "all"]]
    found = [status(repo, path=path, all_untracked=mode == "all") for path, mode in cases]
    for (path, mode), lines in zip(cases, found, strict=True):
        command = ["status", "--short", "--branch", f"-u{mode}", "--", path or "."]
        assert lines == repo.git(*command).splitlines(), (path, mode)
    return found[0]


def conflict(repo, *command):
    with pytest.raises(AssertionError):
        repo.git(*command)
    assert repo.git("ls-files", "--unmerged")


def with_global(home, repo, files):
    """Grants these files of the user's home, and the repository."""
    repo.at("").write(files)
    granted = [repo.path, *(home.user / name for name in files)]
    home.configure({"plugins": {"git": {"read": granted}}})
    repo.client = home.serve()


def test_status_of_every_kind_of_change(repo):
    assert check_status(repo) == ["## No commits yet on main"]
    names = ["edited", "staged", "both", "gone", "removed", "link", "uncached", "src/deep/a b"]
    repo.commit("Begin", {"moved": POEM, "lib/a": "a", **{name: name for name in names}})
    assert "No changes. A changed executable bit" in repo.text("status")
    repo.write({"staged": "1", "both": "1", "new": "1", "removed": None, "moved": None})
    repo.write({"src/a -> b": EDITED})
    repo.git("add", "-A")
    repo.git("rm", "--cached", "uncached")
    repo.write({"edited": "2", "both": "22", "gone": None, "link": None, "src/deep/a b": "2"})
    repo.write({"later": "later", "never": "never", 'odd "名"\n': "", "out/a/b": "", "src/c/d": ""})
    repo.git("add", "--intent-to-add", "later", "never")
    repo.write({"never": None})
    (repo.path / "link").symlink_to("edited")
    (repo.path / "lib").rename(repo.path / "real")
    (repo.path / "lib").symlink_to("real")
    (repo.path / "nothing/here").mkdir(parents=True)
    os.mkfifo(repo.path / "pipe")
    repo.git("init", "inner")
    assert len(check_status(repo, "src", "src/deep", "out", "out/a/b", "both", "lib")) == 21


def test_status_follows_every_ignore_rule(repo):
    rules = (
        "*.log\n!keep.log\n/top\nbuild/\n!build/back\ndoc/**/*.pdf\n\\#hash\nspace\\ \n[ab]?.o\n"
    )
    repo.commit("Begin", {"build/tracked": "", "src/tracked": ""})
    names = "a.log keep.log top src/top build/new build/back src/build doc/a/b/c.pdf doc/c.txt "
    names += "#hash a1.o c1.o src/b.log src/c.tmp src/in/c.tmp logs/a.log local src/local A.LOG"
    repo.write(dict.fromkeys([*names.split(), "space "], ""))
    repo.write({".gitignore": "\ufeff" + crlf(rules), ".git/info/exclude": "local\n"})
    repo.write({"src/.gitignore": "!b.log\n/*.tmp\n!local"})
    assert "?? keep.log" in check_status(repo, "build", "build/new", "src/in", "logs")
    repo.git("config", "core.ignoreCase", "true")
    assert "?? A.LOG" not in check_status(repo)


def test_the_global_ignore_file_is_followed_or_named(home, repo):
    repo.write({".env": "", "notes": ""})
    assert "global ignore file is not granted" in repo.text("status")
    files = {".gitconfig": '[Core] excludesFile = "~/my ignores" ; mine', "my ignores": ".env"}
    with_global(home, repo, files)
    assert repo.text("status") == "## No commits yet on main\n?? notes\n"


def test_status_of_conflicts(repo):
    repo.commit("Begin", {"both": "1", "ours": "2", "theirs": "3", "moved": POEM})
    repo.git("switch", "-c", "topic")
    repo.commit(
        "A", {"both": "a", "ours": None, "theirs": "a", "new": "a", "moved": None, "a": POEM}
    )
    repo.git("switch", "main")
    repo.commit(
        "B", {"both": "b", "ours": "b", "theirs": None, "new": "b", "moved": None, "b": POEM}
    )
    conflict(repo, "merge", "topic")
    assert len({line[:2] for line in check_status(repo, "both")[1:]}) == 7
    assert "* A merge is in progress" in repo.text("status")


def test_status_of_submodules(repo):
    names = ["clean", "edited", "moved", "untracked"]
    for name in names:
        repo.git("init", name)
        repo.at(f"repo/{name}").commit("Begin", {"poem": POEM})
    repo.commit("Begin", {})
    repo.write({"edited/poem": EDITED, "edited/new": "", "untracked/new": ""})
    repo.at("repo/moved").commit("Edit", {"poem": EDITED})
    assert check_status(repo)[1:] == [" m edited", " M moved", " ? untracked"]


def test_status_names_the_branch_and_its_upstream(sample):
    sample.git("clone", ".", "../clone")
    clone = sample.at("clone")
    assert check_status(clone) == ["## main...origin/main"]
    clone.git("reset", "--hard", "origin/topic")
    assert check_status(clone) == ["## main...origin/main [behind 4]"]
    clone.commit("Mine", {"mine": ""})
    assert check_status(clone) == ["## main...origin/main [ahead 1, behind 4]"]
    clone.git("switch", "--track", "-c", "Fix/It", "main")
    clone.commit("More", {"more": ""})
    assert check_status(clone) == ["## Fix/It...main [ahead 1]"]
    clone.git("branch", "-D", "main")
    assert check_status(clone) == ["## Fix/It...main [gone]"]
    clone.git("switch", "--detach")
    assert check_status(clone) == ["## HEAD (no branch)"]


def blame(repo, path, **arguments):
    """Each line's commit, number and text, from every page."""
    lines, commit = [], None
    while True:
        page = repo.client.ok("git_blame", repo=str(repo.path), path=path, **arguments)
        page, _, more = page.partition("\n[There is more. Call again with start_line=")
        for line in page.split("\n")[:-1]:
            if found := re.match(r"(\d+)\t(.*)", line):
                lines.append((commit, int(found[1]), found[2]))
            else:
                commit = "0" * 7 if line == "Not committed yet" else line[:7]
        if not more:
            return lines
        arguments["start_line"] = int(more.rstrip(".]"))


def git_blame(repo, path, *options):
    text = repo.git("blame", "--line-porcelain", *options, "--", path)
    found = re.findall(r"^(\w{7})\w{33} \d+ (\d+).*\n(?:[^\t].*\n)*\t(.*)", text, re.MULTILINE)
    return [(commit, int(number), line.rstrip("\r")) for commit, number, line in found]


def test_blame_through_renames_and_of_uncommitted_lines(sample):
    for path in ["docs/ode", "dos", "blank", "src/with space"]:
        assert blame(sample, path) == git_blame(sample, path)
    assert blame(sample, "src/poem", revision="topic~") == git_blame(sample, "src/poem", "topic~")
    first = sample.git("rev-parse", "--short", "v1^{}").strip()
    assert sample.client.ok("git_blame", repo=str(sample.path), path="docs/ode", end_line=1) == (
        f"{first} 2023-11-15T06:43:20+05:30 one <one@example.test> (in poem) Begin\n"
        "1\tline 0 of the poem\n"
    )
    sample.git("mv", "docs/ode", "song")
    sample.write({"song": "A title\n" + EDITED, "new": "new\n"})
    sample.git("add", "new")
    for path in ["song", "new"]:
        assert blame(sample, path, max_bytes=1000) == git_blame(sample, path)
    assert blame(sample, "song", start_line=9, end_line=12) == git_blame(sample, "song", "-L9,12")


@pytest.mark.parametrize("seed", range(3))
def test_blame_and_log_of_a_file_that_two_branches_edit_and_rename(repo, seed):
    chance, name = random.Random(seed), "name0"
    repo.commit("Begin", {name: POEM})

    def edit(path, half, label):
        lines = (repo.path / path).read_text().splitlines(keepends=True)
        at = chance.randrange(15) + half * (len(lines) - 20)
        lines[at : at + chance.randrange(3)] = [
            f"{label} {n}\n" for n in range(chance.randint(1, 2))
        ]
        repo.commit(label, {path: "".join(lines)})

    for turn in range(1, 6):
        repo.git("switch", "-C", "topic")
        edit(name, 0, f"early {turn}")
        old, name = name, chance.choice([name, f"name{turn}"])
        if name != old:
            repo.commit("Rename", {old: None, name: (repo.path / old).read_text()})
        repo.git("switch", "main")
        edit(old, 1, f"late {turn}")
        repo.git("merge", "topic", "-m", "Merge")
    assert blame(repo, name) == git_blame(repo, name)
    # Every commit is about this file. `git log --follow` loses some where branches name it apart.
    assert repo.log(path=name, follow=True) == repo.git_log("--no-merges")
    assert repo.log(changed_text="late") == repo.git_log("-Slate")


def test_log_by_changed_text_and_through_renames(sample):
    for text in ["verse 5", "line 5", "line 40", "no newline", "c\r\n", "\1", "LINE", "dos"]:
        assert sample.log(changed_text=text, limit=1) == sample.git_log(f"-S{text}"), text
    for path in ["src", "docs/ode", "poem"]:
        assert sample.log(changed_text="line 4", path=path) == sample.git_log(
            "-Sline 4", "--", path
        )
    for path in ["docs/ode", "dos", "src/poem"]:
        assert sample.log(path=path, follow=True, limit=2) == sample.git_log("--follow", "--", path)
    found = sample.log(path="docs/ode", follow=True, changed_text="verse")
    assert len(found) == 2 and found == sample.git_log("--follow", "-Sverse", "--", "docs/ode")


def git_grep(repo, revision, *options):
    return repo.git("grep", "-n", *options, revision).replace(f"{revision}:", "").replace("\r", "")


def test_grep_at_a_revision(sample):
    sample.commit("More", {"src.txt": "Élan (a)\n", "data": b"a\0", ".gitattributes": "dos -diff"})
    for revision in ["v1", "topic", "HEAD"]:
        found = sample.text(
            "grep", pattern="^(a|b)|e [45]+ |dos", revision=revision, max_bytes=1000
        )
        assert found == git_grep(sample, revision, "-E", "^(a|b)|e [45]+ |dos")
    assert sample.text("grep", pattern="poem", max_bytes=1000) == git_grep(sample, "HEAD", "poem")
    found = sample.text("grep", pattern="éLAN (", literal=True, ignore_case=True)
    assert found == "src.txt:1:Élan (a)\n"
    assert sample.text("grep", pattern="poem", path="src") == "No matches."
    sample.commit("Minify", {"long": "é" * 5000 + "needle" + "é" * 5000})
    assert re.fullmatch("long:1:…é{50}needleé{147}…\n", sample.text("grep", pattern="needle"))


def test_refs_that_contain_a_commit(sample):
    sample.git("tag", "file", "HEAD:dos")
    for commit in ["v1", "topic~", "main~3", "main"]:
        for argument, option in [("contains", "--contains"), ("not_contains", "--no-contains")]:
            found = sample.client.ok("git_refs", repo=str(sample.path), **{argument: commit})
            expected = sample.git("for-each-ref", "--format=%(refname)", option, commit)
            assert [ref["name"] for ref in json.loads(found)["refs"]] == expected.split()


def test_searches_of_this_repository(empty):
    empty.git("clone", "--no-local", str(ROOT), ".")
    assert check_status(empty)[1:] == []
    assert empty.text("grep", pattern=r"fn \w+_path\(") == git_grep(
        empty, "HEAD", "-E", r"fn \w+_path\("
    )
    found = empty.log(changed_text="Repository::open", path="plugins")
    assert found and found == empty.git_log("-SRepository::open", "--", "plugins")
    # Two right diffs may pair repeated lines differently, so those are left out.
    for path in ["Cargo.toml", "plugins/git/src/lib.rs"]:
        found, expected = blame(empty, path), git_blame(empty, path)
        texts = [line[2] for line in expected]
        assert [line[2] for line in found] == texts
        differing = [line for line in set(found) - set(expected) if texts.count(line[2]) == 1]
        assert len(differing) <= len(texts) // 50


def test_long_histories_under_the_default_limits(repo):
    changes = [(f"d{n % 20}/f{n % 3}", f"{POEM}{n}\n".encode()) for n in range(5000)]
    repo.git("fast-import", input=imported(changes))
    repo.git("reset", "--hard")
    assert blame(repo, "d7/f1") == git_blame(repo, "d7/f1")
    assert repo.log(changed_text="\n77\n") == repo.git_log("-S\n77\n")
    assert repo.log(path="d0/f0", follow=True) == repo.git_log("--", "d0/f0")


def test_a_file_too_large_to_search_is_named(repo):
    repo.commit("Begin", {"large": b"needle\n" * 5_000_000, "small": "needle\n"})
    found = repo.text("grep", pattern="needle")
    assert found == "* Not searched: large is over 32 MiB\nsmall:1:needle\n"
    found = repo.client.ok("git_log", repo=str(repo.path), changed_text="other")
    assert "over 32 MiB were not searched" in found
    assert "over 32 MiB" in repo.error("blame", path="large")


def test_mistakes_in_a_search_name_their_cause(sample):
    assert "unclosed group" in sample.error("grep", pattern="(")
    assert "one line" in sample.error("grep", pattern="a\nb")
    assert 'v1 has no "docs"' in sample.error("grep", pattern="a", revision="v1", path="docs")
    assert "give `revision`" in sample.error("blame", path="poem")
    assert "has no file" in sample.error("blame", path="src", revision="HEAD")
    assert "binary" in sample.error("blame", path="image", revision="v1")
    assert "file's 2 lines" in sample.error("blame", path="dos", start_line=3)
    assert "one file" in sample.error("log", path="src", follow=True)
    assert "one file" in sample.error("log", follow=True)
