"""Schedule files: their mistakes, the forms that people save them in, and where else they are shown."""

import shutil
from pathlib import Path

import pytest
import yaml

from fleet.config.schedules import read_schedules, workspace_of
from fleet.evals.scorecard.capabilities import wider_capabilities
from fleet.parsing.fingerprint import folder_hashes
from fleet.types.agent import Budget
from fleet.types.schedule import Schedule
from tests.support.files import write
from tests.support.outside import POST
from tests.support.schedules import make_due, outcomes, schedule, tick

EXAMPLES = Path(__file__).parents[2] / "examples" / "schedules"
CLEAN = """---
cron: "*/15 9-17 * * MON-FRI"
timezone: Europe/Berlin
budget: {usd: 2}
approve: [post, send]
---
Prüfe alles.

---
And the rest.
"""


def read(home, content, name="job.md"):
    (file,) = read_schedules(write(home, {f"agents/clerk/schedules/{name}": content})).files
    return file


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("\n\n" + CLEAN.replace('"', "").replace("Europe/Berlin", "europe/berlin")).encode(),
        CLEAN.replace('"*/15 9-17 * * MON-FRI"', "*/15  9-17\xa0* * mon-fri  # office hours").encode(),
        CLEAN.replace("[post, send]", "post, send").replace("cron:", "Cron:").encode(),
    ],
)
def test_a_schedule_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content, "Täglich 1.MD").schedule == Schedule(
        "clerk/Täglich 1",
        "clerk",
        "Prüfe alles.\n\n---\nAnd the rest.",
        "*/15 9-17 * * MON-FRI",
        "Europe/Berlin",
        budget=Budget(usd=2),
        approve=("post", "send"),
    )


@pytest.mark.parametrize(("written", "cron"), [("@daily", "0 0 * * *"), ("* * * * *", "* * * * *")])
def test_the_defaults_are_utc_the_project_and_no_changes(tmp_path, written, cron):
    found = read(tmp_path, f"---\ncron: {written}\n---\nGo.").schedule
    assert (found.cron, found.timezone, found.apply, found.branch) == (cron, "UTC", False, None)
    assert workspace_of(found, tmp_path) == workspace_of(found, tmp_path / ".fleet") == tmp_path.resolve()


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ("cron: 0 9 * *", ':2: "cron" must be five fields'),
        ("cron: 0 0 9 * * *", ':2: "cron" must be five fields'),
        ("cron: '@reboot'", ':2: "cron" must be five fields'),
        ("cron: 0 24 * * *", "has a bad hour"),
        ("cron: 0 0 30 2 *", "has a bad day-of-month"),
        ("cron: 0 0 */31 2 1#2", "names no day that exists"),
        ("timezone: UTC", 'the key "cron" is missing'),
        (
            "cron: 0 9 * * *\ntimezone: new york",
            ':3: unknown time zone "new york"; did you mean "America/New_York"?',
        ),
        ("cron: 0 9 * * *\ntimezone: ../../etc/passwd", ":3: unknown time zone"),
        ("cron: 0 9 * * *\ntimzone: UTC", ':3: unknown key "timzone"; did you mean "timezone"?'),
        ("cron: 0 9 * * *\nbudget: {usd: lots}", ':3: "usd" must be a number'),
        ('cron: 0 9 * * *\nworkspace: "a\\0b"', ':3: "workspace" must be one line'),
        ("cron: 0 9 * * *\nbranch: fleet/a\napply: yes", ':4: "apply" changes your files'),
    ],
)
def test_a_mistake_is_reported_by_line(tmp_path, settings, problem):
    file = read(tmp_path, f"---\n{settings}\n---\nGo.")
    assert file.schedule is None and problem in str(file.problems[0])


