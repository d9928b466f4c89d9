"""The git plugin leaves a repository as the git command leaves a copy of it, or refuses."""

import os
import shlex
import shutil

import pytest
from test_git_command import POEM, Repository, build
from test_git_search import check_status
from test_git_working_files import EDITED, crlf

LONG_AGO = (1_600_000_000, 1_600_000_000)


class Writable(Repository):
    def call(self, name, **arguments):
        return self.client.ok(f"git_{name}", repo=str(self.path), **arguments)

    def configure(self, settings):
        for name, value in settings.items():
            self.git("config", name, value)

    def files(self):
        """Each working file and folder, with its mode and contents."""
        found = {}
        for path in self.path.rglob("*"):
            name = path.relative_to(self.path)
            if ".git" not in name.parts:
                content = (
                    path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
                )
                found[str(name)] = (path.lstat().st_mode, content)
        return found

    def state(self):
        return {
            "files": self.files(),
            "index": self.git("ls-files", "--stage", "-v"),
            "status": self.git("--no-optional-locks", "status", "--short", "--branch", "--ignored"),
            "refs": self.git("for-each-ref", "--format=%(refname) %(tree) %(contents)"),
            "reflogs": sorted(self.git("log", "-g", "--all", "--format=%gD %gs %T").splitlines()),
            "leftovers": [it for pattern in ["*.lock", "tmp_*"] for it in self.path.rglob(pattern)],
        }

    def like(self, command, name, **arguments):
        """Calls the tool here and runs the command in a copy, and compares the two."""
        twin = Writable(self.path.with_name("twin"), None)
        shutil.rmtree(twin.path, ignore_errors=True)
        shutil.copytree(self.path, twin.path, symlinks=True)
        twin.git("status")
        result = self.call(name, **arguments)
        twin.git(*command)
        assert self.state() == twin.state()
        self.git("fsck", "--strict", "--full")
        return result

    def add(self, *paths):
        return self.like(["add", "--", *paths], "add", paths=paths)

    def save(self, message):
        return self.like(["commit", "--no-verify", "-m", message], "commit", message=message)

    def switch(self, branch):
        return self.like(["switch", branch], "switch", branch=branch)

    def refusal(self, name, **arguments):
        before = self.state()
        error = self.error(name, **arguments)
        assert self.state() == before
        return error


@pytest.fixture
def folder(home):
    home.drop("git")
    home.configure({"plugins": {"git": {"write": [home.user / "work"]}}})
    (home.user / "work/repo").mkdir(parents=True)
    return Writable(home.user / "work/repo", home.serve(env={"TZ": "America/St_Johns"}))


@pytest.fixture
def repo(folder):
    folder.git("init", "-b", "main")
    folder.configure({"user.name": "one", "user.email": "one@example.test"})
    return folder


def branches(repo, shared, topic):
    """Leaves main checked out, and a branch `topic` with one more commit."""
    repo.commit("Begin", shared)
    repo.git("switch", "-c", "topic")
    repo.commit("Topic", topic)
    repo.git("switch", "main")


@pytest.mark.parametrize("kind", ["loose", "packed", "index-v4", "sha256"])
def test_a_day_of_work(folder, kind):
    repo = build(folder, *(["--object-format=sha256"] if kind == "sha256" else []))
    repo.configure({"user.name": "one", "user.email": "one@example.test"})
    if kind == "packed":
        repo.git("gc")
    if kind == "index-v4":
        repo.git("update-index", "--index-version", "4")
    repo.like(["branch", "fix/it", "HEAD"], "create_branch", branch="fix/it")
    repo.switch("fix/it")
    names = ["a", "a.b", "a-b/c", "a0", "é\n", "d" * 200 + "/e", "src/new", "a.log", "later"]
    repo.write({"docs/ode": EDITED, "src/with space": None, **{name: name for name in names}})
    repo.write({".gitignore": "*.log\n", "image/inside": None})
    (repo.path / "image").rmdir()
    repo.write({"image": "now a file"})
    (repo.path / "link").symlink_to("docs/ode")
    repo.git("add", "--intent-to-add", "later")
    assert repo.add("src", "docs/ode").startswith('M docs/ode\nA src/new\nD "src/with space"\n')
    repo.save("\n  Edit the ode \n\n\n# Not a comment\t\r\nnaïve\n\n")
    repo.add(".")
    check_status(repo)
    repo.like(["reset", "--", "a", "image", "link"], "unstage", paths=["a", "image", "link"])
    repo.add("image/inside", "a")
    repo.save("More")
    repo.write({"image": None, "a": None})
    repo.write({"a/b": "now a folder"})
    repo.add("a/b")
    repo.save("Change kinds")
    repo.switch("main")
    repo.switch("fix/it")
    assert (repo.path / ".git/index").read_bytes()[7] == (4 if kind == "index-v4" else 2)


