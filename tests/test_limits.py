"""Misbehaving guests end as they should, and the server goes on."""

import json
import os
import time

import pytest

import wat
from harness import Pending, run, text, wait_for

MIB = 1 << 20


@pytest.fixture
def serve(home):
    """Starts a server that must still answer afterwards, and must have stayed small throughout."""
    clients = []

    def start(*guests, config=None, most_memory=400 * MIB, **limits):
        for name in {"echo", *guests}:
            home.drop(name)
        home.configure({"limits": limits, **(config or {})})
        clients.append((home.serve(), most_memory))
        return clients[-1][0]

    yield start
    for client, most_memory in clients:
        assert client.ok("echo_echo", text="still here") == "still here"
        assert client.process.peak_rss() < most_memory


def test_an_endless_loop_runs_out_of_fuel(serve):
    client = serve("spin", fuel=50_000_000)
    message = client.error("spin_spin")
    assert "ran out of fuel" in message
    assert "fuel = " in message
    assert client.ok("spin_spin", rounds=1000) == "done"


def test_the_default_limits_end_an_endless_loop(serve):
    assert "ran out of" in serve("spin").error("spin_spin")


@pytest.mark.parametrize(
    ("name", "arguments"), [("sleep_sleep", {"ms": 10**9}), ("spin_clock", {}), ("spin_spin", {})]
)
def test_sleeping_and_looping_time_out(serve, name, arguments):
    limited = {"limits": {"timeout": "300ms"}}
    client = serve("sleep", "spin", config={"plugins": {"sleep": limited, "spin": limited}})
    message = client.error(name, **arguments)
    assert "ran out of time" in message
    assert "timeout = " in message
    wait_for(client.process.is_idle, "the guest to stop")


def test_a_start_function_is_under_the_limits_too(home, serve):
    # It loops only if it has a variable, so that it can still be described.
    source = """(component
        (import "wasi:cli/environment@0.2.0" (instance $cli
            (export "get-environment" (func (result (list (tuple string string)))))))
        (core module $heap (memory (export "memory") 1)
            (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 64))
        (core instance $heap (instantiate $heap))
        (core func $variables (canon lower (func $cli "get-environment")
            (memory (core memory $heap "memory")) (realloc (core func $heap "realloc"))))
        (core module $m
            (import "host" "variables" (func $variables (param i32)))
            (import "heap" "memory" (memory 1))
            (func $start (call $variables (i32.const 0)) (loop (br_if 0 (i32.load (i32.const 4)))))
            (start $start)
            (func (export "run") (result i32) i32.const 1))
        (core instance $i (instantiate $m
            (with "host" (instance (export "variables" (func $variables))))
            (with "heap" (instance $heap))))
        (func (export "run") (result u32) (canon lift (core func $i "run"))))"""
    for name in ("plain", "looping"):
        home.drop(wat.assemble(source), name)
    looping = {"env": {"LOOP": "1"}, "limits": {"timeout": "300ms"}}
    client = serve(config={"plugins": {"looping": looping}})
    client.ok("plain_run")
    assert "ran out of time" in client.error("looping_run")


def test_a_memory_hog_stops_at_the_default_limit(serve):
    client = serve("hog")
    message = client.error("hog_hog")
    assert "ran out of memory" in message
    assert "256MiB" in message
    client.ok("hog_hog", mib=100)


def test_memories_and_tables_count_together(home, serve):
    grow = "(drop (memory.grow {} (i32.const 100)))".format
    memories = "(memory $a 0) (memory $b 0) (table $t 0 funcref)"
    table = "(drop (table.grow $t (ref.null func) (i32.const 400000)))"
    home.drop(wat.component(f"{grow('$a')} i32.const 1", memories), "one")
    home.drop(wat.component(f"{grow('$a')} {grow('$b')} i32.const 1", memories), "two")
    home.drop(wat.component(f"{grow('$a')} {table} i32.const 1", memories), "table")
    client = serve(memory="8MiB")
    client.ok("one_run")
    assert "ran out of memory" in client.error("two_run")
    assert "ran out of memory" in client.error("table_run")


def test_one_plugin_gets_half_of_the_servers_memory(home, serve):
    home.drop("hog", "other")
    kept = {"instance": "kept"}
    client = serve("hog", config={"server": {"memory": "200MiB"}, "plugins": {"hog": kept}})
    assert "[server]" in client.error("hog_hog", mib=120)
    client.ok("hog_hog", mib=80)
    client.ok("other_hog", mib=80)


@pytest.mark.parametrize(
    ("items", "reason"),
    [("(memory 1 1 shared)", "does not compile"), ("(memory 0)" * 9, "does not fit an instance")],
    ids=["shared memory", "too many pool slots"],
)
def test_what_would_bypass_the_limits_does_not_load(home, serve, items, reason):
    home.drop(wat.component(items=items), "odd")
    client = serve()
    client.process.wait_for_stderr(reason)
    assert "odd_run" not in client.tools()


def test_a_stack_overflow_is_an_error(serve):
    client = serve("overflow")
    assert "stack overflow" in client.error("overflow_overflow")
    client.ok("overflow_overflow", depth=1000)


def test_a_panic_gives_its_message_and_logs_a_trace(serve):
    client = serve("panic")
    assert client.error("panic_panic", message="no ink") == "panic panicked: no ink"
    client.process.wait_for_stderr("at panic::")
    assert "exited with status" in client.error("panic_exit", status=3)


def test_a_flood_of_prints_is_dropped_and_never_reaches_stdout(serve):
    client = serve("print")
    began = time.monotonic()
    client.ok("print_print", text="noise " * 20, times=300_000)
    allowed = 1000 + 200 * (time.monotonic() - began)
    client.process.wait_for_stderr("prints too fast")
    assert 100 < client.process.stderr.count("noise noise noise\n") <= allowed


