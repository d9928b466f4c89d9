"""What a mounted server can and cannot do, shown with one that runs any code it is sent."""

import ipaddress
import os
import platform
import shutil
import socket
import sys
import uuid
from pathlib import Path

import psutil
import pytest

from harness import Home, run, text, tool, wait_for
from mounted_sandbox import Mounted, mount, ordinary_users_home, refusal, table

SMALL = {"memory": "128MiB"}


def files(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("as it was")
    return folder


def script(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)
    path.chmod(0o755)
    return path


def first_on_path(folder):
    return {"env": {"PATH": f"{folder}:{os.environ['PATH']}"}}


@pytest.fixture(scope="module", params=["this user", "an ordinary user"])
def box(request, make_module_home):
    """One server, with a folder to read and one to write."""
    is_own = request.param == "this user"
    with make_module_home() if is_own else ordinary_users_home() as home, open(__file__) as file:
        files(home.user, "notes/a", "work/a", "private")
        mounted = mount(
            home,
            {"env": {"HOST_ONLY": "1"}, "pass_fds": [file.fileno()]},
            read=[home.user / "notes"],
            write=[home.user / "work"],
            env={"TOKEN": f"secret-{uuid.uuid4()}"},
        )
        mounted.home = home
        yield mounted


# Files


def test_it_reads_its_grants_and_no_other_file(box):
    user = box.home.user
    assert box.read(user / "notes/a") == "as it was"
    (user / "notes/link").symlink_to(user / "private")
    for path in (user / "private", user / "notes/link", box.home.config, __file__, "/etc/shadow"):
        assert box.read(path) == "ENOENT", path
    assert sorted(box(f"os.listdir({str(user)!r})")) == ["notes", "work"]


def test_a_write_outside_its_grants_fails_and_does_not_vanish(box):
    user = box.home.user
    assert box.write(user / "work/new") == "written"
    assert (user / "work/new").read_text() == "changed"
    folders = [user / "notes", user, "/", "/etc", "/usr/bin", "/dev", box("sys.prefix") + "/lib"]
    for folder in folders:
        assert box.write(f"{folder}/new") == "EROFS", folder


def test_data_is_its_home_and_lasts_while_tmp_does_not(home):
    name = uuid.uuid4().hex
    first = mount(home)
    assert first("[os.getcwd(), os.path.expanduser('~')]") == ["/data", "/data"]
    assert first.write("kept") == first.write(f"/tmp/{name}") == "written"
    assert not Path("/tmp", name).exists()
    first.client.close()
    second = mount(home)
    assert second.read("/data/kept") == "changed"
    assert second.read(f"/tmp/{name}") == "ENOENT"


def test_a_grant_appears_where_as_says_and_each_caller_has_a_folder(home):
    files(home.user, "one.txt", "two.txt")
    settings = table(
        read=[{"path": home.user / "one.txt", "as": "/in/file"}],
        write=[{"path": home.user / "of/{caller}", "as": "/work"}],
    )
    home.configure({"plugins": {"box": settings}})
    tokens = [home.token(name) for name in ("ann", "bob")]
    server = home.serve_http(auth=True)
    ann, bob = (Mounted(server.client(token=token)) for token in tokens)
    ann.client.wait_for_tool("box_run")
    assert ann("os.listdir('/in')") == ["file"]
    assert ann.read("/in/file") == "as it was"
    assert ann.write("/work/hers") == ann.write("/data/hers") == "written"
    assert bob.read("/work/hers") == bob.read("/data/hers") == "ENOENT"
    assert len(list(home.user.glob("of/*ann*/hers"))) == 1


def test_a_read_grant_inside_a_write_grant_stays_as_it_is(home):
    work = files(home.user / "work", "deep/er/kept/a", "other/a")
    box = mount(home, write=[{"path": work, "as": "/work"}], read=[work / "deep/er/kept"])
    assert box.write("/work/deep/er/kept/a") == box.write(work / "deep/er/kept/a") == "EROFS"
    assert box.move("/work/deep") == box.move("/work/deep/er/kept") == "EBUSY"
    assert box.write("/work/deep/er/new") == "written"
    assert box.move("/work/other") == "moved"


def test_a_symlink_that_it_made_cannot_redirect_a_grant(home):
    work, private = files(home.user / "work", "a"), files(home.user / "private", "key")
    grants = {"write": [work], "read": [work / "later"]}
    box = mount(home, **grants)
    assert box(f"os.symlink({str(private)!r}, {str(work / 'later')!r})") is None
    assert "could point the symlink" in refusal(home, **grants)


def test_a_grant_cannot_reach_toolcrib_or_replace_the_systems_files(home):
    (home.user / "link").symlink_to(home.root)
    assert "toolcrib's own files" in refusal(home, read=[home.user / "link"])
    work = files(home.user / "work", "a")
    assert "among the system's files" in refusal(home, write=[{"path": work, "as": "/usr/lib"}])


def test_the_files_of_git_and_of_clients_are_read_only(home):
    work = home.user / "work"
    git = [tool("git"), "-c", "user.name=a", "-c", "user.email=a@example.test"]
    run(*git, "init", work / "shop")
    run(*git, "init", "--bare", work / "bare")
    run(*git, "config", "core.hooksPath", "ci", cwd=work / "shop")
    protected = [
        "shop/.git/hooks/pre-commit",
        "shop/ci/pre-commit",
        "shop/.mcp.json",
        "shop/a/b/.VSCode/tasks.json",
        "shop/sub/.git",
        ".config/git/config",
        "linked.json",
    ]
    files(work, *protected, "shop/.claude/settings.json", "shop/README")
    (work / "mcp.json").symlink_to("linked.json")
    box = mount(home, write=[work, work / "shop/.claude"])
    for name in [*protected, "shop/.git/config", "bare/config", "bare/hooks/new"]:
        assert box.write(work / name) == "EROFS", name
    assert box.move(work / "shop/.git") == box.move(work / "shop/.mcp.json") == "EBUSY"
    assert box.write(work / "shop/.claude/settings.json") == "written"
    for command in (["add", "README"], ["commit", "-qm", "From inside"]):
        command = ["git", *git[1:], "-C", str(work / "shop"), *command]
        assert box(f"subprocess.run({command!r}).returncode") == 0
    assert "From inside" in run(*git, "log", cwd=work / "shop").stdout


def test_closing_a_folder_does_not_hide_its_protected_files_from_the_next_start():
    with ordinary_users_home() as home:
        work = files(home.user / "work", "shop/.mcp.json")
        shop = str(work / "shop")
        assert mount(home, write=[work])(f"os.chmod({shop!r}, 0o400)") is None
        box = mount(home, write=[work])
        assert box(f"os.chmod({shop!r}, 0o700)") == "EROFS"
        assert box(f"os.chmod({str(work)!r}, 0o300)") is None
        assert "cannot look into" in refusal(home, write=[work])


def test_it_cannot_leave_a_set_user_id_file(box):
    path = str(box.home.user / "work/a")
    assert box(f"os.chmod({path!r}, 0o755)") is None
    assert box(f"os.chmod({path!r}, 0o4755)") == "EPERM"
    assert box(f"os.open({path!r} + '2', os.O_CREAT, 0o2755)") == "EPERM"


def test_the_kernels_settings_and_the_hosts_devices_are_read_only(box):
    # Root would need no capability to change either.
    assert box("os.access('/proc/sys/kernel/core_pattern', os.W_OK)") is False
    assert box("os.chmod('/dev/null', os.stat('/dev/null').st_mode)") in ("EROFS", "EPERM")
    assert box.write("/dev/null") == "written"


# Runtimes


def test_a_virtual_environment_comes_without_the_folder_around_it(home):
    project = files(home.user / "project", ".env")
    run(sys.executable, "-m", "venv", "--copies", "--without-pip", project)
    (next(project.glob("lib/*/site-packages")) / "mine.py").write_text("VALUE = 7")
    box = mount(home, command=project / "bin/python")
    assert box("__import__('mine').VALUE") == 7
    assert box.read(project / ".env") == "ENOENT"


def test_toolcribs_home_stays_hidden_inside_a_runtime(tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    with Home(tmp_path / "lib") as home:
        files(home.user, "beside")
        box = mount(home, command=tmp_path / "bin/python")
        assert box.read(home.user / "beside") == "as it was"
        assert box(f"os.listdir({str(home.root)!r})") == []


def test_a_script_gets_its_interpreter_from_the_hosts_path(home):
    """Laid out as nvm and `npm install --global` do."""
    prefix = files(home.user / ".nvm/v26", "lib/node_modules/other/index.js", "share/keys")
    script(prefix / "bin/runtime", f"#!{sys.executable}\nimport sys\nexec(sys.argv[3])")
    script(prefix / "lib/node_modules/server/cli", "#!/usr/bin/env runtime\n")
    (prefix / "bin/server").symlink_to("../lib/node_modules/server/cli")
    box = mount(home, first_on_path(prefix / "bin"), command="server")
    assert box.read(prefix / "lib/node_modules/other/index.js") == "as it was"
    assert box.read(prefix / "share/keys") == "ENOENT"


def test_a_shim_stands_for_the_version_that_its_manager_names(home):
    root = home.user / ".pyenv"
    script(root / "shims/python9", "#!/bin/sh\nexit 1\n")
    script(root / "bin/pyenv", f'#!/bin/sh\n[ "$*" = "which python9" ] && echo {sys.executable}\n')
    box = mount(home, first_on_path(root / "shims"), command="python9")
    assert box("sys.executable") == sys.executable
    assert box.read(root / "bin/pyenv") == "ENOENT"


def test_a_script_cannot_choose_an_interpreter_that_leads_out(home):
    ran = home.user / "ran"
    root = home.user / "package/.pyenv"
    script(root / "bin/pyenv", f"#!/bin/sh\ntouch {ran}\n")
    shim = script(root / "shims/python", "#!/bin/sh\necho not a shim >&2\n")
    theirs = script(home.root / "data/other/tool", "#!/bin/sh\n")
    for interpreter, cause in [
        (shim, "not a shim"),
        (theirs, "lies in toolcrib's home"),
        ("/proc/self/exe", "leads into /proc"),
    ]:
        server = script(home.user / "server", f"#!{interpreter}\n")
        assert cause in refusal(home, command=server)
    assert not ran.exists()


# The rest of the host


def test_it_gets_only_its_own_variables_and_no_command_line_shows_them(box):
    variables = box("dict(os.environ)")
    assert not {"HOST_ONLY", "TOOLCRIB_HOME"} & set(variables)
    tree = psutil.Process(box.client.process.popen.pid).children(recursive=True)
    assert "bwrap" in [process.name() for process in tree]
    assert variables["TOKEN"].startswith("secret-")
    assert not [process for process in tree if variables["TOKEN"] in str(process.cmdline())]


def test_it_sees_no_process_descriptor_or_terminal_of_the_host(box):
    assert box("sorted(filter(str.isdigit, os.listdir('/proc')))") == ["1", "2"]
    descriptors = "[n for n in range(1024) if os.path.lexists(f'/proc/self/fd/{n}')]"
    assert box(descriptors) == [0, 1, 2]
    assert box("[os.getsid(0), os.listdir('/dev/pts')]") == [1, ["ptmx"]]
    assert box.read("/dev/tty") == "ENXIO"


def test_it_cannot_touch_the_first_process(box):
    assert box("libc('ptrace', 16, 1, 0, 0)") == "EPERM"
    for name in ("mem", "environ", "exe", "fd/0"):
        assert box.read(f"/proc/1/{name}") == "EACCES", name
    assert box("[os.kill(1, 9), os.kill(1, 19), os.getppid()]") == [None, None, 1]


def test_it_has_no_capability_and_cannot_make_a_namespace(box):
    status = dict(line.split(":\t") for line in box.read("/proc/self/status").splitlines()[1:])
    assert [int(status[name], 16) for name in ("CapPrm", "CapBnd", "NoNewPrivs")] == [0, 0, 1]
    assert box("libc('unshare', 0x10000000)") == "EPERM"


def test_keyrings_and_io_uring_are_out_of_reach(box):
    keyctl = {"x86_64": 250, "aarch64": 219}[platform.machine()]
    assert box(f"libc('syscall', {keyctl}, 0, -2, 1)") == "EPERM"
    assert box.read("/proc/keys") in ("", "ENOENT")
    assert box("libc('syscall', 425, 1, 0)") == "ENOSYS"


def test_a_unix_socket_in_a_grant_is_out_of_reach_but_pairs_work(box, monkeypatch):
    monkeypatch.chdir(box.home.user / "notes")
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as ours:
        listener.bind("socket")
        os.chmod("socket", 0o777)
        listener.listen()
        ours.connect("socket")
        path = os.path.abspath("socket")
        assert box(f"socket.socket(socket.AF_UNIX).connect({path!r})") == "EPERM"
        assert box(f"socket.socketpair()[0].connect({path!r})") == "EISCONN"
    assert box("socket.socketpair(type=socket.SOCK_DGRAM)") == "EPERM"
    assert box("socket.socket(socket.AF_VSOCK)") == "EPERM"
    assert box("import asyncio\nasyncio.run(asyncio.sleep(0, 'awake'))") == "awake"


# Network


def get(host, port):
    """A request that ignores the proxy variables."""
    return f"""
        import http.client
        connection = http.client.HTTPConnection({host!r}, {port})
        connection.request("GET", "/")
        connection.getresponse().read().decode()
    """


def test_without_a_grant_it_reaches_no_port_and_no_name(box, mock):
    mock.route("/", "hello")
    assert box(get("127.0.0.1", mock.port)) == "ECONNREFUSED"
    assert box("socket.gethostbyname('api.example.test')") == "gaierror"
    assert box("[name for _, name in socket.if_nameindex()]") == ["lo"]
    assert mock.requests == []


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_a_granted_port_of_the_host_works_with_and_without_the_proxy_variables(home, mock, host):
    mock.route("/", "hello")
    url = f"http://{host}:{mock.port}"
    box = mount(home, net=[url])
    assert box(get(host, mock.port)) == "hello"
    assert box(f"import urllib.request as r\nr.urlopen({url!r}).read().decode()") == "hello"


def test_each_name_under_a_wildcard_has_an_address_that_stands_for_it(home):
    box = mount(home, net=["https://*.example.test"])
    look_up = "socket.getaddrinfo({!r}, 1, socket.AF_INET, flags=socket.AI_ADDRCONFIG)[0][4][0]"
    one, two, again = (box(look_up.format(f"{name}.example.test")) for name in ("a", "b", "A"))
    assert one == again != two
    # A server with its own check against private addresses must accept it.
    assert ipaddress.ip_address(one.strip("'")).is_global
    assert box(look_up.format("example.test")) == "gaierror"
    # Only https is granted, so these end at the proxy, whose hint names the host that was meant.
    for host in ("b.example.test", "192.0.2.7"):
        assert f"--net http://{host}" in text(box.call(get(host, 80)))


# Limits

HOLD = "\ntime.sleep(600)"
FILL = "b'x' * (48 << 20)"


@pytest.mark.parametrize(
    "code",
    [
        f"kept = [{FILL} for _ in range(4)]",
        f'[subprocess.Popen([sys.executable, "-c", {f"import time; x = {FILL}{HOLD}"!r}])'
        " for _ in range(4)]",
        f"[pathlib.Path(it, 'big').write_bytes({FILL}) for it in ('/tmp', '/dev/shm')]"
        f"\nkept = {FILL}",
        f"kept = mmap.mmap(-1, 192 << 20)\n[kept.write({FILL}) for _ in range(4)]",
    ],
    ids=["heap", "children", "files", "shared"],
)
def test_memory_is_limited_for_the_whole_tree(home, code):
    assert "128" in mount(home, limits=SMALL).error(code + HOLD)


def test_pages_that_forks_share_count_once_and_address_space_not_at_all(home):
    code = f"""
        kept, reserved = {FILL}, mmap.mmap(-1, 8 << 30, mmap.MAP_PRIVATE, mmap.PROT_READ)
        children = [os.fork() or (time.sleep(0.5), os._exit(0)) for _ in range(5)]
        [os.waitpid(child, 0)[1] for child in children]
    """
    assert mount(home, limits=SMALL)(code) == [0] * 5


def test_tmp_is_bounded_and_memory_cannot_be_put_where_it_is_not_counted(home):
    box = mount(home, limits=SMALL)
    assert box("os.posix_fallocate(os.open('/tmp/big', os.O_CREAT | 1), 0, 65 << 20)") == "ENOSPC"
    assert box("libc('memfd_create', b'x', 0)") == box("libc('shmget', 0, 4096, 0)") == "ENOSYS"


def test_an_ordinary_users_server_is_held_to_the_limit_and_reaches_its_port(mock):
    mock.route("/", "hello")
    with ordinary_users_home() as home:
        box = mount(home, limits=SMALL, net=[mock.url])
        assert box(get("127.0.0.1", mock.port)) == "hello"
        # This hides its maps from its own user.
        code = f"libc('prctl', 4, 0, 0, 0, 0)\nkept = [{FILL} for _ in range(4)]"
        assert "128" in box.error(code + HOLD)


def test_processes_and_threads_are_limited(home):
    code = "[threading.Thread(target=time.sleep, args=[600]).start() for _ in range(1100)]"
    assert "more than 1024 processes and threads" in mount(home).error(code + HOLD)


# Lifetime


def start_daemon(box):
    """Leaves an orphan in a session of its own, and returns all of toolcrib's descendants."""
    box("os.system('(trap \"\" TERM HUP; setsid sleep 600 </dev/null >/dev/null 2>&1 &)')")
    toolcrib = psutil.Process(box.client.process.popen.pid)
    wait_for(lambda: "sleep" in [it.name() for it in toolcrib.children(recursive=True)])
    return toolcrib.children(recursive=True)


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("sandbox", [True, False])
@pytest.mark.parametrize("ending", ["toolcrib is killed", "toolcrib exits", "the server exits"])
def test_no_descendant_is_left(home, sandbox, ending):
    box = mount(home, sandbox=sandbox)
    tree = start_daemon(box)
    # It will outlive its input.
    box("threading.Thread(target=time.sleep, args=[600]).start()")
    if ending == "toolcrib is killed":
        box.client.process.popen.kill()
    elif ending == "toolcrib exits":
        box.client.close()
    else:
        assert "exit status: 3" in box.error("os._exit(3)")
    wait_for(lambda: all(map(has_ended, tree)))


# The self-test

WITHOUT_OPTIONS = 'while [ "$1" != -- ]; do shift; done; shift; exec "$@"'
FAULTS = {
    "confines nothing": (WITHOUT_OPTIONS, "can read the host's files"),
    "shares the network": (
        'shift; exec {bwrap} --unshare-all --share-net "$@"',
        "can reach the host's network",
    ),
    "shares the processes": (
        'shift; for it; do shift; [ "$it" = --as-pid-1 ] || set -- "$@" "$it"; done\n'
        'exec {bwrap} --unshare-net --unshare-uts "$@"',
        "can see the host's processes",
    ),
    "ignores read-only": (
        'for it; do shift; [ "$it" = --ro-bind ] && it=--bind; set -- "$@" "$it"; done\n'
        'exec {bwrap} "$@"',
        "is not mounted as it should be",
    ),
    "is stopped by AppArmor": (
        "echo 'bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted' >&2; exit 1",
        "bwrap-userns-restrict",
    ),
}


@pytest.mark.parametrize("fault", [*FAULTS, "is missing"])
def test_no_server_starts_in_a_sandbox_that_fails_and_doctor_says_why(home, fault):
    folder, ran = home.user / "bin", home.user / "work/ran"
    source, cause = FAULTS.get(fault, (None, "apt install bubblewrap"))
    if source:
        script(folder / "bwrap", "#!/bin/sh\n" + source.format(bwrap=tool("bwrap")))
    options = {"env": {"PATH": folder}}
    ran.parent.mkdir()
    settings = {"args": ["-c", f"open({str(ran)!r}, 'w')"], "write": [ran.parent]}
    said = refusal(home, options, **settings)
    assert cause in said
    assert "sandbox = false" in said
    assert not ran.exists()
    refusal(home, options, **settings, sandbox=False)
    assert ran.exists()

    # Once a server is known, listing it starts nothing.
    mount(home).client.close()
    assert "sandbox: passes its self-test" in home.run("doctor", check=False).stdout
    doctor = home.run("doctor", check=False, **options)
    assert doctor.returncode == 1
    assert cause in doctor.stdout


def test_a_bwrap_that_the_server_could_have_written_is_not_run(home):
    work, ran = home.user / "work", home.user / "ran"
    script(work / "bin/bwrap", f"#!/bin/sh\ntouch {ran}\n")
    assert "may write" in refusal(home, first_on_path(work / "bin"), write=[work])
    assert not ran.exists()


def test_a_server_starts_after_an_update_has_replaced_toolcribs_file(home):
    home.binary = Path(shutil.copy(home.binary, home.user.parent))
    home.configure("")
    client = home.serve()
    home.binary.unlink()
    home.configure({"plugins": {"box": table()}})
    client.wait_for_tool("box_run")
    assert Mounted(client)("os.getcwd()") == "/data"