def test_a_first_commit_has_the_id_that_git_gives_it(repo):
    repo.write({"poem": POEM, "empty": "", "src/a": "a"})
    repo.add(".")
    repo.like(["reset", "--", "src"], "unstage", paths=["src"])
    result = repo.save("Begin")
    seconds, zone = repo.git("log", "--format=%ad", "--date=raw").split()
    assert zone in ["-0330", "-0230"]
    who = f"one <one@example.test> {seconds} {zone}"
    text = f"tree {repo.git('write-tree')}author {who}\ncommitter {who}\n\nBegin\n"
    assert repo.git("hash-object", "-t", "commit", "--stdin", input=text.encode()).strip() in result
    repo.git("switch", "--detach")
    repo.write({"poem": EDITED})
    repo.add("poem")
    assert "detached" in repo.call("commit", message="Aside")
    assert repo.git("log", "--format=%s", "HEAD", "^main") == "Aside\n"
    assert repo.git("rev-parse", "HEAD").strip() in repo.call("switch", branch="main")
    assert repo.git("log", "-1", "--format=%s", "@{-1}") == "Aside\n"


@pytest.mark.parametrize("autocrlf", ["true", "input", "false"])
def test_line_endings_and_encodings_go_both_ways_as_in_git(repo, autocrlf):
    rules = ["", "text", "-text", "text=auto", "eol=crlf", "text eol=lf", "ident"]
    attributes = "".join(f"{number}.* {rule}\n" for number, rule in enumerate(rules))
    repo.commit("Begin", {"poem": POEM})
    repo.configure({"core.autocrlf": autocrlf, "core.eol": "crlf"})
    repo.git("switch", "-c", "topic")
    text = "$Id: old $\nb\n"
    repo.write({f"in/{n}.{len(it)}": it for n in range(len(rules)) for it in [text, crlf(text)]})
    repo.write({"in/.gitattributes": attributes + "wide text working-tree-encoding=UTF-16LE"})
    repo.write({"in/wide": "naïve\r\n".encode("utf-16-le")})
    repo.add(".")
    repo.save("Add them")
    repo.switch("main")
    repo.switch("topic")


def test_line_endings_that_cannot_be_known_are_refused(repo):
    branches(repo, {"poem": POEM}, {"poem": EDITED})
    repo.write({"new": crlf(POEM), "poem": None})
    repo.git("-c", "core.autocrlf=true", "checkout", "poem")
    assert "core.autocrlf" in repo.refusal("add", paths=["new"])
    assert "core.autocrlf" in repo.refusal("switch", branch="topic")
    repo.configure({"core.autocrlf": "input", "core.safecrlf": "true"})
    assert "core.safecrlf" in repo.refusal("add", paths=["new"])


def test_the_executable_bit_is_kept_set_or_named(repo):
    repo.write({"run": "1", "plain": "1"})
    for name in ["run", "plain"]:
        (repo.path / name).chmod(0o755)
    assert "executable bit cannot be seen" in repo.call("add", paths=["run"])
    repo.like(["add", "."], "add", paths=["."], executable=True)
    repo.save("Begin")
    repo.git("switch", "-c", "topic")
    repo.write({"run": "2"})
    (repo.path / "plain").chmod(0o644)
    repo.add("run")
    repo.like(["add", "plain"], "add", paths=["plain"], executable=False)
    repo.save("Edit")
    assert "plain: it must become executable" in repo.refusal("switch", branch="main")
    repo.git("switch", "main")
    repo.switch("topic")


