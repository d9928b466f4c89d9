"""Requests that must wait before they start, on either transport."""

import json
import signal

from harness import MODERN, text, wait_for

SLOTS_PER_TOOL = 256
FOREVER = {"ms": 600_000}


def records(home, *flags):
    return [json.loads(line) for line in home.run("audit", "--json", *flags).stdout.splitlines()]


def serve(home, guest, **options):
    home.drop(guest)
    home.configure({"limits": {"timeout": "1h"}})
    client = home.serve(**options)
    client.wait_for_tool(f"{guest}_{guest}")
    return client


def send(client, messages):
    client.send_bytes(b"".join(json.dumps(message).encode() + b"\n" for message in messages))


def call(client, name, **arguments):
    return client.message("tools/call", {"name": name, "arguments": arguments})


def test_a_request_that_is_cancelled_while_it_waits_never_runs_and_is_audited(home):
    client = serve(home, "sleep")
    running = [client.start_call("sleep_sleep", FOREVER) for _ in range(SLOTS_PER_TOOL)]
    waiting, last = (client.start_call("sleep_sleep", {"ms": 0}) for _ in range(2))
    for pending in [waiting, *running]:
        pending.cancel()
    assert text(last.result()) == "slept"
    assert client.close() == 0
    assert not waiting.done()
    (refused,) = records(home, "--outcome", "refused")
    assert (refused["reason"], refused["target"]) == ("busy", "sleep_sleep")
    assert len(records(home, "--outcome", "ok")) == 1


def test_a_signal_starts_no_waiting_request(home):
    client = serve(home, "sleep")
    for _ in range(10_000):
        client.start_call("sleep_sleep", {"ms": 1000})
    client.request("ping")
    client.process.signal(signal.SIGTERM)
    assert client.process.wait() == 0
    found = records(home)
    assert sum(one.get("count", 1) for one in found) == 10_000
    # Each call that ends frees a slot, which must stay empty.
    assert len(records(home, "--outcome", "cancelled")) < SLOTS_PER_TOOL


def test_waiting_calls_of_one_tool_start_in_the_order_sent(make_home):
    # The plugin is still compiling, so the first calls hold every slot.
    home = make_home(shared_cache=False)
    home.drop("kept")
    client = home.serve()
    calls = [call(client, "kept_count") for _ in range(3000)]
    send(client, calls)
    client.wait(lambda: all(one["id"] in client.replies for one in reversed(calls)))
    counts = [int(text(client.replies[one["id"]]["result"])) for one in calls]
    assert sorted(counts) == list(range(1, 3001))
    assert counts[SLOTS_PER_TOOL:] == sorted(counts[SLOTS_PER_TOOL:])


def test_waiting_requests_do_not_start_while_the_client_is_not_reading(make_home):
    home = make_home(shared_cache=False)
    home.drop("big")
    client = home.serve()
    client.reading.clear()
    calls = [call(client, "big_big", bytes=64 << 10) for _ in range(700)]
    send(client, calls)
    wait_for(lambda: records(home) and client.process.is_idle(), "the server to stop")
    assert len(records(home)) < 2 * SLOTS_PER_TOOL - 100
    client.reading.set()
    client.wait(lambda: all(one["id"] in client.replies for one in reversed(calls)))
    assert all("result" in client.replies[one["id"]] for one in calls)


def test_more_batches_than_fit_in_memory_are_all_answered(home):
    client = serve(home, "sleep", version="2025-03-26")
    send(client, ([call(client, "sleep_sleep", ms=50)] for _ in range(40)))
    client.wait(lambda: sum(isinstance(one, list) for one in client.messages) == 40)
    batches = [one for one in client.messages if isinstance(one, list)]
    assert {text(reply["result"]) for (reply,) in batches} == {"slept"}


def test_on_http_a_full_plugin_queue_is_reported_at_once(home):
    home.drop("sleep")
    home.configure({"limits": {"timeout": "1h", "concurrency": 1, "queue": SLOTS_PER_TOOL}})
    client = home.serve_http().client(version=MODERN)
    client.wait_for_tool("sleep_sleep")
    calls = [client.start_call("sleep_sleep", FOREVER) for _ in range(SLOTS_PER_TOOL + 2)]
    (refused,) = wait_for(lambda: [one for one in calls if one.done()])
    assert "busy" in text(refused.result())
    for pending in calls:
        pending.cancel()
