"""Small fake programs, and agent folders that run them. Nothing that they say comes from a model."""

import textwrap

import pytest
import yaml

from fleet.workspace.sandbox import bubblewrap

needs_bubblewrap = pytest.mark.skipif(bool(bubblewrap.problem()), reason="this machine has no bubblewrap")

TEXT = """import os, sys, time
from pathlib import Path
task = sys.stdin.read()
"""
# An ACP agent without the SDK. What follows it runs once the prompt has come.
ACP = """import json, os, sys, time
from pathlib import Path

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

def receive():
    return json.loads(sys.stdin.readline() or sys.exit())

def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})

def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})

def request(method, **params):
    send(id="r", method=method, params={"sessionId": "s", **params})
    return receive()

def may(title):
    kinds = "allow_always", "allow_once", "reject_once"
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
    call = {"toolCallId": str(time.time()), "title": title}
    answer = request("session/request_permission", toolCall=call, options=options)
    return answer["result"]["outcome"]["optionId"]

def end(stopReason="end_turn", **fields):
    send(id=prompt["id"], result={"stopReason": stopReason, **fields})
    receive()

hello = receive()
send(id=hello["id"], result={"protocolVersion": 1, "agentInfo": {"name": "fake", "version": "1"}})
send(id=receive()["id"], result={"sessionId": "s"})
prompt = receive()
task = prompt["params"]["prompt"][0]["text"]
"""


def program(
    team, script, protocol="text", *, name="coder", policy=None, checks=None, rubric=None, **settings
):
    """Add an agent whose program runs `script`, with its prompt in `task`. By default no model judges it."""
    source = {"text": TEXT, "acp": ACP}[protocol] + textwrap.dedent(script)
    team.agent(
        name,
        rubric=rubric or {"checks": checks or [{"not_contains": "bad"}]},
        files={"fake.py": source, "policy.yaml": yaml.safe_dump({"program": policy or {}})},
        program={"command": ["python3", "fake.py"], "protocol": protocol},
        **settings,
    )


def stored(team):
    """All that the home's state holds."""
    return b"".join(path.read_bytes() for path in (team.home / "state").rglob("*") if path.is_file())
