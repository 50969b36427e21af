"""A labeller with many cases, on a scripted model whose answers follow its instructions."""

import json
import re

from tests.support.evals import case, give
from tests.support.files import write
from tests.support.team import tagged

SEED = "Label the number."
RULE = "Label the number as odd or even."


def parity(number):
    return "odd" if number % 2 else "even"


def numbered_cases(count, check="equals"):
    return [
        case(f"number-{n}", {check: parity(n)}, input=f"Label #{n}#, please.")
        for n in range(1000, 1000 + count)
    ]


def number_in(seen):
    return int(re.search(r"#(\d+)#", tagged(seen, "task"))[1])


def is_proposer(seen):
    return seen.system.startswith("You improve")


def follows_the_rule(seen):
    """Without the rule it always says even."""
    return parity(number_in(seen)) if "odd or even" in seen.system else "even"


class Labeller:
    """`answer` scripts the labeller and `proposal` the proposer. Other agents keep the team's scripts."""

    def __init__(self, team, cases=40, check="equals"):
        self.team, self.answer, self.proposal = team, follows_the_rule, RULE
        self.folder = team.home / "agents/labeller"
        self.file = self.folder / "instructions.md"
        team.agent("labeller", rubric={"checks": [{"max_words": 3}]})
        team.agent("orchestrator", subagents=["writer", "labeller"])
        write(self.folder, {"instructions.md": f"{SEED}\n"})
        give(team, "labeller", *numbered_cases(cases, check))
        others = team.server.script
        team.server.script = lambda seen: self._reply(seen, others)

    def improve(self, *words):
        return self.team.fleet("improve", "labeller", *words)

    @property
    def requests(self):
        return self.team.server.seen

    def files(self):
        """Every file of the home outside state/."""
        paths = (path for path in self.team.home.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in paths if self.team.home / "state" not in path.parents}

    def _reply(self, seen, others):
        if is_proposer(seen):
            reply = self.proposal(seen) if callable(self.proposal) else self.proposal
            return json.dumps({"instructions": reply}) if isinstance(reply, str) else reply
        return others(seen) if seen.system.strip() in self.team.scripts else self.answer(seen)
