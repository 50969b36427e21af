"""Due times across clock changes, and the short version of the simulated year."""

import itertools
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.schedules import TIMINGS, oracle, simulate
from fleet.parsing.cron import times_after


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "2026-03-28T12:00Z", ["03-29 01:00", "03-30 00:30"]),  # 02:30 is skipped: 03:00.
        ("30 2 * * *", "2026-10-24T12:00Z", ["10-25 00:30", "10-26 01:30"]),  # It comes twice: the first.
        ("30 2 * * *", "2026-10-25T01:10Z", ["10-26 01:30", "10-27 01:30"]),  # Seen in the second pass.
        ("30 * * * *", "2026-10-25T00:00Z", ["10-25 00:30", "10-25 01:30"]),
        ("30 * * * *", "2026-03-29T00:00Z", ["03-29 00:30", "03-29 01:30"]),
    ],
)
def test_a_set_time_is_due_once_on_the_day_of_a_clock_change_and_an_interval_keeps_its_pace(
    cron, after, expected
):
    times = times_after(cron, "Europe/Berlin", datetime.fromisoformat(after))
    assert [f"{time:%m-%d %H:%M}" for time in itertools.islice(times, 2)] == expected


@pytest.mark.parametrize("day", ["03-07", "03-28", "04-04", "09-05", "10-03", "10-24", "10-31"])
def test_from_any_moment_around_a_clock_change_the_next_time_is_the_oracles(day):
    start = datetime.fromisoformat(f"2026-{day}T00:00Z")
    for timing in TIMINGS:
        expected = oracle(timing, start, start + timedelta(days=3))
        for after in (start + timedelta(minutes=minutes) for minutes in range(0, 48 * 60, 25)):
            if later := [time for time in expected if time > after]:
                assert next(times_after(timing.cron, timing.zone, after)) == later[0], (timing.cron, after)


@pytest.mark.parametrize(("month", "day"), [(3, 27), (10, 23)])
def test_simulated_days_with_a_clock_change_downtime_and_kills_miss_and_repeat_nothing(month, day):
    counts = simulate(datetime(2026, month, day, tzinfo=UTC), days=5, seed=month, trouble=4)
    assert all(counts[name] for name in ("kills", "resumes", "approvals", "ticks during a run", "runs"))