def test_a_switch_carries_work_that_is_not_in_its_way(repo):
    shared = {
        name: name for name in ["edited", "staged", "same", "changed", "old/deep/a", "keep/a"]
    }
    topic = {
        "same": "2",
        "changed": "2",
        "old/deep/a": None,
        "keep/a": None,
        "new/a": "",
        "hole": "",
    }
    branches(repo, shared, topic)
    repo.write({"staged": "mine", "same": "2", "added": ""})
    repo.git("add", ".")
    repo.write({"edited": "mine", "same": "3", "keep/mine": "", "new/mine": ""})
    (repo.path / "hole/empty").mkdir(parents=True)
    repo.switch("topic")
    assert "Already on" in repo.call("switch", branch="refs/heads/topic")


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"changed": "mine"}, None),
        ({"changed": "mine"}, "add changed"),
        ({"changed": "mine"}, "update-index --assume-unchanged changed"),
        ({"changed": "mine"}, "update-index --skip-worktree changed"),
        ({"changed": None}, None),
        ({"removed": "mine"}, None),
        ({"new": "mine"}, None),
        ({"new": "mine"}, "add --intent-to-add new"),
        ({"new": "mine", ".git/info/exclude": "new"}, None),
        ({"new/deep/mine": "", ".git/info/exclude": "mine"}, None),
        ({"folder": "mine"}, None),
        ({"folder": "mine"}, "add folder"),
    ],
)
def test_a_switch_never_overwrites_work(repo, files, command):
    topic = {"changed": "2", "removed": None, "new": "2", "folder/a": "2", "a": "2"}
    branches(repo, {"changed": "1", "removed": "1", "a": "1"}, topic)
    repo.write(files)
    if command:
        repo.git(*command.split())
    assert repo.refusal("switch", branch="topic").split(":\n")[1].strip() == next(iter(files))


def test_a_switch_writes_nothing_through_a_symlink_or_into_dot_git(repo):
    branches(repo, {"a": "1"}, {"folder/a": "2"})
    (repo.path / "other").mkdir()
    (repo.path / "folder").symlink_to("other")
    assert "\nfolder" in repo.refusal("switch", branch="topic")
    blob = repo.git("rev-parse", "HEAD:a").strip()
    inner = repo.git("mktree", input=f"100644 blob {blob}\tORIG_HEAD\n".encode()).strip()
    for number, name in enumerate([".git", ".GIT", ".."]):
        tree = repo.git("mktree", input=f"040000 tree {inner}\t{name}\n".encode()).strip()
        repo.git("branch", f"bad{number}", repo.git("commit-tree", tree, "-m", "Bad").strip())
        assert "does not allow the path" in repo.refusal("switch", branch=f"bad{number}")


def test_a_switch_that_meets_a_protected_file_is_undone(repo):
    repo.write({"gone/run": ""})
    (repo.path / "gone/run").chmod(0o755)
    topic = {"gone/run": None, "sub/.mcp.json": "{}"}
    topic |= dict.fromkeys(["a", "z", "b/new", "y/new"], "2")
    branches(repo, {"a": "1", "z": "1", "sub/a": ""}, topic)
    error = repo.refusal("switch", branch="topic")
    assert ".mcp.json" in error and "undone" in error


@pytest.mark.parametrize("disk", ["100KiB", "300KiB"], ids=["writing", "moving"])
def test_a_switch_that_meets_the_disk_limit_is_undone(home, repo, disk):
    branches(repo, {"old/a": "1"}, {"old/a": None, **{f"d{n}/a": "2" for n in range(50)}})
    home.configure({"plugins": {"git": {"write": [repo.path], "limits": {"disk": disk}}}})
    repo.client = home.serve()
    assert "disk limit" in repo.refusal("switch", branch="topic")


def test_a_switch_of_too_many_files_is_refused(repo):
    repo.commit("Begin", {"a": ""})
    blob = repo.git("rev-parse", "HEAD:a").strip()
    listing = "".join(f"100644 blob {blob}\t{number}\n" for number in range(10_000))
    tree = repo.git("mktree", input=listing.encode()).strip()
    repo.git("branch", "topic", repo.git("commit-tree", tree, "-m", "Many").strip())
    assert "over 10000 files" in repo.refusal("switch", branch="topic")


def test_unstaging_keeps_contents_that_exist_nowhere_else(repo):
    repo.commit("Begin", {"poem": POEM, "gone": "", "other": ""})
    repo.write({"poem": EDITED, "gone": None, "new": "new"})
    repo.git("add", ".")
    repo.write({"poem": "again", "new": None})
    assert repo.refusal("unstage", paths=["."]).endswith(":\nnew\npoem\n")
    repo.add(".")
    repo.like(["reset", "--", "."], "unstage", paths=["."])
    assert repo.call("unstage", paths=["other"]) == "Nothing to unstage.\n"


def test_an_edit_in_the_instant_that_the_index_was_written_stays_visible(repo):
    repo.configure({"core.trustctime": "false"})
    repo.write({"racy": "1", "other": ""})
    os.utime(repo.path / "racy", LONG_AGO)
    repo.git("add", "racy")
    repo.write({"racy": "2"})
    for name in ["racy", ".git/index"]:
        os.utime(repo.path / name, LONG_AGO)
    repo.call("add", paths=["other"])
    assert "AM racy" in check_status(repo)


