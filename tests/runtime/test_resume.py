import asyncio
import os
import resource
import signal

import pytest

from benchmarks import kills
from fleet.store.journal import Journal
from tests.support.files import write
from tests.support.outside import journal_of, poster, posts, started, until
from tests.support.server import Http, call
from tests.support.team import endings, part, plan, turns


@pytest.mark.parametrize(
    ("name", "parked", "file", "content"),
    [
        ("plan", ["blocked", "failed_grading"], "inner.txt", "x\ny\n"),
        ("plan, --no-apply", ["blocked", "failed_grading"], "inner.txt", None),
        ("graph", ["declined"], "inner.txt", "x\n"),
        ("retry", ["failed_grading"], "inner.txt", "x\n"),
    ],
)
def test_a_killed_run_ends_as_an_undisturbed_one(name, parked, file, content):
    with kills.prepared(name) as trial:
        assert [reason for _, reason, _ in trial.expected["parked"]] == parked
        assert trial.expected["files"].get(file) == content
        assert content or "+x\n+y\n" in trial.expected["patch"]
        for seed in (0, 1):
            trial.kill_and_go_on(seed)


def test_a_journal_cut_at_any_byte_keeps_its_whole_lines_and_resumes(team, tmp_path):
    first = team.run("--agent", "writer").json
    whole, cut = journal_of(team).read_bytes(), tmp_path / "cut.jsonl"
    for size in range(len(whole)):
        cut.write_bytes(whole[:size])
        if size > whole.index(b"\n"):
            Journal.open(cut).close()
            assert cut.read_bytes() == whole[: whole.rfind(b"\n", 0, size) + 1]
    for size in (5, len(whole) // 2):
        journal_of(team).write_bytes(whole[:size])
        assert team.fleet("resume", "--json").json["parts"] == first["parts"]


def test_a_forgotten_step_that_is_done_again_takes_its_place_at_the_end(tmp_path):
    async def fill(journal):
        for key, kind in [("a", "intent"), ("b", "intent"), ("a", "forgotten"), ("a", "intent")]:
            await journal.add(key, kind, None)
        journal.close()

    asyncio.run(fill(Journal.open(tmp_path / "journal")))
    assert [entry.key for entry in Journal.read(tmp_path / "journal")] == ["b", "a"]


def test_a_full_disk_stops_the_run_with_the_way_on_and_damages_nothing(team):
    team.scripts["writer"] = "good " * 2000

    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    words = "run", "x", "--agent", "writer"
    with started(team, *words, env={"PYTHONDONTWRITEBYTECODE": "1"}, preexec_fn=fill_up) as process:
        _, err = process.communicate()
    assert process.returncode == 2 and "Traceback" not in err
    assert "cannot write" in err and "journal.jsonl" in err and "fleet resume" in err
    assert team.fleet("resume", "--json").json["status"] == "done"


def test_a_state_folder_that_cannot_be_written_stops_the_run_before_it_spends(team):
    state = team.home / "state"
    state.mkdir(0o555)
    if os.access(state, os.W_OK):  # Root writes anywhere, but not through a file.
        write(state, {"runs": ""})
    ran = team.run()
    assert ran.code == 2 and f"cannot write {state}" in ran.err
    assert not team.server.seen


def test_a_run_is_held_by_one_process_and_ctrl_c_ends_its_children(team):
    command = "while true; do echo x >> beat; sleep 0.05; done"
    team.agent("writer", turns([call("bash", command=command)], "good"), tools=["bash"])
    with started(team, "run", "x", "--agent", "writer") as process:
        (beat,) = until(lambda: list(team.home.glob("state/runs/*/copies/*/workspace/beat")))
        second = team.fleet("resume")
        assert second.code == 2 and "running in another process" in second.err
        assert "running (1 unfinished)" in team.fleet("show").out
        process.send_signal(signal.SIGINT)
        _, err = process.communicate()
    way_on, size = f"fleet resume {journal_of(team).parent.name}", beat.stat().st_size
    assert process.returncode == 130 and way_on in err
    shown = team.fleet("show").out
    assert "interrupted" in shown and way_on in shown
    assert beat.stat().st_size == size


def test_an_external_call_that_was_cut_short_waits_for_a_person(team):
    poster(team, turns([call("post", text="hi")], "good"))
    tool = team.home / "agents/poster/tools/post.py"
    tool.write_text(tool.read_text().replace("0.03", "600"))
    with started(team, "run", "x", "--agent", "poster", "--approve", "post"):
        until(lambda: posts(team))
    ran = team.fleet("resume", "--json")
    assert ran.code == 3 and "cut short" in ran.json["approvals"][0]["note"]
    assert posts(team) == ["hi"]


def test_a_question_is_answered_on_resume(team):
    asks = {"question": "Which one?", "parts": []}
    team.scripts["orchestrator"] = lambda seen: (
        plan(part("a", "writer", "x")) if "blue" in seen.text else asks
    )
    ran = team.run("--agent", "orchestrator")
    assert (ran.code, ran.json["question"]) == (3, "Which one?")
    assert endings(team.fleet("resume", "--answer", "The blue one", "--json").json) == {"a": "accepted"}


def test_an_edited_agent_is_named_and_only_its_unfinished_attempts_restart(team):
    poster(team, lambda seen: [call("post", text="old")] if seen.turn == 0 else "good")
    team.plans(part("a", "writer", "x"), part("b", "poster", "y"))
    first = team.run().json
    write(team.home, {"agents/poster/instructions.md": "new", "agents/writer/instructions.md": "unused"})
    team.scripts["new"] = "good, with no post"
    refused = team.fleet("resume")
    assert refused.code == 2 and "agents/poster/instructions.md" in refused.err
    assert "--restart-edited" in refused.err

    report = team.fleet("resume", "--restart-edited", "--json").json
    assert (report["status"], report["approvals"]) == ("done", [])
    assert [seen.turn for seen in team.seen("new")] == [0]
    assert report["usage"]["calls"] == len(team.server.seen) > first["usage"]["calls"]
    assert team.fleet("resume").code == 0


def test_a_larger_budget_or_a_mended_model_needs_no_flag(team):
    team.agent("writer", budget={"tokens": 1})
    assert endings(team.run("--agent", "writer").json) == {"a": "budget"}
    team.agent("writer", budget={"tokens": 100_000})
    team.settings(model={"base_url": team.server.url.replace("/v1", "/mended/v1")})
    report = team.fleet("resume", "--json").json
    assert (report["status"], report["parked"], len(team.seen("writer"))) == ("done", [], 1)


def test_a_failed_run_says_what_to_do_once(team):
    team.scripts["orchestrator"] = Http(401, {"error": {"message": "No such key"}})
    ran = team.fleet("run", "x")
    said = ran.out + ran.err
    assert ran.code == 1 and said.count("No such key") == said.count("fleet resume") == 1


def test_a_librarys_warning_is_one_line(team):
    poster(team, turns([call("post", text="hi")], "good"))
    tool = team.home / "agents/poster/tools/post.py"
    tool.write_text(tool.read_text() + '\nimport warnings\nwarnings.warn("old\\nand slow")\n')
    err = team.run("--agent", "poster", "--approve", "post").err
    assert "warning: old and slow\n" in err and "UserWarning" not in err
