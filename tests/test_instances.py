"""Fresh and kept instances."""

import wat
from harness import guest, text, wait_for


def counts(client, name, times=3):
    return [client.ok(f"{name}_count") for _ in range(times)]


def test_each_call_gets_a_fresh_instance(home):
    home.drop("counter")
    assert counts(home.serve(), "counter") == ["1", "1", "1"]


def test_the_plugin_or_the_operator_can_keep_it(home):
    home.drop("counter")
    home.drop("kept")
    home.drop("kept", "overruled")
    plugins = {"counter": {"instance": "kept"}, "overruled": {"instance": "fresh"}}
    home.configure({"plugins": plugins})
    client = home.serve()
    assert counts(client, "counter") == counts(client, "kept") == ["1", "2", "3"]
    assert counts(client, "overruled") == ["1", "1", "1"]


def test_calls_of_a_kept_instance_take_turns(home):
    home.drop("kept")
    client = home.serve()
    calls = [client.start_call("kept_count") for _ in range(200)]
    assert sorted(int(text(call.result())) for call in calls) == list(range(1, 201))


def test_a_trap_or_a_reload_drops_it_and_another_plugins_reload_does_not(home):
    home.drop("kept")
    client = home.serve()
    assert counts(client, "kept", 2) == ["1", "2"]
    client.error("kept_trap")
    assert counts(client, "kept", 2) == ["1", "2"]
    home.drop("echo")
    client.wait_for_tool("echo_echo")
    assert client.ok("kept_count") == "3"
    home.drop(wat.with_section(guest("kept").read_bytes(), "version", b"2"), "kept")
    wait_for(lambda: client.ok("kept_count") == "1", "a new instance")


def test_a_timeout_drops_it(home):
    count_or_hang = """(global.set $n (i32.add (global.get $n) (i32.const 1)))
        (loop (br_if 0 (i32.eq (global.get $n) (i32.const 3)))) (global.get $n)"""
    home.drop(wat.component(count_or_hang, "(global $n (mut i32) (i32.const 0))"), "third")
    # The calls that do not hang have this timeout too.
    limits = {"timeout": "5s", "fuel": 10**15}
    home.configure({"plugins": {"third": {"instance": "kept", "limits": limits}}})
    client = home.serve()
    assert [client.ok("third_run") for _ in range(2)] == ['{"result":1}', '{"result":2}']
    assert "ran out of time" in client.error("third_run")
    assert client.ok("third_run") == '{"result":1}'


def test_a_guest_sees_only_granted_variables(home):
    home.drop("env")
    home.drop("env", "bare")
    home.configure({"plugins": {"env": {"env": {"A": "1", "B": {"env": "OUTER"}}}}})
    client = home.serve(env={"OUTER": "2", "PRIVATE": "3"})
    assert client.call("env_env")["structuredContent"] == {"A": "1", "B": "2"}
    assert client.call("bare_env")["structuredContent"] == {}