def test_files_of_any_size_and_number(repo):
    repo.write({"large": bytes(34 << 20), **{f"d{n % 30}/f{n}": str(n) for n in range(1500)}})
    repo.git("commit", "--allow-empty", "-m", "Begin")
    repo.git("switch", "-c", "topic")
    assert "and 1451 more" in repo.call("add", paths=["."])
    assert repo.git("rev-parse", ":large") == repo.git("hash-object", "large")
    repo.git("rm", "-f", "large")
    repo.call("commit", message="Many")
    before = repo.files()
    repo.call("switch", branch="main")
    assert repo.files() == {}
    repo.call("switch", branch="topic")
    assert repo.files() == before and repo.git("status", "--short") == ""
    repo.git("fsck", "--strict")
    repo.write({"large": b"text\n" * 7_000_000 + b"a\r\nb", ".gitattributes": "large text"})
    assert "too large to convert" in repo.error("add", paths=["large"])


def test_submodules_and_linked_worktrees(repo):
    inner = Writable(repo.path / "inner", repo.client)
    repo.git("init", "inner")
    inner.commit("Begin", {"a": ""})
    assert "another repository" in repo.refusal("add", paths=["."])
    repo.commit("Begin", {"poem": POEM})
    repo.git("switch", "-c", "topic")
    inner.commit("More", {"b": ""})
    assert "another repository" in repo.refusal("add", paths=["inner/b"])
    repo.add(".")
    repo.save("Move it")
    repo.switch("main")
    repo.git("worktree", "add", "../linked", "topic")
    assert "another worktree" in repo.refusal("switch", branch="topic")
    linked = Writable(repo.path.with_name("linked"), repo.client)
    assert "another worktree" in linked.refusal("switch", branch="main")
    linked.call("create_branch", branch="side", start="main")
    linked.call("switch", branch="side")
    linked.write({"poem": EDITED})
    linked.call("add", paths=["poem"])
    linked.call("commit", message="Linked")
    assert linked.git("status", "--short") == "" and repo.git("show", "side:poem") == EDITED
    assert "Linked" in linked.git("reflog") and "Linked" not in repo.git("reflog")
    repo.git("fsck", "--strict")


def test_the_identity_comes_from_where_git_looks(home, repo):
    def author():
        repo.write({"poem": str(repo.clock)})
        repo.git("add", ".")
        result = repo.call("commit", message="Edit")
        return repo.git("log", "-1", "--format=%an <%ae>, %cn").strip(), "not signed" in result

    assert author() == ("one <one@example.test>, one", True)
    repo.git("config", "--remove-section", "user")
    assert "--read ~/.gitconfig" in repo.refusal("commit", message="Edit")
    config = '[User]\r\n name = " Zoë \\"Z\\" <O#> " Neil # me\r\n email = z@\\\nhome\n'
    config += '[includeIf "gitdir:/elsewhere/"]\npath = no\n[includeIf "gitdir:work/"] path = job\n'
    repo.at("..").write({"dotfiles/git": config, "job": "[user]email=z@job"})
    (home.user / ".gitconfig").symlink_to("dotfiles/git")
    grants = {"read": [home.user / ".gitconfig"], "write": [repo.path]}
    home.configure({"plugins": {"git": grants}})
    repo.client = home.serve()
    home.run(*shlex.split(repo.refusal("commit", message="Edit").split("hint: toolcrib ")[-1]))
    repo.client = home.serve()
    name = 'Zoë "Z" O#  Neil'
    assert author() == (f"{name} <z@job>, {name}", False)
    grants["read"].append(home.user / "job")
    home.configure({"plugins": {"git": {**grants, "env": {"GIT_AUTHOR_NAME": "Model"}}}})
    repo.client = home.serve()
    assert author() == (f"Model <z@job>, {name}", False)


def test_a_config_that_cannot_be_read_gives_no_identity(repo):
    repo.write({"poem": POEM})
    repo.git("add", ".")
    for line, cause in {
        "name\u00a0= Zoe".encode(): "line 3 is not valid",
        b"name = Zo\xeb": "not UTF-8",
    }.items():
        repo.write({".git/config": b"[user]\nemail = z@home\n" + line + b"\n"})
        assert cause in repo.error("commit", message="Begin")


def test_hooks_are_named_and_not_run(repo):
    repo.write({"poem": POEM, ".git/hooks/pre-commit": "#!/bin/sh\ntouch ran\nexit 1\n"})
    (repo.path / ".git/hooks/pre-commit").chmod(0o755)
    repo.add("poem")
    assert "Hooks were not run: pre-commit" in repo.save("Begin")
