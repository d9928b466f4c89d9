"""The git plugin gives what the git command gives."""

import json
import os
import random
import re
import shlex
import subprocess

import pytest

from harness import ROOT, tool

MORE = re.compile(r"\n\[There is more\. Call again with offset=(\d+)\.\]$")
POEM = "".join(f"line {number} of the poem\n" for number in range(60))


class Repository:
    def __init__(self, path, client):
        self.path, self.client, self.clock = path, client, 1_700_000_000

    def git(self, *args, input=None, author="one"):
        self.clock += 3600
        env = {
            **{name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        for role in ["AUTHOR", "COMMITTER"]:
            env[f"GIT_{role}_NAME"], env[f"GIT_{role}_EMAIL"] = author, f"{author}@example.test"
            env[f"GIT_{role}_DATE"] = f"{self.clock} +0530"
        settings = ["core.quotePath=false", "core.abbrev=7", "safe.directory=*", "gc.auto=0"]
        # It would run in the background, and hold a lock file.
        settings.append("maintenance.auto=false")
        command = [tool("git"), *(part for one in settings for part in ("-c", one)), *args]
        done = subprocess.run(command, cwd=self.path, env=env, input=input, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode(errors="replace")

    def write(self, files):
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, message, files, **options):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-m", message, **options)

    def at(self, name):
        return Repository(self.path.parent / name, self.client)

    def text(self, name, **arguments):
        """Every page of the plugin's answer."""
        pages, offset = [], 0
        while True:
            page = self.client.ok(f"git_{name}", repo=str(self.path), offset=offset, **arguments)
            pages.append(MORE.sub("", page))
            if not (more := MORE.search(page)):
                return re.sub(r"^No differences\..*", "", "".join(pages))
            offset = int(more[1])

    def log(self, **arguments):
        commits, offset = [], 0
        while offset is not None:
            page = self.client.ok("git_log", repo=str(self.path), offset=offset, **arguments)
            page = json.loads(page)
            commits, offset = commits + page["commits"], page.get("next_offset")
        return [(one["id"], one["author"], one["date"], one["subject"]) for one in commits]

    def git_log(self, *args):
        lines = self.git("log", "--format=%H%x00%aN <%aE>%x00%aI%x00%s", *args)
        # Newer versions of git write UTC as Z.
        return [tuple(line.replace("Z\0", "+00:00\0").split("\0")) for line in lines.splitlines()]

    def check_show(self, revision):
        options = ["--date=iso-strict", "--diff-merges=first-parent"]
        expected = self.git("show", *options, revision)
        assert self.text("show", revision=revision).rstrip("\n") == expected.rstrip("\n")

    def error(self, name, **arguments):
        return self.client.error(f"git_{name}", repo=str(self.path), **arguments)


@pytest.fixture
def empty(home):
    home.drop("git")
    home.configure({"plugins": {"git": {"read": [home.user]}}})
    (home.user / "repo").mkdir()
    return Repository(home.user / "repo", home.serve(env={"TZ": "UTC"}))


def build(repository, *options):
    """A history with merges, renames, and the files that patches stumble on."""
    repository.git("init", "-b", "main", *options)
    odd = {"src/with space": "a\n", 'src/naïve "名"': "b\n", "blank": "", "image": b"\0\1"}
    repository.commit("Begin\n\nWith a body.", {"poem": POEM, "dos": "a\r\nb\r\n", **odd})
    repository.git("tag", "-a", "v1", "-m", "First")
    repository.commit("Fix the poem", {"poem": POEM.replace("line 5", "verse 5")}, author="two")
    repository.git("switch", "-c", "topic")
    repository.commit("Move it", {"poem": None, "src/poem": POEM.replace("line 5", "verse 5")})
    repository.commit("Move and edit", {"src/poem": None, "docs/ode": POEM + "no newline"})
    repository.git("switch", "main")
    (repository.path / "dos").chmod(0o755)
    repository.commit("FIX modes", {"image": b"\0\2", "src/with space": "c\n"}, author="two")
    repository.git("merge", "topic", "-m", "Merge topic")
    repository.write({"blank": None, "image": None})
    (repository.path / "blank").symlink_to("dos")
    repository.commit("Change kinds", {"image/inside": "x\n", "dos": "a\r\nc\r\n"})
    repository.commit("Map a name", {".mailmap": "second <two@example.test>\n"})
    return repository


@pytest.fixture
def sample(empty):
    return build(empty)


def test_this_repository_packed(empty):
    empty.git("clone", "--no-local", str(ROOT), ".")
    empty.git("gc", "--aggressive", "--prune=now")
    assert "count: 0" in empty.git("count-objects", "-v")
    commits = empty.git_log()
    assert empty.log(limit=7) == commits
    for path in ["host/src/catalog", "Cargo.toml", "docs"]:
        assert empty.log(path=path) == empty.git_log("--", path)
    assert empty.log(message="add") == empty.git_log("-i", "--grep=add")
    assert empty.text("show", revision="HEAD:Cargo.lock") == empty.git("show", "HEAD:Cargo.lock")
    # Two right patches may cut their hunks differently, so each is judged by what it builds.
    for commit, *_ in commits[:-1][:: max(1, len(commits) // 25)]:
        patch = empty.text("diff", **{"from": f"{commit}^", "to": commit})
        empty.git("read-tree", f"{commit}^")
        empty.git("apply", "--cached", "--allow-empty", input=patch.encode())
        assert empty.git("write-tree") == empty.git("rev-parse", f"{commit}^{{tree}}")


@pytest.mark.parametrize("storage", ["loose", "packed", "ref-deltas", "sha256"])
def test_every_commit_is_shown_as_git_shows_it(empty, storage):
    build(empty, *(["--object-format=sha256"] if storage == "sha256" else []))
    if storage != "loose":
        empty.git("-c", f"repack.useDeltaBaseOffset={storage != 'ref-deltas'}", "gc")
    assert empty.log() == empty.git_log()
    for commit, *_ in empty.git_log():
        empty.check_show(commit[:8])


def test_log_filters_and_ranges(sample):
    moment = sample.git_log("-1", "topic")[0][2]
    for arguments, flags in [
        ({"author": "SECOND"}, ["-i", "--author=second"]),
        ({"message": "fix"}, ["-i", "--grep=fix"]),
        ({"message": "a body"}, ["--grep=a body"]),
        ({"since": moment}, [f"--since={moment}"]),
        ({"until": moment}, [f"--until={moment}"]),
        ({"since": "2023-11-15", "until": "2023-11-15"}, ["--until=2023-11-15T23:59:59Z"]),
        ({"since": "50 years ago"}, []),
        ({"path": "./src/"}, ["--", "src"]),
        ({"path": f"{sample.path}/poem"}, ["--", "poem"]),
        ({"path": "docs/ode", "revision": "v1.."}, ["v1..", "--", "docs/ode"]),
        ({"revision": "topic..main"}, ["topic..main"]),
        ({"revision": "topic...HEAD~3"}, ["topic...HEAD~3"]),
        ({"revision": "main~2^2^"}, ["main~2^2^"]),
    ]:
        assert sample.log(**arguments) == sample.git_log(*flags) != [], arguments


def test_diffs_between_commits(sample):
    for arguments, flags in [
        ({"from": "v1", "to": "main"}, ["v1", "main"]),
        ({"from": "HEAD~3...topic"}, ["HEAD~3...topic"]),
        ({"from": "v1..topic~2", "context": 0}, ["-U0", "v1..topic~2"]),
        ({"from": "v1", "to": "HEAD", "path": "src"}, ["v1", "HEAD", "--", "src"]),
        ({"from": "v1", "to": "HEAD", "stat": True}, ["--numstat", "v1", "HEAD"]),
    ]:
        assert sample.text("diff", **arguments) == sample.git("diff", *flags) != "", arguments


@pytest.mark.parametrize("version", ["2", "4"])
def test_uncommitted_changes(sample, version):
    sample.git("update-index", "--index-version", version)
    assert sample.text("diff") == ""
    sample.write({"docs/ode": POEM, "new": "staged\n", "planned": "later\n"})
    sample.git("add", "docs", "new")
    sample.git("add", "--intent-to-add", "planned")
    sample.write({"new": "edited\n", "dos": None, "untracked": "x\n", "src/with space": "c\n"})
    assert sample.text("diff") == sample.git("diff")
    assert sample.text("diff", staged=True) == sample.git("diff", "--staged")
    assert sample.text("diff", **{"from": "v1"}) == sample.git("diff", "v1")


def test_a_touched_symlink_with_a_hidden_target_is_named_and_the_rest_is_compared(sample):
    targets = {"chained": sample.path / "blank", "inside": sample.path / "dos", "out": "/srv/none"}
    for name, target in targets.items():
        (sample.path / name).symlink_to(target)
    sample.commit("Add links", {})
    for name in targets:
        os.utime(sample.path / name, (1, 1), follow_symlinks=False)
    sample.write({"docs/ode": POEM, "inside": None})
    (sample.path / "inside").symlink_to(sample.path / "docs")
    result = sample.client.call("git_diff", {"repo": str(sample.path)})
    note = "* Not compared: the sandbox hides the target of the symlink {}\n".format
    assert not result.get("isError")
    assert result["content"][0]["text"] == note("chained") + note("out") + sample.git("diff")


def test_a_checkout_with_crlf_differs_only_where_it_was_edited(sample):
    sample.git("clone", "-c", "core.autocrlf=true", ".", "../windows")
    clone = sample.at("windows")
    ode = (clone.path / "docs/ode").read_bytes()
    clone.write({"docs/ode": ode.replace(b"line 9 ", b"verse 9 ")})
    assert b"\r\n" in ode
    assert clone.text("diff") == clone.git("diff")


def test_other_layouts_of_repository(sample):
    source = f"file://{sample.path}"
    sample.git("clone", "--bare", source, "../bare")
    sample.git("clone", "--depth=2", source, "../shallow")
    sample.git("clone", "--shared", ".", "../shared")
    sample.git("worktree", "add", "../linked", "topic")
    for name in ["bare", "shallow", "shared", "linked", "repo/src"]:
        assert sample.at(name).log() == sample.at(name).git_log(), name
    shared = sample.at("shared")
    listed = json.loads(shared.client.ok("git_refs", repo=str(shared.path)))
    assert listed["head"] == "refs/heads/main"
    assert [f"{one['id']} {one['name']}" for one in listed["refs"]] == shared.git(
        "show-ref"
    ).splitlines()
    assert shared.log(revision="origin/topic") == shared.git_log("origin/topic")


def test_text_in_other_encodings(empty):
    empty.git("init")
    empty.write({"wide": "héllo\n".encode("utf-16"), "marked": "\ufeffhéllo\n", "old": b"h\xe9\n"})
    empty.git("add", "-A")
    empty.git("-c", "i18n.commitEncoding=ISO-8859-1", "commit", "-F-", input=b"Caf\xe9")
    assert empty.log()[0][3] == "Café"
    assert (
        empty.text("show", revision="HEAD:wide")
        == empty.text("show", revision="HEAD:marked")
        == "héllo\n"
    )
    assert "not UTF-8" in empty.text("show", revision="HEAD:old")
    assert empty.text("show", revision="HEAD:") == "marked\nold\nwide\n"


def test_mistakes_name_their_cause(make_home, sample):
    assert "no branch, tag or commit" in sample.error("log", revision="../config")
    assert "no such parent" in sample.error("show", revision="v1~")
    assert "staged file" in sample.error("show", revision=":docs/ode")
    assert "not a clear date" in sample.error("log", since="01/02/2024")
    assert "no wildcard" in sample.error("log", path="*.rs")
    assert "not in a git repository" in sample.at("").error("log")
    home = make_home()
    home.drop("git")
    refusal = home.serve().error("git_log", repo=str(sample.path))
    home.run(*shlex.split(refusal.split("hint: toolcrib ")[-1]))
    assert "Map a name" in home.serve().ok("git_log")
    sample.git("gc")
    [pack] = (sample.path / ".git/objects/pack").glob("*.pack")
    pack.chmod(0o644)
    pack.write_bytes(pack.read_bytes()[:100])
    assert "cannot read object" in sample.error("log")


def imported(changes):
    """A fast-import stream with one commit for each path and content."""
    stream = bytearray()
    for number, (path, content) in enumerate(changes):
        message = f"Change {number}"
        stream += (
            f"commit refs/heads/main\ncommitter one <one@example.test> {10**9 + number} +0100\n"
            f"data {len(message)}\n{message}\nM 644 inline {path}\ndata {len(content)}\n"
        ).encode()
        stream += content + b"\n"
    return bytes(stream)


def test_ten_thousand_commits_under_the_default_limits(empty):
    empty.git("init", "-b", "main")
    changes = [(f"d{n % 20}/e{n % 7}/f{n % 53}", f"{POEM}{n}\n".encode()) for n in range(10_000)]
    empty.git("fast-import", input=imported(changes))
    empty.git("repack", "-adf")
    assert empty.log(limit=10_000) == empty.git_log()
    assert empty.log(path="d3/e3", limit=100) == empty.git_log("--", "d3/e3")
    assert empty.log(message="Change 17", limit=200) == empty.git_log("--grep=Change 17")
    empty.check_show("HEAD~9000")


def test_a_pack_larger_than_the_memory_limit_and_more_packs_than_open_files(home, empty):
    empty.git("init", "-b", "main")
    noise = random.Random(6)
    changes = [(f"noise{n}", b"\0" + noise.randbytes(1 << 20)) for n in range(48)]
    empty.git("-c", "pack.compression=0", "fast-import", input=imported(changes))
    empty.git("repack", "-ad", "--window=0")
    for commit, *_ in empty.git_log():
        empty.git("pack-objects", ".git/objects/pack/pack", input=commit.encode())
    limits = {"memory": "40MiB", "open_files": 40}
    home.configure({"plugins": {"git": {"read": [home.user], "limits": limits}}})
    empty.client = home.serve()
    assert empty.log(limit=100) == empty.git_log()
    assert (
        empty.text("show", revision="HEAD:noise7") == f"A binary file of {(1 << 20) + 1} bytes.\n"
    )
    empty.check_show("HEAD~40")
