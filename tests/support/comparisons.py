"""Giving a `team` several scripted models to compare."""

import yaml

from tests.support.evals import case
from tests.support.files import write

BOTH = ("--compare", "big", "--compare", "cheap")
PRICES = {"big": 10, "cheap": 1, "usual": 100}


def name_models(team, models=(), **settings):
    """Write the aliases `big`, `cheap` and `default`. `models` adds aliases, or settings to these."""
    aliases = {
        name: {"name": name, "base_url": team.server.url, "retries": 0, **dict(models).get(name, {})}
        for name in {**PRICES, **dict(models)}
    }
    for name, price in PRICES.items():
        aliases[name]["price"] = {"input": price, "output": price}
    aliases["default"] = aliases.pop("usual")
    write(team.home, {"agents/fleet.yaml": yaml.safe_dump({"models": aliases, **settings})})
    team.scripts["Answer in one word."] = "Yes."


def numbered(count, *expect):
    """Cases whose inputs are `Job 0.`, `Job 1.` and so on."""
    return [case(f"job-{n}", *(expect or [{"contains": "good"}]), input=f"Job {n}.") for n in range(count)]


def job(seen):
    return int(seen.text.split("Job ")[1].split(".")[0])


def passing(**counts):
    """A script in which each model passes its first so many jobs."""
    return lambda seen: "good work" if job(seen) < counts[seen.body["model"]] else "bad work"
