"""The git plugin changes nothing where it cannot do as git does, or while git holds a lock."""

import contextlib
import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from test_git_command import POEM
from test_git_search import conflict
from test_git_working_files import EDITED
from test_git_writes import branches, folder, repo

__all__ = ["folder", "repo"]

CHANGES = {
    "add": {"paths": ["."]},
    "unstage": {"paths": ["."]},
    "commit": {"message": "Edit"},
    "switch": {"branch": "topic"},
    "create_branch": {"branch": "new"},
}


@pytest.fixture
def busy(repo):
    """Each of `CHANGES` has something to do in it."""
    branches(repo, {"poem": POEM}, {"poem": EDITED})
    repo.write({"staged": "", "untracked": ""})
    repo.git("add", "staged")
    return repo


def test_a_lock_that_git_holds_is_respected_and_left(busy):
    for lock, names in {
        "index": ["add", "unstage", "commit", "switch"],
        "HEAD": ["unstage", "commit", "switch"],
        "refs/heads/main": ["commit"],
        "refs/heads/new": ["create_branch"],
    }.items():
        busy.write({f".git/{lock}.lock": ""})
        for name in names:
            assert f"{lock}.lock exists" in busy.refusal(name, **CHANGES[name])
        busy.write({f".git/{lock}.lock": None})


def test_no_commit_is_lost_beside_a_busy_git(repo):
    repo.commit("Begin", {"poem": POEM})

    def by_git():
        made = []
        while len(made) < 20:
            # It fails whenever the plugin holds a lock.
            with contextlib.suppress(AssertionError):
                repo.git("commit", "--allow-empty", "-m", f"git {len(made)}")
                made.append(f"git {len(made)}")
        return made

    made = []
    with ThreadPoolExecutor() as pool:
        other = pool.submit(by_git)
        for number in itertools.count():
            name, where = f"plugin {number}", {"repo": str(repo.path)}
            repo.write({name: name})
            repo.client.call("git_add", {**where, "paths": [name]})
            if not repo.client.call("git_commit", {**where, "message": name}).get("isError"):
                made.append(name)
            if other.done() and made:
                break
    subjects = repo.git("log", "--format=%s").splitlines()
    assert sorted(subjects) == sorted(["Begin", *made, *other.result()])
    assert repo.state()["leftovers"] == []
    repo.git("fsck", "--strict")


def test_a_read_grant_changes_nothing(home, busy):
    home.configure({"plugins": {"git": {"read": [busy.path]}}})
    busy.client = home.serve()
    for name, arguments in CHANGES.items():
        assert f"grant git --write {busy.path}" in busy.refusal(name, **arguments)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("update-index --split-index", "split or sparse index"),
        ("sparse-checkout set src", "sparse checkout"),
        ("config core.sharedRepository group", "core.sharedRepository"),
        ("config extensions.future true", "extensions.future"),
        ("config includeIf.onbranch:main.path other", "condition that is not supported"),
    ],
)
def test_repositories_that_cannot_be_written_faithfully(busy, command, cause):
    busy.git(*command.split())
    for name in ["add", "unstage", "commit", "switch"]:
        assert cause in busy.refusal(name, **CHANGES[name])


@pytest.mark.parametrize("operation", ["merge", "rebase", "cherry-pick"])
def test_an_operation_in_progress_is_left_to_git(busy, operation):
    busy.commit("Other", {"poem": "other"})
    conflict(busy, operation, "topic")
    for name in ["add", "unstage", "commit", "switch"]:
        assert f"a {operation} is in progress" in busy.refusal(name, **CHANGES[name])


def test_filters_symlinks_and_signing_are_refused_by_name(repo):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1\n"
    shared = {".gitattributes": "*.psd filter=lfs\n*.key filter=crypt\n", "old.psd": pointer}
    branches(repo, shared, {"new.psd": pointer})
    assert 'filter "lfs"' in repo.refusal("switch", branch="topic")
    for name in ["old.psd", "other.psd", "a.key"]:
        repo.write({name: "contents"})
        assert "filter" in repo.refusal("add", paths=[name])
    repo.git("switch", "-c", "linked")
    (repo.path / "link").symlink_to("old.psd")
    repo.add("link")
    repo.configure({"commit.gpgSign": "true"})
    assert "commit.gpgSign" in repo.refusal("commit", message="Link")
    repo.configure({"commit.gpgSign": "false"})
    repo.save("Link")
    assert "link: it is a symlink" in repo.refusal("switch", branch="main")


def test_mistakes_in_a_change_name_their_cause(repo):
    assert "no commits yet" in repo.refusal("create_branch", branch="new")
    assert "nothing is staged" in repo.refusal("commit", message="Begin")
    repo.commit("Begin", {".gitignore": "secret\n", "secret": ""})
    repo.git("branch", "a/b")
    repo.git("pack-refs", "--all")
    repo.write({"fine": ""})
    for path, cause in {
        "secret": "ignored",
        "nope": "no file",
        ".git/config": "nothing to",
        "../x": "`..`",
        "": "must name",
    }.items():
        assert cause in repo.refusal("add", paths=["fine", path])
    assert "neither staged nor committed" in repo.refusal("unstage", paths=["fine"])
    assert "must have text" in repo.refusal("commit", message=" \n")
    assert "nothing is staged" in repo.refusal("commit", message="Again")
    for name in ["", "a b", "../../HEAD", "x.lock", "-x", "HEAD", "@", "x/", "x\ny", "x@{1}"]:
        assert "not a valid branch name" in repo.refusal("create_branch", branch=name)
    for name, cause in {"main": "already exists", "a": "beside", "a/b/c": "beside"}.items():
        assert cause in repo.refusal("create_branch", branch=name)
    assert "no local branch" in repo.refusal("switch", branch="nope")
    (repo.path / os.fsdecode(b"caf\xe9")).touch()
    assert "not UTF-8" in repo.refusal("add", paths=["."])
    index = (repo.path / ".git/index").read_bytes()
    repo.write({".git/index": index[:-1] + bytes([index[-1] ^ 1])})
    assert "damaged" in repo.error("add", paths=["fine"])
    repo.write({".git/index": index, ".git/refs/heads/main": ""})
    assert "damaged" in repo.error("commit", message="Lose the history")
