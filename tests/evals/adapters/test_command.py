import asyncio
import json
import os

import pytest

from fleet.config import read_home
from fleet.evals.adapters import score_adapter
from tests.support.files import write

GREEN = '<testsuite><testcase name="a"/></testsuite>'
KEY = "sk-test-0123456789abcdef"
HANGS = "sleep 600 & echo $! > pid.tmp; mv pid.tmp pid; wait"


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, {"agents/bot/green.xml": GREEN, ".env": f"BOT_API_KEY={KEY}"})
    return tmp_path / "agents" / "bot"


def scoring(folder, command, **settings):
    write(folder, {"evals/adapter.yaml": json.dumps({"command": command, "format": "junit", **settings})})
    return score_adapter("bot", folder, read_home(folder.parents[1], os.environ).home)


def score(folder, command, **settings):
    return asyncio.run(scoring(folder, command, **settings))


def assert_ended(folder):
    with pytest.raises(ProcessLookupError):
        os.kill(int((folder / "pid").read_text()), 0)


def test_the_command_runs_in_the_folder_and_its_stderr_is_no_part_of_the_report(folder):
    row = score(folder, "echo '<testsuite>' >&2; cat green.xml")
    assert (row.ok, [(case.name, case.mode) for case in row.cases]) == (True, [("a", "adapter")])


def test_an_output_file_from_an_earlier_run_is_neither_read_nor_deleted(folder):
    for _ in range(2):
        assert score(folder, "cp green.xml out.xml", output="out.xml").ok
    assert score(folder, "true", output="out.xml").error == "the command did not write out.xml"
    assert (folder / "out.xml").exists()


def test_the_row_lists_the_folders_files_but_not_the_report(folder):
    write(folder, {"out.xml": "old"})
    assert list(score(folder, "cp green.xml out.xml", output="./out.xml").files) == ["green.xml"]


def test_a_report_in_utf_16_is_read(folder):
    write(folder, {"wide.xml": GREEN.encode("utf-16")})
    assert score(folder, "cat wide.xml").ok


@pytest.mark.parametrize(
    ("command", "settings", "error"),
    [
        ("echo broke >&2; exit 7", {"format": "eve"}, "no parseable --json output\n(log: broke)"),
        ("no-such-tool", {}, "not found"),
        ("cat green.xml; kill -9 $$", {}, "exited 137"),
        ("yes", {}, "larger than the limit"),
        ("mkfifo out", {"output": "out"}, "not a plain file"),
        ("dd if=/dev/zero of=out bs=1 count=1 seek=60000000", {"output": "out"}, "larger than the limit"),
        ("true", {"format": "jnuit"}, 'agents/bot/evals/adapter.yaml:1: unknown format "jnuit"'),
        ("cat green.xml", {"timeout": "soon"}, 'adapter.yaml:1: "timeout" must be a number'),
    ],
)
def test_a_tool_that_misbehaves_gives_a_red_row_that_names_the_cause(folder, command, settings, error):
    row = score(folder, command, **settings)
    assert row.red
    assert error in row.error


def test_a_hang_is_ended_with_all_that_it_started(folder):
    assert score(folder, f"cat green.xml; {HANGS}", timeout=2).error == "timed out after 2 s"
    assert_ended(folder)


def test_an_interrupt_ends_all_that_the_command_started(folder):
    async def interrupt():
        task = asyncio.create_task(scoring(folder, HANGS))
        while not ((folder / "pid").exists() or task.done()):
            await asyncio.sleep(0.02)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(interrupt())
    assert_ended(folder)


def test_a_server_left_behind_does_not_hold_up_the_row(folder):
    assert score(folder, "sleep 600 & echo $! > pid; cat green.xml").ok
    assert_ended(folder)


def test_the_keys_of_dotenv_do_not_reach_the_command(folder, monkeypatch):
    monkeypatch.setenv("BOT_SETTING", "given")
    assert score(folder, 'echo "[$BOT_API_KEY][$BOT_SETTING]" >&2').error.endswith("[][given])")


def test_no_key_reaches_the_row(folder):
    failure = f"<failure>{'x' * 1320}{KEY}{'y' * 2000}</failure>"
    write(folder, {"red.xml": f'<testsuite><testcase name="{KEY}">{failure}</testcase></testsuite>'})
    for command in "cat red.xml", "cat ../../.env >&2":
        shown = json.dumps(score(folder, command).to_json())
        assert "[redacted:BOT_API_KEY]" in shown
        assert KEY[:8] not in shown
