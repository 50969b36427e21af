"""The scripted model: what it answers to each request, and whether the caller did the whole job."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

Json = dict[str, Any]

WORKER_CALLS = 3
OBJECTION = "The balance leaves out some entries."
SUMMARY = "Every account was reported."


@dataclass(frozen=True)
class Job:
    """`delay` is the seconds that a call for a part takes.

    With `retry_turns`, the first part fails its grading once, and its second attempt takes that many calls.
    With `stream`, every reply is asked for and sent as a stream.
    """

    parts: int
    delay: float = 0.0
    retry_turns: int = 0
    stream: bool = False

    def calls(self) -> Counter["Call"]:
        """Every call that the job takes. Each is made exactly once."""
        attempts = [(part, 1, WORKER_CALLS) for part in range(self.parts)]
        if self.retry_turns:
            attempts.append((0, 2, self.retry_turns))
        calls = Counter(Call(kind) for kind in ("plan", "plan verdict", "summary"))
        for part, attempt, turns in attempts:
            calls.update(Call("work", part, attempt, turn) for turn in range(1, turns + 1))
            calls[Call("verdict", part, attempt)] += 1
        return calls


class Call(NamedTuple):
    kind: str
    part: int = 0
    attempt: int = 0
    turn: int = 0


def answer(job: Job, request: Json) -> tuple[Call, Json]:
    """Which call this is, and the reply. Raises `ValueError` if the request lacks what it should hold."""
    if bool(request.get("stream")) != job.stream:
        raise ValueError(f"the request's stream should be {job.stream}")
    system, prompt, *later = request["messages"]
    text = prompt["content"]
    if system["content"].startswith("You are a clerk"):
        return _work(job, text, later, request.get("tools", []))
    if system["content"].startswith("You turn a goal into a plan"):
        if "The balance of account" in text:
            return Call("summary"), {"content": SUMMARY}
        parts = [
            {
                "id": f"p{n:04}",
                "agent": "clerk",
                "task": f"Report the balance of account {n:04}.",
                "needs": [],
            }
            for n in range(job.parts)
        ]
        return Call("plan"), {"content": json.dumps({"question": None, "parts": parts})}
    if found := re.search(r"The balance of account (\d+) is 0, at attempt (\d)", text):
        call = Call("verdict", int(found[1]), int(found[2]))
        return call, _verdict(["answered"], not (job.retry_turns and (call.part, call.attempt) == (0, 1)))
    if f"account {job.parts - 1:04}" not in text:
        raise ValueError("the grader was shown neither a worker's answer nor the plan")
    return Call("plan verdict"), _verdict(["coverage", "fidelity"], True)


def _work(job: Job, prompt: str, later: list[Json], tools: list[Json]) -> tuple[Call, Json]:
    task = re.search(r"Report the balance of account (\d+)", prompt)
    if not task or [tool["function"]["name"] for tool in tools] != ["look_up"]:
        raise ValueError("a worker lacks its task or its tool")
    results = [message["content"] for message in later if message["role"] == "tool"]
    if results != [f"Entry {task[1]}-{n}: " + "paid in full, " * 35 for n in range(1, len(results) + 1)]:
        raise ValueError("a worker's history lacks a tool's whole result")
    call = Call("work", int(task[1]), 2 if OBJECTION in prompt else 1, len(results) + 1)
    if call.turn == (WORKER_CALLS if call.attempt == 1 else job.retry_turns):
        return call, {"content": f"The balance of account {task[1]} is 0, at attempt {call.attempt}."}
    function = {"name": "look_up", "arguments": json.dumps({"entry": f"{task[1]}-{call.turn}"})}
    tool_call = {
        "id": f"call_{call.part}_{call.attempt}_{call.turn}",
        "type": "function",
        "function": function,
    }
    return call, {"content": None, "tool_calls": [tool_call]}


def _verdict(criteria: list[str], passed: bool) -> Json:
    summary = "It does what was asked." if passed else OBJECTION
    scores = [{"name": name, "justification": summary, "score": 5 if passed else 1} for name in criteria]
    return {"content": json.dumps({"criteria": scores, "summary": summary})}
