"""Retries and the circuit breaker, on a REST API that is down."""

import time

from harness import Hold, Reply, free_port, wait_for
from rest import document, listed, mount, operation

SPEC = document({"/x": {"get": operation("get"), "post": operation("post")}})


def in_turn(*answers):
    left = iter(answers)
    return lambda _: next(left)


def test_only_what_is_safe_is_repeated(home, mock):
    client = mount(home, mock.url, SPEC).serve()
    mock.route("/x", in_turn(Reply(status=503), Reply(status=429), "up"))
    assert client.ok("api_get") == "up"
    for tool, status in [("api_post", 503), ("api_post", 429), ("api_get", 500)]:
        mock.route("/x", in_turn(Reply("not now", status), "repeated"))
        assert client.error(tool).endswith("\nnot now")
    assert len(mock.requests) == 6


def test_retry_after_is_obeyed_or_passed_on(home, mock):
    client, times = mount(home, mock.url, SPEC).serve(), []

    def answer(_):
        times.append(time.monotonic())
        return "up" if len(times) > 1 else Reply(status=429, headers={"retry-after": "1"})

    mock.route("/x", answer)
    assert client.ok("api_get") == "up"
    assert times[1] - times[0] >= 1
    mock.route("/x", Reply(status=429, headers={"retry-after": "3600"}))
    assert client.error("api_get") == "HTTP 429 Too Many Requests\nretry-after: 3600"
    assert len(mock.requests) == 3


def test_five_failures_open_the_breaker_and_an_answer_closes_it(home, mock):
    server = mount(home, mock.url, SPEC).serve_http()
    client = server.client()

    def shown():
        gauge = 'toolcrib_breaker_open{plugin="api"} 1' in server.get("/metrics").text
        texts = [home.run(command, check=False).stdout for command in ("list", "doctor")]
        return [gauge, bool(listed(home)["outage"]), *("is down after" in it for it in texts)]

    # An answer, even an error, starts the count again.
    statuses = [502] * 4 + [404] + [502] * 5
    mock.route("/x", in_turn(*(Reply(status=status) for status in statuses)))
    for status in statuses:
        assert client.error("api_post").startswith(f"HTTP {status}")
    refusal = client.error("api_post")
    assert "api is down after 5 failures in a row: it answered 502 Bad Gateway" in refusal
    assert "The next try is at 20" in refusal
    assert len(mock.requests) == 10
    assert shown() == [True] * 4
    assert "api_get" in client.tools()

    mock.route("/x", "up")
    wait_for(lambda: not client.call("api_post").get("isError"), "the next try")
    assert len(mock.requests) == 11
    assert shown() == [False] * 4


def test_a_refused_connection_counts(home):
    url = f"http://127.0.0.1:{free_port()}"
    client = mount(home, url, SPEC).serve()
    cause = f"cannot connect to {url}: the connection was refused"
    for call in [client.start_call("api_post") for _ in range(5)]:
        assert call.result()["content"][0]["text"] == cause
    assert f"5 failures in a row: {cause}" in client.error("api_get")


def test_a_timeout_counts(home, mock):
    hold = Hold()
    mock.route("/x", hold)
    client = mount(home, mock.url, SPEC, limits={"timeout": "1s"}).serve()
    for _ in range(5):
        assert "ran out of time" in client.error("api_post")
    assert "it did not answer within 1s" in client.error("api_get")
    hold.release()
