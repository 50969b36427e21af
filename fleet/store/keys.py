"""Step keys: the one module that builds and parses them.

A key is a step's path in its run, such as `part-a/attempt-2/turn-3/call-1`. The same work always gets the
same key. Stored runs and recordings depend on these names, so none of them can change.
"""

import re
from collections.abc import Iterator

# Segments, which are appended to a step or a scope with `/`.

ANSWER = "answer"
APPROVED = "approved"
ASKED = "asked"
BRANCH = "branch"
CHANGES = "changes"
CHECKS = "checks"
CLEARED = "cleared"
COMMIT = "commit"
CONFLICT = "conflict"
DENIED = "denied"
ENDING = "ending"
FALLBACK = "fallback"
FINISHED = "finished"
FIRST = "first"
GRADING = "grading"
INTENT = "intent"
LANDED = "landed"
LANDING = "landing"
LISTED = "listed"
PASSED = "passed"
PASSED_ON = "passed-on"
PLAN = "plan"
PROGRAM = "program"
PROOF = "proof"
REFUSED = "refused"
REMOTE = "remote"
REMOTE_KEY = "key"
RESTARTED = "restarted"
REVIEW = "review"
UNPLANNED = "unplanned"
VERDICT = "verdict"


class Series:
    """Segments that share a prefix: `attempt(2)` is `attempt-2`, and `node("scan", 1)` is `node-scan-1`."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix

    def __call__(self, label: str | int, number: int | None = None) -> str:
        return f"{self.prefix}-{label}" if number is None else f"{self.prefix}-{label}-{number}"

    def matches(self, segment: str) -> bool:
        return segment.startswith(f"{self.prefix}-")

    def label(self, segment: str) -> str:
        """Return what follows the prefix."""
        return segment.removeprefix(f"{self.prefix}-")


aside = Series("aside")
attempt = Series("attempt")
call = Series("call")
call_start = Series("start")
command = Series("command")
criterion = Series("criterion")
cut_edge = Series("cut")
decision = Series("decision")
draft = Series("draft")
example = Series("example")
execution = Series("sitting")
fork = Series("fork")
lead = Series("lead")
lens = Series("lens")
lost_try = Series("lost")  # Holds only the estimated cost of a model call that failed.
node = Series("node")
output = Series("output")
part = Series("part")
pause = Series("pause")
pick = Series("pick")
round_ = Series("round")
turn = Series("turn")

# Keys at the top of a run, which all attempts share.

EXTERNAL_CALLS = "calls"
HANDOVERS = "handovers"
MCP_SERVERS = "mcp"
# The key of the private copy that stands for the workspace in a run with `--no-apply`.
RUN_COPY = "run"


def external_call(call_digest: str) -> str:
    return f"{EXTERNAL_CALLS}/{call_digest}"


def mcp_tools(agent: str, server: str, tools_digest: str) -> str:
    return f"{MCP_SERVERS}/{agent}/{server}-{tools_digest}"


def failed_item(part_id: str, label: str) -> str:
    """Return the key under which a fan-out's failed item is parked."""
    return join(aside(part_id), label)


# Parsing.

_ATTEMPT = re.compile(rf"attempt-\d+|{FALLBACK}")
_CONVERSATION = re.compile(rf"attempt-\d+|round-\d+|{FALLBACK}|{GRADING}")
_TOP_LEVEL_ATTEMPT = re.compile(r"part-[^/]+/attempt-\d+")


def join(key: str, segment: str) -> str:
    return f"{key}/{segment}" if key else segment


def parent(key: str) -> str:
    return key.rpartition("/")[0]


def last_segment(key: str) -> str:
    return key.rpartition("/")[2]


def relative(key: str, ancestor: str) -> str:
    return key.removeprefix(f"{ancestor}/")


def is_under(key: str, ancestor: str) -> bool:
    return key.startswith(f"{ancestor}/")


def is_safe_path(key: str) -> bool:
    """Whether a file named after the key would stay inside its folder."""
    return ".." not in key.split("/")


def is_external_call(key: str) -> bool:
    return is_under(key, EXTERNAL_CALLS)


def is_mcp_tools(key: str) -> bool:
    return is_under(key, MCP_SERVERS)


def is_aside(key: str) -> bool:
    return aside.matches(key)


def is_in_part(key: str) -> bool:
    return part.matches(key)


def is_landing_of(key: str, attempt_key: str) -> bool:
    return key.startswith(join(attempt_key, LANDING))


def is_planning(key: str) -> bool:
    """Whether the step belongs to the root's planning."""
    return key == PLAN or round_.matches(key)


def is_grading(key: str) -> bool:
    return f"/{GRADING}/" in key


def is_top_level_pass(key: str) -> bool:
    """Whether the step is the passing verdict of a part that is not nested in another."""
    return last_segment(key) == PASSED and is_top_level_attempt(parent(key))


def is_top_level_attempt(key: str) -> bool:
    return _TOP_LEVEL_ATTEMPT.fullmatch(key) is not None


def is_change_command(key: str) -> bool:
    """Whether the step belongs to a person's undo, apply or acceptance, and not to the run's own work."""
    return is_under(key, CHANGES)


def innermost_node(key: str) -> str | None:
    """Return the name of the graph node nearest around a step, or None if it is in no graph."""
    visits = [node.label(segment) for segment in key.split("/") if node.matches(segment)]
    return visits[-1].rpartition("-")[0] if visits else None


def sort_order(key: str) -> str:
    """Return a sort key that puts `turn-2` before `turn-10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), key)


def conversations(key: str) -> Iterator[str]:
    """Yield the keys of the steps around this one that hold a whole conversation, outermost first."""
    prefix = ""
    for segment in key.split("/"):
        prefix = join(prefix, segment)
        if _CONVERSATION.fullmatch(segment):
            yield prefix


def enclosing_parts(key: str) -> dict[str, str]:
    """Map the id of each part around a step, outermost first, to its attempt's key, or to "" if none."""
    parts: dict[str, str] = {}
    path: list[str] = []
    # A graph's visit, as in `scan-1.item-3`, is in a part's id only if it delegates work.
    visit: list[str] = []
    segments = key.split("/")
    for depth, segment in enumerate(segments, 1):
        is_attempt = _ATTEMPT.fullmatch(segment)
        if visit and (is_attempt or part.matches(segment) or node.matches(segment)):
            path, visit = [*path, ".".join(visit)], []
        if part.matches(segment):
            path.append(part.label(segment))
            parts["/".join(path)] = ""
        elif is_attempt:
            parts["/".join(path)] = "/".join(segments[:depth])
        elif visit or node.matches(segment):
            visit.append(node.label(segment))
    return parts
