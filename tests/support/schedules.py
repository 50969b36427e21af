"""Writing a team's schedules, and making them due by moving their stored state into the past."""

import json
from datetime import UTC, datetime

from tests.support.files import write

# New Year in UTC. No real due time falls within a test.
YEARLY = "0 0 1 1 *"
THIS_YEAR = datetime.now(UTC).year


def schedule(team, name, settings="", goal="Report the news.", cron=YEARLY):
    agent, stem = name.split("/")
    text = f"---\ncron: {cron}\nworkspace: ../work\n{settings}\n---\n{goal}\n"
    write(team.home, {f"agents/{agent}/schedules/{stem}.md": text.encode()})


def state_file(team, name):
    return team.home / "state" / "schedules" / f"{name}.json"


def make_due(team, *names, times=1):
    """Leave the state as if the last tick had been so many New Years ago."""
    for name in names:
        path = state_file(team, name)
        stored = json.loads(path.read_text()) if path.exists() else {"version": 1, "timing": f"{YEARLY} UTC"}
        stored["handled_until"] = f"{THIS_YEAR - times}-06-01T00:00:00+00:00"
        write(path.parent, {f".{path.name}": json.dumps(stored)})
        path.with_name(f".{path.name}").replace(path)


def tick(team, **options):
    return team.fleet("schedule", "tick", "--json", **options)


def outcomes(ran):
    """What a tick did: for each schedule, its actions with their runs' statuses."""
    found = {}
    for result in ran.json["results"]:
        text = f"{result['action']} {result['run']['status']}" if result["run"] else result["action"]
        found[result["schedule"]] = ", ".join(filter(None, [found.get(result["schedule"]), text]))
    return found


def run_ids(team):
    return sorted(path.parent.name for path in team.home.glob("state/runs/*/run.json"))
