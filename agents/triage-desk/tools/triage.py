"""The tools of triage-desk."""

import asyncio

from github_api import SET_UP, GitHub
from issues import HOW_TO_EXPORT, Tracker, read_export, read_tracker
from proposals import Proposal, propose

from fleet import ToolContext, ToolError, tool

MOST_LISTED = 15
BODY_CHARACTERS = 4000
USUAL_EXPORT = "issues.json"


@tool(effect="read", network=True)
async def triage_issues(ctx: ToolContext, export: str = "") -> str:
    """List the open issues that need triage, each with any likely duplicate, labels and a reply.

    Args:
        export: A JSON file of issues. Leave it out to read the repository that is set up.
    """
    tracker = await _tracker(ctx, export)
    needed = [each for each in await asyncio.to_thread(propose, tracker) if each.is_needed]
    lines = [f"Issues read from {tracker.name}: {len(tracker.issues)}. Need triage: {len(needed)}."]
    if tracker.pull_requests:
        lines.append(f"Pull requests left out: {tracker.pull_requests}.")
    lines += map(_describe, needed[:MOST_LISTED])
    if len(needed) > MOST_LISTED:
        lines.append(f"Not listed: {len(needed) - MOST_LISTED} older issues that need triage.")
    return _findings(ctx, tracker, lines)


@tool(effect="read", network=True)
async def read_issue(ctx: ToolContext, number: int, export: str = "") -> str:
    """Give one issue's text, with what is proposed for it and the repository's labels.

    Args:
        number: The issue's number.
        export: A JSON file of issues. Leave it out to read the repository that is set up.
    """
    tracker = await _tracker(ctx, export)
    proposals = await asyncio.to_thread(propose, tracker)
    proposal = next((each for each in proposals if each.issue.number == number), None)
    if proposal is None:
        raise ToolError(f"#{number} is not among the {len(proposals)} issues read from {tracker.name}.")
    issue = proposal.issue
    body = issue.body[:BODY_CHARACTERS] + (" [cut short]" if len(issue.body) > BODY_CHARACTERS else "")
    lines = [
        _describe(proposal).removeprefix("- "),
        f"It is {'open' if issue.is_open else 'closed'}. Its labels: {', '.join(issue.labels) or 'none'}.",
        f"The repository's labels: {', '.join(tracker.labels) or 'none'}.",
        *(f"> {line}" for line in body.splitlines()),
    ]
    return _findings(ctx, tracker, lines)


@tool(effect="external", network=True)
async def post_triage(ctx: ToolContext, number: int, reply: str = "", labels: tuple[str, ...] = ()) -> str:
    """Add labels and a reply to an issue on GitHub, once a person approves. Only if the task asks for it.

    Args:
        number: The issue's number.
        reply: The comment to post.
        labels: Labels that the repository already has.
    """
    if not (reply.strip() or labels):
        raise ToolError("Give a reply, labels or both.")
    github = GitHub(ctx)
    ctx.key(github.token_name)
    if "pull_request" in await github.get(f"issues/{number}"):
        raise ToolError(f"#{number} is a pull request, so nothing was posted.")
    done = []
    if labels:
        await github.post(f"issues/{number}/labels", {"labels": _existing(labels, await github.labels())})
        done.append(f"Labelled #{number}: {', '.join(labels)}.")
    if reply.strip():
        try:
            comment = await github.post(f"issues/{number}/comments", {"body": reply})
        except ToolError as error:
            raise ToolError(" ".join([*done, f"The reply failed: {error}"])) from error
        done.append(f"Replied to #{number}: {comment['html_url']}")
    ctx.add_source(github.repo, " ".join(done))
    return " ".join(done)


def _existing(labels: tuple[str, ...], known: list[str]) -> list[str]:
    # GitHub would create a label that it does not know.
    spelling = {label.casefold(): label for label in known}
    if unknown := [label for label in labels if label.casefold() not in spelling]:
        raise ToolError(f"Nothing was posted: no label {', '.join(unknown)}. There are: {', '.join(known)}.")
    return [spelling[label.casefold()] for label in labels]


async def _tracker(ctx: ToolContext, export: str) -> Tracker:
    repo = ctx.vars.get("github_repo")
    if repo and export in ("", repo):
        github = GitHub(ctx)
        entries, is_whole = await github.pages("issues", state="all")
        return read_tracker(github.repo, entries, await github.labels(), is_whole)
    name = export or USUAL_EXPORT
    if not ctx.path(name).is_file():
        raise ToolError(f"There is no file {name}. {SET_UP}, or export the issues with: {HOW_TO_EXPORT}")
    return await asyncio.to_thread(read_export, ctx.path(name), name)


def _describe(proposal: Proposal) -> str:
    issue, original = proposal.issue, proposal.original
    twin = ""
    if original:
        twin = f" Likely duplicate of #{original.number}{'' if original.is_open else ' (closed)'}."
    labels = ", ".join(proposal.labels) or "none fits"
    return f"- #{issue.number} {issue.title[:120]}.{twin} Labels: {labels}. Reply: {proposal.reply}"


def _findings(ctx: ToolContext, tracker: Tracker, lines: list[str]) -> str:
    limit = [] if tracker.is_whole else ["Only the newest issues were read, so older ones were not compared."]
    text = "\n".join([*lines, *limit])
    ctx.add_source(tracker.name, text)
    return text
