"""`--review-plan`: no part starts before a yes, a correction replans, and a no is reported as one."""

import re
import shlex

import fleet as api
from tests.support.team import part, plan
from tests.support.terminal import on_screen

KEY = "sk-test-0123456789abcdefghij"


def planner(team):
    def script(seen):
        if "Only the title" in seen.text:
            return plan(part("a", "writer", "Write a title."))
        return plan(
            part("a", "writer", "Write a title."), part("b", "writer", "Write a text.\nz: forged", "a")
        )

    team.agent("orchestrator", script, subagents=["writer"])


def command(report, purpose):
    """The words of the command that a report gives for a purpose."""
    return shlex.split(re.search(rf"To {purpose}.*?: `fleet (.*?)`, then: fleet resume", report)[1])


def test_without_a_terminal_the_reports_commands_correct_the_plan_and_then_start_it(team):
    planner(team)
    waiting = team.fleet("run", "Do the job.", "--review-plan")
    assert waiting.code == 3 and not team.seen("writer")
    assert "    b: writer, after a\n        Write a text.\n        z: forged" in waiting.out
    assert len(team.fleet("resume", "--json").json["approvals"]) == 1

    corrected = team.fleet(*command(waiting.out, "correct")[:-1], f"Only the title. {KEY}")
    assert "It will be planned again." in corrected.out
    waiting = team.fleet("resume", env={"ACME_API_KEY": KEY})
    assert waiting.code == 3 and not team.seen("writer")
    asked = team.seen("orchestrator")[-1].text
    assert "- b, writer: Write a text." in asked and "Only the title. [redacted:ACME_API_KEY]" in asked

    team.fleet(*command(waiting.out, "start"))
    report = team.fleet("resume", "--json").json
    assert (report["status"], len(report["parts"]), len(team.seen("orchestrator"))) == ("done", 1, 2)
    assert [
        (len(each["parts"]), each["approved"], each["correction"]) for each in report["plan_reviews"]
    ] == [
        (2, False, "Only the title. [redacted:ACME_API_KEY]"),
        (1, True, None),
    ]


def test_a_refused_plan_is_kept_in_the_report_and_the_thread_and_is_never_started(team):
    planner(team)
    home = api.load_home(team.home)
    [approval] = home.run("Do the job.", workspace=team.workspace, review_plan=True).approvals
    assert (approval.tool, [each["id"] for each in approval.arguments["parts"]]) == ("(plan)", ["a", "b"])
    home.deny(approval.id)
    report = home.resume()
    assert (report.status, report.parts, report.error, report.json["parked"]) == ("refused", (), None, [])

    again = team.fleet("resume")
    assert again.code == 1 and "You said no to this plan" in again.out and "Write a text." in again.out
    team.fleet("show", "--html", "run.html")
    assert "Write a text." in (team.workspace / "run.html").read_text()
    assert not team.seen("writer")

    home.run("Only the title.", workspace=team.workspace, continue_from=report.run_id)
    assert "The user refused this plan" in team.seen("orchestrator")[-1].text
    assert "no plan to review" in team.run("--review-plan", "--agent", "writer").err


def test_on_a_terminal_a_correction_survives_a_kill_at_the_next_prompt(team):
    planner(team)
    with on_screen(team, "run", "Do the job.", "--review-plan") as screen:
        screen.until(r"(?s)plan of 2 parts.*type what to change\n> ")
        screen.type("Only the title, please")
        screen.until(r"(?s)plan of 1 part.*type what to change\n> ")
    assert len(team.fleet("show", "--json").json["approvals"]) == 1 and not team.seen("writer")
    with on_screen(team, "resume") as screen:
        screen.until(r"(?s)plan of 1 part.*type what to change\n> ")
        screen.type("y")
        assert screen.finish() == 0
    assert (len(team.seen("orchestrator")), len(team.seen("writer"))) == (2, 1)


def test_a_key_in_a_reason_is_stored_nowhere(team):
    key = "sk-test-0123456789abcdefghij"
    (team.home / ".env").write_text(f"ACME_API_KEY={key}\n")
    planner(team)
    [approval] = team.run("--review-plan").json["approvals"]
    denied = team.fleet("deny", approval["id"], "--reason", f"Use {key}.", "--json").json
    assert denied["reason"] == "Use [redacted:ACME_API_KEY]."
    with on_screen(team, "resume") as screen:
        screen.until("what to change")
        screen.type(f"Still {key}.")
        screen.until("(?s)what to change.*what to change")
    assert len(list(team.home.glob("state/runs/*/decisions/*.json"))) == 2
    assert not any(key.encode() in path.read_bytes() for path in team.home.glob("state/**/*.json*"))