def test_logs_and_progress_are_rate_limited(serve):
    client = serve("chatty")
    client.request("logging/setLevel", {"level": "debug"})
    began = time.monotonic()
    client.ok("chatty_log", times=100_000)
    client.call("chatty_progress", {"times": 100_000}, meta={"progressToken": 1})
    seconds = time.monotonic() - began
    assert 0 < len(client.received("notifications/message")) <= 1000 + 200 * seconds
    assert 0 < len(client.received("notifications/progress")) <= 100 + 20 * seconds


@pytest.mark.parametrize("size", [8 * MIB + 1, 100 * MIB])
def test_output_over_the_limit_is_refused(serve, size):
    client = serve("big")
    assert "output = " in client.error("big_big", bytes=size)
    assert len(client.ok("big_big", bytes=8 * MIB)) == 8 * MIB


def test_a_result_that_repeats_one_buffer_is_not_copied_out(serve):
    client = serve("greedy", most_memory=600 * MIB)
    assert "returned too much" in client.error("greedy_aliases", count=100_000)


def test_a_result_that_grows_when_escaped_is_not_built_whole(serve):
    client = serve("greedy", most_memory=200 * MIB)
    assert "returned too much" in client.error("greedy_aliases", count=50)


def test_a_call_that_waits_too_long_names_the_timeout(serve):
    limits = {"concurrency": 1, "timeout": "500ms"}
    client = serve("sleep", config={"plugins": {"sleep": {"limits": limits}}})
    client.wait_for_tool("sleep_sleep")
    call = {"name": "sleep_sleep", "arguments": {"ms": 10**6}}
    calls = [client.message("tools/call", call) for _ in range(20)]
    # In one write, so that no call has ended before the next arrives.
    client.send_bytes("".join(json.dumps(call) + "\n" for call in calls).encode())
    answers = [text(Pending(client, call["id"]).result()) for call in calls]
    assert any("waited too long for its turn: its timeout" in answer for answer in answers)


def test_handles_and_random_bytes_are_bounded(serve):
    client = serve("greedy")
    assert "crashed" in client.error("greedy_handles")
    assert "crashed" in client.error("greedy_random", bytes=1 << 31)
    client.ok("greedy_random", bytes=1024)


def test_an_http_grant_gives_no_raw_socket(serve, mock):
    client = serve("greedy", config={"plugins": {"greedy": {"net": [mock.url]}}})
    assert "Permission denied" in client.error("greedy_connect", port=mock.port)


def test_calls_run_side_by_side_and_cancelling_stops_them(serve):
    client = serve("spin", "sleep", timeout="10m", fuel=10**15)
    client.ok("spin_spin", rounds=10)
    loops = [client.start_call("spin_spin") for _ in range(16)]
    naps = [client.start_call("sleep_sleep", {"ms": 50}) for _ in range(8)]
    assert not any(nap.result().get("isError") for nap in naps)
    assert client.request("ping") == {}
    assert client.ok("spin_spin", rounds=10) == "done"
    assert not client.process.is_idle()
    for loop in loops:
        loop.cancel()
    wait_for(client.process.is_idle, "the guests to stop")
    assert not any(loop.done() for loop in loops)


def test_hundreds_of_calls_run_at_once_and_are_held_to_their_timeout(serve):
    spin = {"limits": {"timeout": "1s", "fuel": 10**15}}
    client = serve("sleep", "spin", config={"plugins": {"spin": spin}}, concurrency=200)
    client.wait_for_tool("spin_spin")
    for number in range(200):
        client.start_call("sleep_sleep", {"ms": 10**6}, meta={"progressToken": number})
    client.wait_for_message("notifications/progress", 200)
    assert "timeout" in client.error("spin_spin")


def test_a_full_queue_answers_busy_and_spares_other_plugins(serve):
    limits = {"concurrency": 2, "queue": 3}
    client = serve("sleep", config={"plugins": {"sleep": {"limits": limits}}})
    # Calls that wait for start-up loading go on in any order.
    client.wait_for_tool("sleep_sleep")
    held = [client.start_call("sleep_sleep", {"ms": 10**6}) for _ in range(2)]
    queued = [client.start_call("sleep_sleep", {"ms": 1}) for _ in range(3)]
    assert "is busy" in client.error("sleep_sleep", ms=1)
    assert client.ok("echo_echo", text="free") == "free"
    assert not any(call.done() for call in queued)
    held[0].cancel()
    assert len({text(call.result()) for call in queued}) == 1
    assert not queued[0].result().get("isError")


@pytest.mark.parametrize("removed", [False, True])
def test_warm_memory_is_given_back_when_idle(home, serve, removed):
    # The pool keeps a share of the server's memory warm, so that must not depend on the machine.
    client = serve("hog", config={"server": {"memory": "16GiB"}})
    client.ok("echo_echo", text="warm")
    client.ok("hog_hog", mib=1)
    before = client.process.rss()
    client.ok("hog_hog", mib=60)
    # Before Linux 6.7 the kernel cannot say which pages were written, and few are kept.
    keeps_pages = tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 7)
    held = client.process.rss() if keeps_pages else client.process.peak_rss()
    assert held > before + 40 * MIB
    if removed:
        (home.plugins / "hog.wasm").unlink()
    wait_for(lambda: client.process.rss() < before + 20 * MIB, "memory to be given back")


def test_the_server_works_with_little_address_space(home):
    home.drop("echo")
    limited = 'ulimit -v 4000000 && exec "$0" call echo_echo text=tight'
    assert run("sh", "-c", limited, home.binary, env=home.env).stdout == "tight\n"