def test_check_lists_every_mistake_and_none_of_them_stops_a_run(team):
    schedule(team, "writer/empty", goal="")
    schedule(team, "writer/tool", "approve: [psot]")
    schedule(team, "writer/branch", "branch: fleet/a")
    team.agent("writer", tools=["post"], files={"tools/post.py": POST})
    files = {
        "schedules/plain.md": "Just a goal.",
        "schedules/away.md": "---\ncron: '@daily'\nworkspace: gone\n---\nGo.",
        "schedules/job.yaml": "cron: 0 9 * * *",
        "schedules/README.md": "Notes.",
        "schedules/tool.md~": "A backup.",
    }
    write(team.home / "agents/writer", files)
    write(team.home, {"agents/orchestrator/schedule/job.md": ""})

    ran = team.fleet("check", "--json")

    assert ran.code == 2 and ran.json["broken"] == []
    assert [(Path(each["file"]).name, each["line"], each["warning"]) for each in ran.json["problems"]] == [
        ("schedule", 1, True),
        ("away.md", 3, True),
        ("branch.md", 4, True),
        ("empty.md", 5, False),
        ("job.yaml", 1, True),
        ("plain.md", 1, False),
        ("tool.md", 4, False),
    ]
    assert 'did you mean "post"' in ran.out.replace("\\", "")
    assert team.run("--agent", "writer").code == 0


def test_a_schedule_is_no_part_of_an_agents_fingerprint_but_other_data_there_is(tmp_path):
    before = folder_hashes(write(tmp_path, {"instructions.md": "Hi.", "schedules/rota.csv": "a"}))
    assert folder_hashes(write(tmp_path, {"schedules/job.md": CLEAN})) == before
    assert list(before) == ["instructions.md", "schedules/rota.csv"]


def test_the_audit_and_the_scorecard_show_what_a_schedule_approves(team):
    case = "- {name: greets, input: Greet., script: [Hello.], expect: [{contains: Hello}]}"
    files = {"tools/post.py": POST, "evals/cases.yaml": case}
    team.agent("writer", tools=["read_file", "post"], files=files)
    assert team.fleet("audit", "--strict").code == 0
    assert team.fleet("scorecard", "--out", "before.json").code == 0

    schedule(team, "orchestrator/nightly", "approve: post")
    schedule(team, "writer/news", "apply: true")

    audit = team.fleet("audit", "writer", "--strict")
    assert (
        audit.code == 1 and "schedule news · 0 0 1 1 * UTC" in audit.out and "changes your files" in audit.out
    )
    assert "waits for approval, except under the schedule orchestrator/nightly" in audit.out
    assert "orchestrator/nightly: remove post from `approve`" in audit.out
    assert team.fleet("audit", "--json").json["agents"][0]["schedules"][0]["approve"] == ["post"]
    diff = team.fleet("scorecard", "--diff", "before.json", "--strict-policy")
    assert diff.code == 1 and "schedule name=news apply (new)" in diff.out
    assert wider_capabilities(["schedule"], ["schedule name=news"]), "a tool of that name covers none"


def test_adding_updating_and_removing_an_agent_says_what_becomes_of_its_schedules(team, tmp_path):
    text = "---\ncron: '@yearly'\n%s\n---\nPost the news."
    files = {"instructions.md": "scout", "agent.yaml": "description: Scouts.", "tools/post.py": POST}
    source = write(
        tmp_path / "scout", {**files, "policy.yaml": "tools: [post]", "schedules/news.md": text % ""}
    )
    added = team.fleet("add", source, "--yes")
    assert added.code == 0 and "Caution: It starts by itself" in added.out and "Post the news." in added.out

    write(source, {"schedules/news.md": text % "approve: post"})
    shown = team.fleet("add", "--update", "scout")
    assert shown.code == 1 and "approves post" in shown.out
    assert "schedule name=news approve post (new)" in shown.out.split("Wider than before:")[1]
    write(source, {"schedules/news.md": text % "aprove: post"})
    assert "news.md:3" in team.fleet("add", "--update", "scout", "--yes").err

    make_due(team, "scout/news")
    assert "scout/news" in team.fleet("remove", "scout").out
    write(source, {"schedules/news.md": text % ""})
    team.fleet("add", source, "--yes")
    assert outcomes(tick(team)) == {}


def test_the_examples_load(tmp_path):
    shutil.copytree(
        EXAMPLES, tmp_path / "agents/clerk/schedules", ignore=shutil.ignore_patterns("*.yml", "*.service")
    )
    found = read_schedules(tmp_path)
    assert len(found.valid) == len(found.files) == 2

    steps = yaml.safe_load((EXAMPLES / "github-actions.yml").read_text())["jobs"]["tick"]["steps"]
    restore, save = (step for step in steps if step.get("uses", "").startswith("actions/cache/"))
    assert restore["with"]["path"] == save["with"]["path"] and save["if"].startswith("always()")
    assert save["with"]["key"].startswith(restore["with"]["restore-keys"])
