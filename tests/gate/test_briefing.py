"""What the planner, a worker and the grader are told of the project."""

import random
import re

from fleet.gate.briefing import repository_map
from tests.support.files import write
from tests.support.server import call
from tests.support.team import part, tagged, turns
from tests.workspace.places import committed

PROJECT = {
    "AGENTS.md": "TOP-RULE",
    "CLAUDE.md": "SHADOWED-RULE",
    "api/CLAUDE.md": "API-RULE",
    "api/v1/routes.py": "",
    "web/AGENTS.md": "WEB-RULE",
    "web/app.js": "",
    "docs/AGENTS.md": "DOCS-RULE",
    "tests/test_routes.py": "",
}
CODER = ["read_file", "write_file", "bash"]


def rules(seen):
    return re.findall(r"(\w+)-RULE", seen.messages[1]["content"])


def test_conventions_reach_those_who_use_the_workspace_and_follow_the_folders_being_changed(team):
    write(team.workspace, PROJECT)
    team.agent("coder", turns([call("bash", command="echo 1 > web/app.js")], "good"), tools=CODER)
    team.plans(part("a", "coder", "Change api/v1/routes.py."), part("b", "writer", "Write a poem.", "a"))
    assert team.run(goal="Change `api/v1/routes.py`, then write a poem.").code == 0
    assert rules(team.seen("orchestrator")[0]) == ["TOP", "API"]
    assert [rules(seen) for seen in team.seen("coder")] == [["TOP", "API"], ["TOP", "API", "WEB"]]
    assert rules(team.seen("writer")[0]) == []
    assert [rules(seen) for seen in team.seen("eval-grader")] == [["TOP", "WEB"], []]


def test_the_planner_and_the_coder_get_a_map_and_the_test_command(team):
    write(team.workspace, {**PROJECT, ".env": "A=1"})
    team.agent("coder", "good", tools=CODER)
    team.plans(part("a", "coder", "Go."))
    team.run()
    for seen in team.seen("orchestrator")[0], team.seen("coder")[0]:
        assert "api/v1/: routes.py" in tagged(seen, "map") and ".env" not in tagged(seen, "map")
        assert "pytest" in tagged(seen, "test-command")
    team.run("--agent", "coder", "--test", "make check")
    assert tagged(team.seen("coder")[-1], "test-command") == "make check"


def test_an_agent_may_opt_out_and_its_map_keeps_to_its_paths(team):
    write(team.workspace, PROJECT)
    script = turns([call("write_file", path="web/app.js", content="1")], "good")
    team.agent(
        "coder", script, tools={"glob": {"paths": ["web/**"]}, "write_file": "allow"}, conventions=False
    )
    assert team.run("--agent", "coder").code == 0
    assert not any(map(rules, team.server.seen))
    assert tagged(team.seen("coder")[0], "map") == "web/: AGENTS.md, app.js"


def test_conventions_keep_to_an_agents_paths_and_the_audit_shows_who_gets_them(team):
    write(team.workspace, PROJECT)
    team.agent("writer", tools={"read_file": {"paths": ["api/v1/*.py", "docs/**"]}})
    team.agent("lister", "good", tools=["glob"])
    task = "Compare api/v1/routes.py, web/app.js and docs."
    team.plans(part("a", "writer", task), part("b", "lister", task))
    assert team.run(goal=task).code == 0
    given = [rules(team.seen(name)[0]) for name in ("orchestrator", "writer", "lister")]
    assert given == [["TOP", "API", "DOCS"], ["TOP", "API", "DOCS"], []]
    assert team.fleet("audit").out.count("AGENTS.md or CLAUDE.md files for api/v1/*.py, docs/**") == 2


def test_conventions_survive_cuts_to_the_history(team):
    write(team.workspace, {**PROJECT, **{f"web/{n}.txt": f"word{n} " * 900 for n in range(12)}})
    reads = iter([[call("read_file", path=f"web/{n}.txt")] for n in range(12)])
    team.settings(model={"context": 8000})
    team.agent("writer", lambda seen: next(reads, "good"), tools=["read_file"])
    assert team.run("--agent", "writer").code == 0
    last = team.seen("writer")[-1]
    assert "word0 " * 900 not in last.text and rules(last) == ["TOP", "WEB"]


def test_the_users_own_file_counts_though_ignored_or_rewritten_and_no_link_leads_to_a_key(team):
    saved = {".gitignore": "CLAUDE.md\n", "CLAUDE.md": "TOP-RULE\r\n".encode("utf-16"), ".env": "A=KEY-RULE"}
    committed(write(team.workspace, {**saved, "web/AGENTS.md": "WEB-RULE", "api/a.py": ""}))
    (team.workspace / "api/AGENTS.md").symlink_to("../.env")
    changes = [call("write_file", path=path, content="Mine.") for path in ("web/AGENTS.md", "api/a.py")]
    team.agent("writer", turns(changes, "good"), tools=["write_file"])
    team.run("--agent", "writer")
    for seen in team.seen("writer")[-1], team.seen("eval-grader")[0]:
        given = re.findall(r"<conventions>\n(.*?)\n</conventions>", seen.text, re.DOTALL)
        assert given == ["TOP-RULE", "WEB-RULE"]


def test_a_map_fits_its_limit_and_names_the_top_folders():
    dice = random.Random(1)
    for count in (1, 30, 3000):
        inner = ("/".join(f"d{dice.randrange(9)}" for _ in range(dice.randrange(1, 7))) for _ in range(count))
        files = [f"{top}/{path}.py" for path in inner for top in ("src", "tests")]
        text = repository_map(files, 600)
        assert len(text) <= 600 and "src/" in text and "tests/" in text


def test_the_grader_is_told_of_a_piece_that_the_worker_parked(team):
    parks = call("park_item", task="Publish it.", reason="There is no network.")
    team.agent("writer", turns([parks], "good"), tools=["park_item"])
    team.run("--agent", "writer")
    assert tagged(team.seen("eval-grader")[0], "parked") == "Publish it. Reason: There is no network."


def test_the_grader_gets_the_lines_around_a_quotation_in_place_of_the_file(team):
    lines = [f"Filler number {n}." for n in range(900)]
    lines[450:452] = ["It is not true that **backups** run", "every night at two."]
    write(team.workspace, {"ops.md": "\n".join(lines)})
    script = turns([call("read_file", path="ops.md")], 'It says "Backups run every night".')
    team.agent("writer", script, tools=["read_file"])
    team.run("--agent", "writer")
    shown = tagged(team.seen("eval-grader")[0], "source")
    assert [line for line in shown.split("\n") if line] == ["ops.md", "[…]", *lines[445:457], "[…]"]
