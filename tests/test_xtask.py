"""`cargo xtask serve`, as a client's config would start it, and what keeps builds short."""

from harness import ROOT, StdioClient, run, wait_for


def serve(home, **env):
    # HOME stays as it is, since it is cargo that starts.
    env = {"TOOLCRIB_HOME": home.root, **env}
    client = home.enter_context(StdioClient("cargo", "xtask", "serve", cwd=ROOT, env=env))
    client.handshake()
    return client


def test_it_serves_every_bundled_plugin(home):
    client = serve(home)
    bundled = {folder.name for folder in (ROOT / "plugins").iterdir()}
    wait_for(lambda: {name.split("_")[0] for name in client.tools()} == bundled, "every plugin")
    assert "42" in client.ok("calc_evaluate", expression="6 * 7")
    assert client.close() == 0


def test_it_starts_without_the_c_compiler(home, tmp_path):
    (tmp_path / "ziglang.py").write_text("raise SystemExit('no compiler here')")
    client = serve(home, PYTHONPATH=tmp_path)
    client.process.wait_for_stderr("cannot build postgres, sqlite")
    client.wait_for_tool("calc_evaluate")


def test_the_benchmark_changes_no_feature_of_the_hosts_dependencies():
    def crates(*packages):
        shape = ["--offline", "--prefix=none", "--format={p} {f}"]
        listed = run("cargo", "tree", *packages, *shape, cwd=ROOT).stdout
        return {line.removesuffix(" (*)") for line in listed.splitlines()}

    # One more feature would have CI build most of them twice.
    assert crates("-ptoolcrib") <= crates("-ptoolcrib", "-ptoolcrib-bench")
