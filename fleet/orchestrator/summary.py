"""The summary that opens a run's report: a few sentences by the root's model, which are not graded."""

from collections.abc import Sequence

from fleet.loop.converse import Query, converse, prompt_capacity
from fleet.loop.scope import Scope
from fleet.prompts import render
from fleet.store import keys, kinds
from fleet.store.approvals import digest
from fleet.types.agent import Agent
from fleet.types.errors import InvalidReply, Stop
from fleet.types.outcomes import Accepted, Outcome

MAX_PARTS = 20
MAX_CHARACTERS = 12_000


async def write_summary(root: Agent, outcomes: Sequence[Outcome], scope: Scope) -> str | None:
    """Return a summary of the accepted parts.

    Return None if there are fewer than two, or if the call fails, since a report does not depend on it.
    """
    accepted = [each for each in outcomes if isinstance(each, Accepted)]
    # The embedded model takes a minute over this, and misstates the results.
    if len(accepted) < 2 or root.model.provider == "local":
        return None
    shown = accepted[:MAX_PARTS]
    share = min(MAX_CHARACTERS, prompt_capacity(root, scope) // 2) // len(shown)
    left_out = len(shown) < len(outcomes) or scope.step.count(kinds.ASIDE) > 0
    prompt = render("lead", accepted=shown, share=share, left_out=left_out)
    scope.emit("summarising", agent=root.name)
    try:
        step = keys.lead(digest([each.part.id for each in accepted]))
        return await converse(root, Query(prompt, str.strip), scope / step) or None
    except (Stop, InvalidReply):
        return None
