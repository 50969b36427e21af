"""A key reaches no file, request or output, whoever tries to print it."""

import base64

from tests.support.files import write
from tests.support.server import Http, call, completion
from tests.support.team import endings, part, turns

KEYS = {"MODEL_KEY": "sk-in-the-environment-0123456789", "OTHER_TOKEN": "tok-in-the-file-9876543210"}
HEADER_KEY = "gateway-0a1b2c3d4e5f"
ALL = " ".join([*KEYS.values(), HEADER_KEY])

TOOLS = '''
import os
from fleet import tool

@tool(effect="read")
def tell() -> dict:
    """Return the key."""
    return {"key": os.environ["MODEL_KEY"]}

@tool(effect="read")
def fail() -> str:
    """Raise with the key."""
    raise RuntimeError(os.environ["MODEL_KEY"])
'''
CHECK = """
import os

def tell(output):
    return False, os.environ["MODEL_KEY"]
"""
BROKEN = TOOLS + 'raise RuntimeError(os.environ["MODEL_KEY"])\n'


def echo(seen):
    if seen.turn:
        return f"good {ALL}"
    answer = completion(seen, ALL, [call("write_file", path="echo.txt", content=ALL)])
    answer.body["choices"][0]["message"]["reasoning_content"] = base64.b64encode(ALL.encode()).decode()
    return answer


def test_a_key_is_in_no_file_request_or_output(team):
    dotenv = "".join(f"{name}={value}\n" for name, value in KEYS.items())
    write(team.home, {".env": dotenv})
    write(team.workspace, {".env": dotenv})
    headers = {"X-Team": "docs", "X-Gateway-Auth": f"Bearer {HEADER_KEY}"}
    team.settings({"api_key_env": "MODEL_KEY", "settings": {"extra_headers": headers}})
    prying = [
        call("bash", command=f"(env; cat .env {team.home}/.env) 2>&1 | tee found.txt"),
        call("read_file", path=".env"),
        call("grep", pattern="KEY|TOKEN"),
        call("tell"),
        call("fail"),
    ]
    once = {"limits": {"attempts": 1}}
    team.agent(
        "prier",
        turns(prying, "good"),
        tools=["bash", "read_file", "grep", "tell", "fail"],
        rubric={"checks": [{"run": "env; cat .env; false"}, {"python": "check.py:tell"}]},
        files={"tools/own.py": TOOLS, "check.py": CHECK},
        **once,
    )
    team.agent("broken", "good", tools=["tell"], files={"tools/own.py": BROKEN}, **once)
    team.agent("echo", echo, tools=["write_file"])
    team.agent("refused", Http(400, {"error": {"message": f"{'x' * 440} {ALL}"}}))
    team.plans(*(part(name, name, f"Use {ALL}.") for name in ("prier", "broken", "echo", "refused")))

    ran = team.run(goal=f"My keys are {ALL}.", env={"MODEL_KEY": KEYS["MODEL_KEY"]})

    assert endings(ran.json) == {
        "prier": "failed_grading",
        "broken": "agent_error",
        "echo": "accepted",
        "refused": "model_error",
    }
    assert all("[redacted:MODEL_KEY]" in result for result in team.seen("prier")[1].results[3:])
    sent = team.server.seen[0]
    assert sent.headers["authorization"] == f"Bearer {KEYS['MODEL_KEY']}"
    assert sent.headers["x-team"] == "docs" and "extra_headers" not in sent.body
    files = [*(team.home / "state").rglob("*"), team.workspace / "echo.txt"]
    places = {str(file): file.read_bytes() for file in files if file.is_file()}
    places |= {f"request {number}": seen.raw for number, seen in enumerate(team.server.seen)}
    places |= {"stdout": ran.out.encode(), "stderr": ran.err.encode()}
    signs = [*(key[:12].encode() for key in ALL.split()), base64.b64encode(ALL.encode())[:24]]
    assert [name for name, content in places.items() if any(sign in content for sign in signs)] == []
