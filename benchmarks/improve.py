"""How often `fleet improve` keeps a proposal, in a seeded simulation of its own split, search and decision.

Run `python benchmarks/improve.py`. Only the models are simulated. Each try draws a new agent, which passes
half of its cases, under a parent with five cases that pass at rates from 0.6 to 1.0.
"""

import math
import random
from dataclasses import dataclass, field
from pathlib import Path
from statistics import NormalDist

from fleet.config.cases import Case
from fleet.evals.improve.decision import decide
from fleet.evals.improve.search import search
from fleet.evals.improve.split import split_cases
from fleet.evals.trials.scoring import TrialResult
from fleet.types.checks import Check

SEED, INSIGHT = "Do the task.", "(insight)"
PASSED, FAILED = TrialResult("passed"), TrialResult("failed")

# How much of the variance in a result comes from the case, from the wording of the prompt, and from chance.
# With any share for the wording, a better prompt still loses some cases, and loses them every time.
MODELS = {"steady": (0.8, 0.2, 0.0), "noisy": (0.5, 0.2, 0.3), "pure chance": (0.0, 0.0, 1.0)}


@dataclass(frozen=True)
class Scenario:
    """What the proposer does. Half of its rewrites find an insight, which is worth `gain` on every case."""

    gain: float = 0
    cases: int = 150
    memorises: bool = False
    breaks_the_parent: bool = False
    all_must_pass: bool = False


SCENARIOS = {
    "only rewords": Scenario(),
    "memorises its training cases": Scenario(memorises=True),
    "gains 25 points": Scenario(0.25),
    "gains 25 points, on 50 cases": Scenario(0.25, cases=50),
    "gains 10 points": Scenario(0.10),
    "gains 25 points, and breaks a case of the parent": Scenario(0.25, breaks_the_parent=True),
    "gains 25 points, with every case tagged `must-pass`": Scenario(0.25, all_must_pass=True),
}


@dataclass
class SimulatedEvaluator:
    """An evaluator whose trial passes if a sum of normal draws falls below a threshold that the text sets."""

    scenario: Scenario
    shares: tuple[float, float, float]
    rng: random.Random
    longest_text: int = 20_000
    draws: dict = field(default_factory=dict)

    def run(self, text, cases, *, row=None, trial=1, reserve=0):
        passes = self._parent_passes if row == "parent" else self._passes
        return [PASSED if passes(text, case, trial) else FAILED for case in cases]

    def propose(self, text, seen, *, number, reserve=0):
        memorised = [each.case.input for each in seen if self.scenario.memorises]
        return " ".join([text, f"(wording {number})", *memorised, INSIGHT * (self.rng.random() < 0.5)])

    def accepts(self, text):
        return True

    def notify(self, line):
        pass

    def _passes(self, text, case, trial):
        if case.input in text:
            return True
        sources = case.name, (case.name, text), (case.name, text, trial)
        total = sum(
            math.sqrt(share) * self._draw(key) for share, key in zip(self.shares, sources, strict=True)
        )
        return NormalDist().cdf(total) < 0.5 + self.scenario.gain * (INSIGHT in text)

    def _parent_passes(self, text, case, trial):
        if case.line == 0:
            return not (self.scenario.breaks_the_parent and INSIGHT in text)
        return NormalDist().cdf(self._draw((case.name, text, trial))) < 1 - case.line / 10

    def _draw(self, key):
        if key not in self.draws:
            self.draws[key] = self.rng.gauss()
        return self.draws[key]


def is_kept(scenario: Scenario, model: str, rng: random.Random) -> bool:
    names = [f"case-{rng.getrandbits(64):x}" for _ in range(scenario.cases)]
    split = split_cases(Case(name, Path(), 1, f"<{name}>", (Check("equals", "right"),)) for name in names)
    guards = {"parent": [Case(f"parent-{at}", Path(), at) for at in range(5)]}
    if scenario.all_must_pass:
        guards["agent"] = [*split.training, *split.selection, *split.held_out]
    evaluator = SimulatedEvaluator(scenario, MODELS[model], rng)
    if split.more_needed or not (
        winner := search(SEED, split.training, split.selection, evaluator, 0).winner
    ):
        return False
    return decide(SEED, winner.text, split.held_out, guards, evaluator).kept


def share_kept(scenario: str, model: str, tries: int = 400) -> float:
    rng = random.Random(0)
    return sum(is_kept(SCENARIOS[scenario], model, rng) for _ in range(tries)) / tries


if __name__ == "__main__":
    print("| The proposer |", *(f"{model.capitalize()} |" for model in MODELS))
    print("|---|" + "---:|" * len(MODELS))
    for scenario in SCENARIOS:
        print(f"| {scenario} |", *(f"{share_kept(scenario, model):.1%} |" for model in MODELS), flush=True)
