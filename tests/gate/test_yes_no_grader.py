"""The grader on a small model, which answers yes or no to each criterion."""

import asyncio
import math

import pytest

from fleet.gate.yes_no_grader import SHOWN_CHARACTERS, _summary
from fleet.models.embedded.client import CompletionClient, LlamaServer
from fleet.types.agent import Rubric
from fleet.types.messages import GradingRequest
from fleet.types.verdict import Score
from fleet.types.work import Evidence, Task
from tests.support.server import completion

RUBRIC = {"criteria": {"kind": "It is kind.", "brief": "It is brief."}}


@pytest.fixture
def graded(team):
    def run(answer, output="Hello, Bo."):
        team.agent("writer", output, rubric=RUBRIC)
        small = {"name": "scripted", "base_url": team.server.url, "small": True}
        team.agent("eval-grader", answer, model=small)
        return team.run("--agent", "writer", goal="Greet Bo.").json["parts"][0]

    return run


def test_each_criterion_is_one_call_that_carries_the_graders_instructions(team, graded):
    part = graded(lambda seen: "Yes." if "It is kind." in seen.text else "no", "x" * (SHOWN_CHARACTERS + 1))

    assert {row["name"]: row["score"] for row in part["verdict"]["criteria"]} == {"kind": 5, "brief": 0}
    assert "In doubt: It is brief." in part["verdict"]["summary"]
    assert "only the start and the end" in part["verdict"]["summary"]
    assert len(team.seen("eval-grader")) == 2 * part["attempts"]


def test_scores_that_fail_only_by_their_total_say_so_and_name_the_weakest():
    rubric = Rubric("tone", {"kind": "It is kind.", "brief": "It is brief.", "true": "It is true."})
    job = GradingRequest(Task("Greet Bo."), rubric.criteria, "Hello.", Evidence())

    def summary(*values):
        return _summary(
            rubric, job, [Score(name, "", n) for name, n in zip(rubric.criteria, values, strict=True)]
        )

    assert summary(3, 4, 3).endswith(
        "below the pass mark of 70%. In doubt: It is kind. In doubt: It is true."
    )
    assert summary(3, 4, 4).endswith("kind 3, brief 4, true 4.")


def test_an_answer_that_is_neither_yes_nor_no_passes_nothing(graded):
    assert graded("Nothing is certain.")["reason"] == "grader_error"


def test_the_probabilities_of_a_word_are_summed_over_its_spellings(serve):
    def answer(seen):
        odds = {"yes": 0.1, " Yes": 0.3, "no": 0.1, "The": 0.5}
        response = completion(seen, "The")
        top = [{"token": token, "logprob": math.log(each)} for token, each in odds.items()]
        response.body["choices"][0]["logprobs"] = {"content": [{"top_logprobs": top}]}
        return response

    async def ask():
        server = LlamaServer(serve(answer).origin, "a-key")
        try:
            return await CompletionClient(server).weigh(["Judge.", "Is it?"], ("yes", "no"))
        finally:
            await server.aclose()

    assert asyncio.run(ask()).probabilities == {"yes": 0.4, "no": 0.1}
