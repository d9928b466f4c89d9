"""time_add and time_between, against Python's zoneinfo."""

import calendar
import re
from datetime import UTC, datetime, timedelta
from itertools import product
from zoneinfo import ZoneInfo

import pytest

# Days on which the clocks change: by an hour, by half an hour, at midnight and by a whole day.
CHANGES = {
    "America/New_York": ["2024-03-10", "2024-11-03"],
    "Europe/London": ["2024-03-31", "2024-10-27"],
    "Australia/Lord_Howe": ["2024-04-07", "2024-10-06"],
    "America/Sao_Paulo": ["2018-02-18", "2018-11-04"],
    "Pacific/Apia": ["2011-12-30"],
}
# Months, days and minutes.
STEPS = [(0, 1, 0), (0, 0, 1440), (1, 0, 0), (13, 2, 90), (0, 0, 45)]


@pytest.fixture(scope="module")
def client(make_module_home):
    home = make_module_home()
    home.drop("time")
    client = home.serve(env={"TZ": "Europe/Paris"})
    client.wait_for_tool("time_add")
    return client


def ask(client, tool, arguments):
    result = client.call(f"time_{tool}", arguments)
    assert not result.get("isError"), result
    return result["structuredContent"]


def added(start, months, days, minutes):
    if months or days:
        year, month = divmod(start.year * 12 + start.month - 1 + months, 12)
        day = min(start.day, calendar.monthrange(year, month + 1)[1])
        start = start.replace(year, month + 1, day, fold=0) + timedelta(days)
    return (start.astimezone(UTC) + timedelta(minutes=minutes)).astimezone(start.tzinfo)


def starts(zone):
    """Times around each change, and at the ends of months."""
    for day, hours in product(
        CHANGES[zone], [-24, -23.5, -22.5, -21.75, -0.5, 1.5, 24, 25.5, 26.25]
    ):
        local = datetime.fromisoformat(day) + timedelta(hours=hours)
        yield local.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC).astimezone(ZoneInfo(zone))
    for day in ["2023-01-31", "2024-01-30", "2024-02-29", "2024-12-31"]:
        yield datetime.fromisoformat(f"{day} 23:30").replace(tzinfo=ZoneInfo(zone))


@pytest.mark.parametrize("zone", CHANGES)
def test_sums_and_differences_agree_with_python(client, zone):
    for start, step, sign in product(starts(zone), STEPS, [1, -1]):
        end = added(start, *(sign * amount for amount in step))
        duration = "{:+} months {} days {} minutes".format(*step).replace("+", "-" * (sign < 0))
        arguments = {"time": start.isoformat(), "duration": duration, "timezone": zone}
        assert ask(client, "add", arguments)["to"]["datetime"] == end.isoformat(), arguments

        pair = {"from": start.isoformat(), "to": end.isoformat(), "timezone": zone}
        found = ask(client, "between", pair)
        seconds = end.timestamp() - start.timestamp()
        assert (found["total_seconds"], found["total_hours"]) == (seconds, seconds / 3600), pair
        assert found["calendar_days"] == (end.date() - start.date()).days, pair
        units = {unit: int(n) for n, unit in re.findall(r"(\d+) ([a-z]+?)s?\b", found["duration"])}
        year, month, day, hour, minute = (
            units.get(unit, 0) * (-1 if seconds < 0 else 1)
            for unit in ("year", "month", "day", "hour", "minute")
        )
        again = added(start, 12 * year + month, day, 60 * hour + minute)
        assert again.isoformat() == end.isoformat(), (pair, found)


@pytest.mark.parametrize(
    ("time", "duration", "expected", "note"),
    [
        ("2026-01-31", "1 month", "2026-02-28T00:00:00+01:00", "February 2026 has no day 31"),
        ("2024-02-29 9am", "P1Y", "2025-02-28T09:00:00+01:00", "no day 29"),
        ("2026-03-28 02:30", "1d", "2026-03-29T03:30:00+02:00", "skip"),
        ("2026-10-24 02:30", "1 day", "2026-10-25T02:30:00+02:00", "twice"),
        ("2026-03-28T12:00+01:00", "1 day", "2026-03-29T12:00:00+02:00", None),
        ("2026-01-30T23:00-05:00", "2 months", "2026-03-30T23:00:00-05:00", None),
        ("2026-03-28T12:00Z", "2 weeks ago", "2026-03-14T12:00:00+00:00", None),
        ("2026-03-07T12:00-05:00[America/New_York]", "1d", "2026-03-08T12:00:00-04:00", None),
        ("2026-01-05 10:00", " 1.5 hours ", "2026-01-05T11:30:00+01:00", None),
        ("2026-01-05 10:00", "0.25s", "2026-01-05T10:00:00.25+01:00", None),
    ],
)
def test_a_sum_keeps_its_zone_and_names_each_choice(client, time, duration, expected, note):
    found = ask(client, "add", {"time": time, "duration": duration, "timezone": ""})
    assert found["to"]["datetime"] == expected
    assert note in found["notes"][0] if note else "notes" not in found


def test_a_difference_is_in_calendar_units_and_in_total(client):
    found = ask(client, "between", {"from": "2026-03-29", "to": "2026-03-30"})
    assert (found["duration"], found["calendar_days"], found["total_hours"]) == ("1 day", 1, 23)
    found = ask(client, "between", {"from": "2026-03-15 12:00", "to": "2025-01-14T09:30Z"})
    assert found["duration"] == "-1 year 2 months 1 day 1 hour 30 minutes"
    assert ask(client, "between", {"from": "now", "to": "Now"})["total_seconds"] == 0


@pytest.mark.parametrize(
    ("time", "duration", "cause"),
    [
        ("2026-01-05", "1,000 hours", "two meanings"),
        ("2026-01-05", "1.5 months", "whole days and months"),
        ("2026-01-05", "1M", "as a duration"),
        ("2026-01-05", "5", "as a duration"),
        ("2026-01-05", "", "as a duration"),
        ("2026-01-05", "9000 years", "year"),
        ("2026-02-30", "1 day", "day"),
        ("01/02/2026", "1 day", "YYYY-MM-DD"),
        ("2026-03-29 02:30", "1 day", "does not exist"),
        ("2026-10-25 02:30", "1 day", "happens twice"),
    ],
)
def test_what_is_unclear_is_an_error(client, time, duration, cause):
    assert cause in client.error("time_add", time=time, duration=duration)
