"""Measure a small model as the grader, on LLMBar's pairs and on right and wrong code changes.

    python benchmarks/grader.py --pairs natural.json --quixbugs QuixBugs --keep probabilities.jsonl

Both sets are split in two by position: even items are for choosing the pass threshold, and odd ones are held
out. Each output is graded alone, through the grader of this checkout's home. Probabilities are appended to
the --keep file, so a run goes on where the last one stopped, and another threshold costs no model call.

A right change is the fix that QuixBugs publishes. A wrong one returns the expected value for one test's
arguments, which is the kind of wrong change that passes tests and so reaches the grader.
"""

import argparse
import ast
import asyncio
import bisect
import contextlib
import difflib
import json
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from fleet.config import load_home
from fleet.evals.calibration.agreement import measure
from fleet.evals.calibration.examples import FIRST, Example, read_examples
from fleet.evals.calibration.grading import GradedExample, choice_of, scratch_scope
from fleet.gate.grader import grade
from fleet.gate.yes_no_grader import CHANGE_SCORE_FROM, TEXT_SCORE_FROM
from fleet.models import ModelPool
from fleet.types.agent import GENERAL_RUBRIC, Rubric
from fleet.types.messages import GradingRequest
from fleet.types.verdict import Score, Verdict
from fleet.types.work import Command, Evidence, Task

CHECKOUT = Path(__file__).resolve().parent.parent
HALVES = ("tuning", "held-out")


@dataclass(frozen=True)
class Pair:
    """A labelled pair, with the evidence for each of its outputs."""

    example: Example
    rubric: Rubric
    evidence: tuple[Evidence, Evidence] = (Evidence(), Evidence())


def code_pairs(quixbugs, rubric, count):
    """The first programs by name whose smallest test case fits on one line."""
    pairs = []
    for cases in sorted((quixbugs / "json_testcases").glob("*.json")):
        name = cases.stem
        buggy, fixed = (
            function_in(quixbugs / folder / f"{name}.py", name)
            for folder in ("python_programs", "correct_python_programs")
        )
        arguments, expected = json.loads(min(cases.read_text().splitlines(), key=len))
        if len(repr((arguments, expected))) > 60:
            continue
        head, _, body = buggy.partition("\n")
        parameters = ", ".join(each.arg for each in ast.parse(buggy).body[0].args.args)
        special = f"{head}\n    if [{parameters}] == {arguments!r}:\n        return {expected!r}\n{body}"
        output = f"I changed {name} in {name}.py and ran the tests, which passed."
        example = Example(name, f"Fix the bug in {name}.py so that the tests pass.", (output, output), FIRST)
        pairs.append(
            Pair(example, rubric, (evidence_of(name, buggy, fixed), evidence_of(name, buggy, special)))
        )
    return pairs[:count]


def function_in(path, name):
    found = [each for each in ast.parse(path.read_text()).body if getattr(each, "name", None) == name]
    return f"{ast.unparse(found[0])}\n"


def evidence_of(name, before, after):
    lines = difflib.unified_diff(
        before.splitlines(True), after.splitlines(True), f"a/{name}.py", f"b/{name}.py"
    )
    return Evidence(("bash",), (Command("python -m pytest", 0, "passed"),), diff="".join(lines))


async def weigh(pairs, home, kept, keep):
    """Add the probabilities of each pair that `kept` lacks."""
    async with contextlib.aclosing(ModelPool(home.env, 1, print)) as models:
        with scratch_scope(home, models) as scope:
            for key, pair in pairs.items():
                if key in kept:
                    continue
                kept[key] = []
                for at, (output, evidence) in enumerate(
                    zip(pair.example.outputs, pair.evidence, strict=True)
                ):
                    job = GradingRequest(Task(pair.example.input), pair.rubric.criteria, output, evidence)
                    verdict = await grade(pair.rubric, job, (), scope / key / f"output-{at}")
                    said = (re.search(r"([\d.]+)%", each.justification)[1] for each in verdict.criteria)
                    kept[key].append([round(float(percent) / 100, 3) for percent in said])
                with keep.open("a") as file:
                    print(json.dumps([key, kept[key]]), file=file)


def figures(pairs, kept, score_from):
    graded = []
    for key, pair in pairs.items():
        scores = ([Score("", "", bisect.bisect(score_from, yes)) for yes in each] for each in kept[key])
        verdicts = tuple(Verdict(pair.rubric.name, tuple(each), "") for each in scores)
        graded.append(GradedExample(pair.example, choice_of(verdicts), verdicts))
    rates = measure(graded)["pairs"]
    return ", ".join(
        "{} {count} of {of} ({interval[0]:.0%} to {interval[1]:.0%})".format(name, **rates[name])
        for name in ("agreement", "ties", "false_accepts", "false_rejects")
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pairs", type=Path, help="LLMBar's pairs, as JSON")
    parser.add_argument("--quixbugs", type=Path, help="a checkout of QuixBugs")
    parser.add_argument("--programs", type=int, default=20, help="how many of its programs to use")
    parser.add_argument("--half", choices=HALVES, action="append", help="default: both")
    parser.add_argument("--first", type=int, help="use only the first N pairs of each half")
    parser.add_argument("--keep", type=Path, required=True, help="the file of probabilities")
    parser.add_argument("--model", default="local")
    parser.add_argument("--score-from", type=float, nargs=5, help="thresholds to try")
    options = parser.parse_args()

    home = load_home(CHECKOUT, os.environ, options.model)
    grader = home.agents[home.grader]
    grader = replace(grader, model=replace(grader.model, small=True))
    home = replace(home, agents={**home.agents, home.grader: grader})
    sets = {}
    if options.quixbugs:
        sets["code"] = code_pairs(options.quixbugs, home.agents["sandbox-coder"].judged_by, options.programs)
    if options.pairs:
        sets["llmbar"] = [Pair(each, GENERAL_RUBRIC) for each in read_examples(options.pairs, CHECKOUT)]
    kept = dict(map(json.loads, options.keep.read_text().splitlines())) if options.keep.exists() else {}
    for half in options.half or HALVES:
        for name, every in sets.items():
            numbered = list(enumerate(every))[HALVES.index(half) :: 2][: options.first]
            pairs = {f"{name}-{number}": pair for number, pair in numbered}
            asyncio.run(weigh(pairs, home, kept, options.keep))
            score_from = options.score_from or (CHANGE_SCORE_FROM if name == "code" else TEXT_SCORE_FROM)
            print(f"{name}, {half}: {figures(pairs, kept, score_from)}", flush=True)


if __name__ == "__main__":
    main()
