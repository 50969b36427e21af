"""Cron expressions and time zones: reading them, and finding the times that they name."""

import heapq
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from fleet.parsing.names import match, nearest, quote
from fleet.parsing.parsers import TRIMMED
from fleet.parsing.yaml_nodes import YamlNode

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_LARGEST_CLOCK_CHANGE = timedelta(hours=3)
_FIELDS = "minute, hour, day of the month, month and day of the week"


def times_after(cron: str, timezone: str, after: datetime) -> Iterator[datetime]:
    """Yield the times that an expression names, in UTC and in order. Each is later than `after`."""
    from cronsim import CronSim

    zone = ZoneInfo(timezone)
    times: Iterable[datetime]
    if any(field.startswith("*") for field in cron.split()[:2]):
        # CronSim's own handling of these loses or adds times where clocks change by half an hour, or at
        # midnight. So it only names wall-clock times, and each counts once for each pass of the clock.
        start = after.astimezone(zone).replace(tzinfo=None) - _LARGEST_CLOCK_CHANGE
        times = heapq.merge(*(_in_utc(CronSim(cron, start), zone, fold) for fold in (0, 1)))
    else:
        times = (local.astimezone(UTC) for local in CronSim(cron, after.astimezone(zone)))
    for time in times:
        if time > after:
            yield time
            after = time


def _in_utc(wall_times: Iterable[datetime], zone: ZoneInfo, fold: int) -> Iterator[datetime]:
    """Yield the moments at which the clock shows these times. `fold` picks a pass through a repeated hour."""
    for wall in wall_times:
        time = wall.replace(tzinfo=zone, fold=fold).astimezone(UTC)
        if time.astimezone(zone).replace(tzinfo=None) == wall:
            yield time


def _cron(text: str, node: YamlNode) -> str:
    from cronsim import CronSim, CronSimError

    # An expression that starts with a star is not valid YAML, and is read as text along with its comment.
    written = " ".join(re.sub(r"\s#.*", "", text).upper().split())
    cron = _SHORTHANDS.get(written.lower(), written)
    if len(cron.split()) != 5:
        raise node.expected(f'five fields ({_FIELDS}) such as "0 9 * * MON-FRI", or a word such as @daily')
    try:
        first = next(CronSim(cron, datetime.now(UTC)), None)
    except (CronSimError, ValueError) as error:
        fault = str(error).lower() if isinstance(error, CronSimError) else "bad number"
        raise node.error(f"{quote(text)} has a {fault}; the fields are {_FIELDS}") from None
    if first is None:
        raise node.error(f"{quote(text)} names no day that exists")
    return cron


def _timezone(name: str, node: YamlNode) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        known = sorted(available_timezones())
    if found := match(name, known):
        return found
    cities = {zone.rpartition("/")[2]: zone for zone in known}
    city = nearest(name.rpartition("/")[2].replace(" ", "_"), cities, cutoff=0.8)
    advice = f"did you mean {quote(cities[city])}?" if city else 'use an IANA name, such as "Europe/Berlin"'
    raise node.error(f"unknown time zone {quote(name)}; {advice}")


CRON = TRIMMED.then(_cron)
TIMEZONE = TRIMMED.then(_timezone)
