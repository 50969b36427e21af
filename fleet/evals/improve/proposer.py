"""Asking a model for better instructions. Its reply is untrusted text."""

import json
import re
from collections.abc import Sequence

from fleet.evals.improve.evaluator import Observation
from fleet.loop.converse import Query, converse, prompt_capacity
from fleet.loop.scope import Scope
from fleet.loop.specialist import read_output
from fleet.parsing.front_matter import FRONT_MATTER
from fleet.prompts import render
from fleet.store.secrets import Secrets
from fleet.types.agent import Agent
from fleet.types.errors import InvalidReply
from fleet.types.schemas import strict_object

# A small model can repeat itself to the end of its reply limit, so its schema bounds a short text.
SMALL_MODEL_CHARACTERS = 1500
# Control codes, the marks that reorder text, and what UTF-8 cannot hold.
_HIDDEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff\ud800-\udfff]")


def objection_to(text: str, longest: int, secrets: Secrets) -> str | None:
    """Return why a text may not go into an agent's instructions, or None."""
    if not text.strip():
        return "The instructions are empty."
    if len(text) > longest:
        return f"The instructions are longer than {longest:,} characters."
    if FRONT_MATTER.match(text):
        return "The instructions start with front matter. Leave it out."
    if _HIDDEN.search(text):
        return "The instructions hold control characters. Leave them out."
    if secrets.spans(text) or secrets.markers_in(text):
        return "The instructions hold a key, or the marker of a redacted one. Leave it out."
    return None


async def ask_for_rewrite(
    proposer: Agent, text: str, fixed: str, seen: Sequence[Observation], longest: int, scope: Scope
) -> str:
    """Return the proposer's rewrite of `text`, which follows `fixed`. Raises `InvalidReply` or `Stop`."""
    bounded = proposer.model.small and len(text) < SMALL_MODEL_CHARACTERS // 2
    limit = {"maxLength": SMALL_MODEL_CHARACTERS} if bounded else {}
    schema = strict_object(instructions={"type": "string", **limit})

    def read(reply: str) -> str:
        proposed = str(json.loads(read_output(reply, schema))["instructions"]).replace("\r\n", "\n").strip()
        if objection := objection_to(proposed, longest, scope.run.secrets):
            raise InvalidReply(objection)
        return proposed

    capacity = prompt_capacity(proposer, scope)
    # The instructions are shown whole. The cases share half of the rest, which leaves room for the reply.
    room = max(100, (capacity - len(text) - len(fixed)) // (6 * len(seen)))
    prompt = render("improve/rewrite", text=text, fixed=fixed, seen=seen, room=room, brief=bounded)
    return await converse(proposer, Query(prompt, read, schema, proposer.limits.minutes), scope)
