"""Giving the agents of a `team` cases, and reading what they score."""

import yaml

from tests.support.files import write


def case(name, *expect, input="Do the job.", **keys):
    return {"name": name, "input": input, "expect": list(expect), **keys}


def give(team, agent, *cases):
    folder = "evals/cases" if agent == "fleet" else f"agents/{agent}/evals"
    write(team.home, {f"{folder}/cases.yaml": yaml.safe_dump(list(cases), sort_keys=False)})


class Scored:
    def __init__(self, team, *words, **options):
        ran = team.fleet("scorecard", "--json", *words, **options)
        self.code = ran.code
        self.rows = {row["agent"]: row for row in ran.json["rows"]}
        self.cases = {each["name"]: each for row in self.rows.values() for each in row["cases"]}
        self.verdicts = {name: each["verdict"] for name, each in self.cases.items()}

    def detail(self, name):
        return self.cases[name]["detail"]
