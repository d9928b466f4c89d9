"""The calc and time plugins, which need no grant."""

import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest


@pytest.fixture(scope="module")
def client(make_module_home):
    home = make_module_home()
    home.drop("calc")
    home.drop("time")
    client = home.serve(env={"TZ": "Asia/Kolkata"})
    client.wait_for_tool("calc_evaluate")
    client.wait_for_tool("time_now")
    return client


def test_every_tool_is_described_and_read_only(client):
    tools = client.tools()
    assert sorted(tools) == [
        "calc_evaluate",
        "time_add",
        "time_between",
        "time_convert",
        "time_now",
    ]
    for tool in tools.values():
        assert tool["annotations"]["readOnlyHint"]
        assert tool["description"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [("2^200 + 1", str(2**200 + 1)), ("sin(30 degrees)", "0.5"), ("3 miles to km", "4.828032 km")],
)
def test_calc_evaluates(client, expression, expected):
    assert client.ok("calc_evaluate", expression=expression) == expected


def test_calc_names_what_is_wrong(client):
    assert "Division by zero" in client.error("calc_evaluate", expression="1/0")
    assert "expression" in client.error("calc_evaluate", expression=5)
    assert "nests" in client.error("calc_evaluate", expression="(" * 2000 + "1" + ")" * 2000)


@pytest.mark.parametrize(
    "expression",
    [
        "2027-03-01 - 2027-01-05",
        "2027-3-1-2027-1-5",
        "(2027/12/25) + 30",
        "25/12/2027 - 5",
        "12-25-2027 − 1",
        "12/25/27 + 30",
        "25-12-27 - 10-11-27",
        "25.12.2027 - 1",
        "2027-03 + 1",
        "2027-12 - 2027-10",
        "03/01 - 01/05",
        "20270301 - 20270105",
        "2027-03-01 + 3 days",
        "2027-03-01T10:00:00Z",
    ],
)
def test_calc_does_not_take_a_date_for_arithmetic(client, expression):
    assert "looks like a date" in client.error("calc_evaluate", expression=expression)


@pytest.mark.parametrize("expression", ["5pm - 9am", "5.30 pm - 9 am", "11 PM", "14:30 - 9:15"])
def test_calc_does_not_take_a_time_of_day_for_a_length(client, expression):
    assert "no times of day" in client.error("calc_evaluate", expression=expression)


@pytest.mark.parametrize(
    "expression", ["5 Mar - 1 Mar", "5 Dec - 1 Oct", "Mar 5 - Jan 1", "5-Mar-2027", "14h30 - 9h15"]
)
def test_calc_has_no_answer_for_other_spellings(client, expression):
    assert client.error("calc_evaluate", expression=expression)


def test_calc_still_does_arithmetic_that_is_near_a_date(client):
    for expression, expected in {
        "2027 - 3 - 1": "2023",
        "2027-1990": "37",
        "2027-12": "2015",
        "8/4/2": "1",
        "20-5-10": "5",
        "1/2-1/4": "0.25",
        "2000-1-0.05": "1998.95",
        "1e-05/2": "0.000005",
        "20270301.0 - 20270105": "196",
        "150 pm to nm": "0.15 nm",
    }.items():
        assert client.ok("calc_evaluate", expression=expression) == expected


def test_calc_does_not_guess_what_an_added_percentage_is_of(client):
    for expression in ["80 + 15%", "(21-2.5%) * 2", "80 - 15 % + 1", "80 kg + 15%"]:
        assert "two meanings" in client.error("calc_evaluate", expression=expression)
    for expression, expected in {
        "80 * (1 + 15%)": "92",
        "15% + 5%": "0.2",
        "80 + 15% of 80": "92",
        "80 + 15 % 4": "83",
        "2 * -50%": "-1",
    }.items():
        assert client.ok("calc_evaluate", expression=expression) == expected


def test_an_empty_zone_is_not_given(client):
    found = client.call("time_convert", {"time": "2026-01-05 10:00", "from": "", "to": ""})
    assert found["structuredContent"]["to"]["datetime"] == "2026-01-05T10:00:00+05:30"


def test_now_is_in_the_zone_of_the_host(client):
    before = int(time.time())
    now = client.call("time_now")["structuredContent"]
    assert before <= now["unix"] <= time.time()
    assert now["timezone"] == "Asia/Kolkata"
    expected = datetime.fromtimestamp(now["unix"], ZoneInfo("Asia/Kolkata"))
    assert now["datetime"] == expected.isoformat()


@pytest.mark.parametrize("zone", ["Australia/Lord_Howe", "America/Sao_Paulo", "Europe/London"])
@pytest.mark.parametrize("moment", ["2018-01-15 12:00", "2026-07-01 23:45"])
def test_convert_agrees_with_python(client, zone, moment):
    arguments = {"time": moment, "from": "America/New_York", "to": zone}
    found = client.call("time_convert", arguments)["structuredContent"]
    source = datetime.fromisoformat(moment).replace(tzinfo=ZoneInfo("America/New_York"))
    assert found["to"]["datetime"] == source.astimezone(ZoneInfo(zone)).isoformat()


def test_an_unknown_zone_gets_a_suggestion(client):
    assert "America/New_York" in client.error("time_now", timezone="New York")
