"""`fleet chat`, typed at on a pseudo-terminal that turns Ctrl-C into a signal as a real one does."""

import contextlib
import fcntl
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import termios
import threading
from pathlib import Path

from tests.support.command import FLEET
from tests.support.files import write
from tests.support.server import HANG, call
from tests.support.team import part, tagged, turns
from tests.support.terminal import Screen

KEY = "sk-test-0123456789abcdefghij"
UP, CTRL_C, CTRL_D = "\x1b[A", "\x03", "\x04"
# The prompt turns bracketed paste on once it reads keys.
READY = "\x1b[?2004h"


class ChatScreen(Screen):
    def press(self, keys, until=None):
        """Send keys. Return what is printed up to the pattern, or else up to the next prompt."""
        start = len(self.raw)
        os.write(self._descriptor, keys.encode())
        while not re.search(until or re.escape(READY), self.raw[start:]):
            assert self._read(), self.raw
        return re.sub(r"\x1b\[[\d;?]*\w", "", self.raw[start:])

    def enter(self, line, until=None):
        return self.press(f"{line}\r", until)


@contextlib.contextmanager
def chatting(team, *words, **env):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (40, 160))
    kept = {name: value for name, value in os.environ.items() if name not in ("CI", "COLUMNS", "LINES")}
    # Nothing here answers a request for the cursor's position.
    env = {**kept, "TERM": "xterm", "PYTHONUTF8": "1", "PROMPT_TOOLKIT_NO_CPR": "1", **env}

    def take_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    with subprocess.Popen(
        [*FLEET, "chat", "--home", team.home, *words],
        cwd=team.workspace,
        env=env,
        start_new_session=True,
        preexec_fn=take_terminal,
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
    ) as process:
        os.close(theirs)
        try:
            screen = ChatScreen(process, ours)
            screen.press("")
            yield screen
        finally:
            process.kill()
            os.close(ours)


def hanging(team):
    """Have the writer hang. Return the event that is set when it is asked."""
    asked = threading.Event()
    team.scripts["writer"] = lambda seen: asked.set() or HANG
    return asked


def test_goals_form_a_thread_and_neither_errors_nor_ctrl_c_lose_the_prompt(team):
    team.plans(part("a", "writer", "Write."))
    with chatting(team, ACME_API_KEY=KEY) as chat:
        chat.press("/he\t", "lp")
        assert "Add up the runs" in chat.enter("")
        assert 'no command /cots; did you mean "cost"?' in chat.enter("/cots")
        assert "Nothing has run in this chat yet" in chat.enter("/show")
        assert "No such option" in chat.enter("/parked --nonsense")
        chat.press(f"never sent{CTRL_C}")
        assert not team.server.seen

        assert "done (1 accepted)" in chat.enter(f"First, with {KEY}.")
        asked = hanging(team)
        chat.enter("Second.", "writer")
        assert asked.wait(60)
        assert "Interrupted." in chat.press(CTRL_C)
        assert "First, with [redacted:ACME_API_KEY]." in tagged(team.seen("writer")[-1], "earlier-runs")

        team.scripts["writer"] = "good work"
        team.run("--agent", "writer", goal="From another terminal.")
        resumed = chat.enter("/resume")
        assert "Goal: Second." in resumed and "done (1 accepted)" in resumed
        assert re.search(r"\(total\) +2 +2 +0 +6 calls.*price unknown", chat.enter("/cost"))

        team.agent("writer", limits={"turns": "many"})
        assert "agents/writer/agent.yaml" in chat.enter("Third.")
        team.agent("writer", "bad work")
        chat.enter("/new")
        chat.enter(" /etc is a goal.")
        assert tagged(team.seen("orchestrator")[-1], "goal") == "/etc is a goal."
        assert not tagged(team.seen("orchestrator")[-1], "earlier-runs")
        assert "1 parked item" in chat.enter("fleet parked")
        assert "no command /doctor" in chat.enter("fleet doctor")
        chat.press(CTRL_D, "fleet chat --continue-from")
        assert chat.finish() == 0

    lines = json.loads((team.home / "state/chat.json").read_text())["lines"]
    assert lines[4:6] == ["First, with [redacted:ACME_API_KEY].", "Second."]
    assert (team.home / "state/.gitignore").exists()


def test_a_plan_and_a_call_are_approved_in_place_and_the_changes_are_shown_and_undone(team):
    def coder(seen):
        name = "second" if tagged(seen, "earlier-runs") else "first"
        return turns([call("write_file", path=f"{name}.txt", content=f"{name} line\n")], "good")(seen)

    team.agent("coder", coder, tools=[{"write_file": "ask"}])
    team.plans(part("a", "coder", "Write a file."))
    with chatting(team, "--review-plan") as chat:
        for goal in ("One.", "Two."):
            chat.enter(goal, r"what to change\r\n> ")
            chat.enter("y", r"Allow it\?.*\r\n> ")
            assert "done (1 accepted)" in chat.enter("y")
        assert "+second line" in chat.enter("/diff")
        chat.enter("/undo")
        assert [path.name for path in team.workspace.iterdir()] == ["first.txt"]
        chat.enter("/undo")
        assert not list(team.workspace.iterdir())
        chat.enter("/apply")
        assert [path.name for path in team.workspace.iterdir()] == ["first.txt"]
        assert "List these commands" in chat.enter("help")
        chat.enter("exit", "To come back")
        assert chat.finish() == 0


def test_stored_history_is_recalled_and_sigterm_ends_the_chat_and_not_only_its_run(team):
    shutil.copytree(Path(__file__).parents[1] / "formats/chat-1", team.home / "state")
    asked = hanging(team)
    with chatting(team, "--agent", "writer") as chat:
        chat.press(UP, "Write a title")
        chat.enter("", "writer")
        assert asked.wait(60)
        chat.process.terminate()
        assert chat.finish() == 130
    assert tagged(team.seen("writer")[0], "task") == "Write a title."


def test_a_chat_needs_a_terminal_and_leaves_a_newer_history_alone(team):
    assert "fleet run --continue" in team.fleet("chat").err
    write(team.home, {"state/chat.json": '{"version": 2}'})
    with chatting(team, "--agent", "writer") as chat:
        assert "needs a newer Fleet" in chat.raw
        assert "done (1 accepted)" in chat.enter("Write.")
    assert (team.home / "state/chat.json").read_text() == '{"version": 2}'
