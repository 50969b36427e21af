"""Making worked examples from training cases. This calls no proposer, and suits small models."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from fleet.checks.built_in.output import EqualsCheck
from fleet.config.cases import Case
from fleet.evals.improve.evaluator import Evaluator
from fleet.prompts import render

MOST_EXAMPLES = 24
# The most characters in one example's task and answer together, and in all the examples.
LONGEST_EXAMPLE, ALL_EXAMPLES = 1000, 6000


@dataclass(frozen=True, slots=True)
class Example:
    """A task and a right answer to it."""

    task: str
    answer: str


def find_examples(text: str, training: Sequence[Case], evaluator: Evaluator, reserve: int) -> list[Example]:
    """Return examples in which the different answers take turns, so that a cut leaves them balanced.

    An answer is the value of the case's `equals` check. Failing that, it is the agent's own, if that passed.
    """
    # The answer to a case with files, stubs or vars rests on something that an example cannot show.
    short = [case for case in training if len(case.input) < LONGEST_EXAMPLE]
    plain = [case for case in short if not (case.files or case.checkout or case.stubs or case.vars)]
    found = [Example(case.input, answer) for case in plain if (answer := _stated_answer(case))]
    unstated = [case for case in plain if not _stated_answer(case)][: max(0, MOST_EXAMPLES - len(found))]
    for case, result in zip(unstated, evaluator.run(text, unstated, reserve=reserve), strict=True):
        if result.verdict == "passed" and result.output:
            found.append(Example(case.input, result.output))
    by_answer: dict[str, list[Example]] = {}
    for each in found:
        if len(each.task + each.answer) <= LONGEST_EXAMPLE and evaluator.accepts(
            f"{each.task}\n{each.answer}"
        ):
            by_answer.setdefault(each.answer, []).append(each)
    in_turns = itertools.chain.from_iterable(itertools.zip_longest(*by_answer.values()))
    return [each for each in in_turns if each][:MOST_EXAMPLES]


def with_examples(text: str, examples: Sequence[Example], longest: int) -> str | None:
    """Return the text with as many new examples as fit in `longest` characters, or None if none does."""
    new = [each for each in examples if each.task.strip() not in text]
    for count in range(len(new), 0, -1):
        block = render("improve/examples", examples=new[:count])
        if len(block) <= ALL_EXAMPLES and len(whole := f"{text}\n\n{block}".strip()) <= longest:
            return whole
    return None


def _stated_answer(case: Case) -> str | None:
    return next((str(check.value) for check in case.expect if check.kind == EqualsCheck.name), None)
