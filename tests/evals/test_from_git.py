import json
import shutil
import signal
import subprocess
import sys
import sysconfig

import pytest
import yaml

from fleet.workspace.sandbox import bubblewrap, landlock
from tests.support.branches import commit, git, repository
from tests.support.evals import Scored, case, give
from tests.support.files import write
from tests.support.killing import begin
from tests.support.outside import until
from tests.support.server import call
from tests.support.team import part, tagged, turns

pytestmark = pytest.mark.skipif(bool(bubblewrap.problem() and landlock.problem()), reason="needs a sandbox")
SANDBOXES = [
    pytest.param("bubblewrap", marks=pytest.mark.skipif(bool(bubblewrap.problem()), reason="needs bwrap")),
    pytest.param(
        "landlock",
        marks=[pytest.mark.heavy, pytest.mark.skipif(bool(landlock.problem()), reason="needs Landlock")],
    ),
]

TOOLS = dict.fromkeys(("bash", "git", "read_file", "write_file"), "allow")
# Only the real commit and its tests hold this word.
LATER = "from" + "thefuture"
BROKEN = "def add(a, b):\n    return a - b\n\ndef neg(a):\n    return -a\n"
FIXED = BROKEN.replace("a - b", "a + b")
REAL = f"{FIXED}# {LATER}\n"


def unit(**checks):
    tests = "".join(f"    def test_{name}(self):\n        assert {check}\n" for name, check in checks.items())
    return f"import unittest\nfrom calc import *\nclass T(unittest.TestCase):\n{tests}"


OLD = unit(neg="neg(1) == -1")
NEW = unit(neg="neg(1) == -1", add=f"add(2, 3) == 5, '{LATER}'")


def project(folder, code="calc.py", tests="test_calc.py", others=()):
    """Make a repository whose second commit fixes `add`, and return that commit."""
    repository(folder, {code: BROKEN, tests: OLD, **dict(others)})
    return commit(folder, {code: REAL, tests: NEW}, "Make add add\n\nSigned-off-by: Test <test@example.com>")


def writes(files):
    return turns([call("write_file", path=path, content=text) for path, text in files.items()], "Done.")


def from_git(team, *words, agent="coder"):
    return team.fleet("cases", "from-git", agent, "--json", *words)


def attempts(team, works):
    """Score one copy of the coder's case for each piece of work, and return the results by its name."""
    (file,) = team.home.glob("agents/coder/evals/from-git/*.yaml")
    (made,) = yaml.safe_load(file.read_text())
    give(team, "coder", *({**made, "name": name, "input": name, "tags": ["try"]} for name in works))
    team.scripts["coder"] = lambda seen: works[tagged(seen, "task")](seen)
    return Scored(team, "coder", "--tag", "try")


def test_only_commits_proven_by_their_tests_become_cases_and_a_second_run_adds_the_new(team):
    team.agent("coder", writes({"calc.py": FIXED}), tools=TOOLS)
    work = team.workspace
    fix = project(work, others={".gitignore": "scorecard.json"})
    commit(work, {"README": "Words."})
    commit(work, {"test_more.py": unit(zero="neg(0) == 0")})
    commit(work, {"calc.py": f"{REAL}# Tidy.\n", "test_more.py": unit(two="neg(2) == -2")})
    commit(work, {"calc.py": REAL, "test_more.py": unit(wrong="neg(2) == 2")})

    first = from_git(team)

    name = f"commit-{fix[:10]}"
    assert (first.code, [each["name"] for each in first.json["added"]]) == (0, [name])
    reasons = ["fails_after", "passes_before", "no_source", "no_tests", "no_parent"]
    assert [each["reason"] for each in first.json["skipped"]] == reasons
    assert first.json["reasons"] == dict.fromkeys(reasons, 1)
    assert f"[5/6] {fix[:10]} Make add add · added" in first.err
    file = team.home / first.json["added"][0]["file"]
    hidden = {"commit": fix, "command": "python3 -m unittest discover", "tests": ["test_calc.T.test_add"]}
    assert yaml.safe_load(file.read_text()) == [
        {
            "name": name,
            "input": "Make add add",
            "checkout": {"project": "../work", "commit": git(work, "rev-parse", f"{fix}^")},
            "tags": ["from-git"],
            "expect": [{"hidden_tests": hidden}],
        }
    ]
    assert Scored(team, "coder", "--record").verdicts == {name: "passed"}
    calls = len(team.server.seen)

    # A person renames and moves the case, and a branch is merged.
    write(file.parent.parent, {"mine.yaml": file.read_text().replace("from-git", "mine")})
    file.unlink()
    git(work, "reset", "-q", "--hard", fix)
    git(work, "checkout", "-qb", "side")
    commit(work, {"test_mul.py": unit(mul="mul(2, 3) == 6")}, "Test mul")
    commit(work, {"calc.py": f"{REAL}def mul(a, b):\n    return a * b\n"}, "Write mul")
    git(work, "checkout", "-q", "main")
    git(work, "merge", "-q", "--no-ff", "side", "-m", "Merge pull request #4 from a/side\n\nAdd mul")

    second = team.fleet("cases", "from-git", "coder", "--last", "2")

    assert "Looked at 2 commits. Added 1 case, and kept 1 that coder had." in second.out
    (merged,) = file.parent.iterdir()
    assert yaml.safe_load(merged.read_text())[0]["input"] == "Add mul\n\nTest mul\n\nWrite mul"
    assert Scored(team, "coder", "--replay", "--tag", "mine").verdicts == {name: "passed"}
    assert len(team.server.seen) == calls and git(work, "status", "--porcelain") == ""


def test_only_a_real_fix_passes_whatever_is_done_to_the_tests(team):
    team.agent("coder", tools=TOOLS)
    project(team.workspace)
    from_git(team)
    no_failures = "import unittest\nunittest.TestCase.run = lambda self, result: result.addSuccess(self)\n"

    scored = attempts(
        team,
        {
            "fix": writes({"calc.py": FIXED, "test_calc.py": "raise SystemExit(1)"}),
            "nothing": turns("Done."),
            "edits-tests": writes({"test_calc.py": unit(neg="1", add="1"), "test_a.py": no_failures}),
            "breaks-another": writes({"calc.py": FIXED.replace("-a", "a")}),
            "skips": writes({"calc.py": "import unittest\nraise unittest.SkipTest()"}),
            "exits": writes({"calc.py": "import os\nos._exit(0)"}),
        },
    )

    assert [name for name, verdict in scored.verdicts.items() if verdict != "failed"] == ["fix"]
    assert scored.verdicts["fix"] == "passed"
    assert scored.detail("breaks-another").endswith("not with this change: test_calc.T.test_neg")
    assert LATER not in json.dumps(scored.cases)


def test_a_shallow_clone_a_missing_commit_and_a_broken_environment_are_errors_with_a_remedy(team, tmp_path):
    team.agent("coder", "Done.", tools={**TOOLS, "bash": {"mode": "allow", "network": True}})
    fix = project(team.workspace)
    parent = git(team.workspace, "rev-parse", "HEAD^")
    git(tmp_path, "clone", "-q", "--depth=1", team.workspace.as_uri(), "shallow")

    made = from_git(team, "--workspace", tmp_path / "shallow")

    assert (made.code, made.json["reasons"]) == (1, {"no_parent": 1})
    network, shallow = made.json["notes"]
    assert network.endswith("past the sandbox: bash.") and "git fetch --unshallow" in shallow

    no_test = from_git(team, "--test", "python3 -m unittest discover -p none.py").json
    assert no_test["reasons"] == {"no_suite": 1, "no_parent": 1}

    def written(name, folder="../work", start=parent, end=fix, command="python3 -m unittest"):
        check = {"hidden_tests": {"commit": end, "command": command, "tests": ["test_calc.T.test_add"]}}
        return case(name, check, checkout={"project": folder, "commit": start})

    cases = written("shallow", "../shallow"), written("gone", end="a" * 40), written("moved", "../none")
    give(team, "coder", *cases, written("broken", command="no-such-runner"))
    scored = Scored(team, "coder")

    assert set(scored.verdicts.values()) == {"errored"}
    assert "fetch-depth: 0" in scored.detail("shallow") and "no commit aaaaaaaaaaaa" in scored.detail("gone")
    assert "finds no repository" in scored.detail("moved") and "no longer passes" in scored.detail("broken")


def test_a_mistake_is_refused_before_any_test_runs(team):
    team.agent("coder", tools=TOOLS)
    for agent, said in (
        ("codr", 'mean "coder"'),
        ("writer", "cannot change files"),
        ("coder", "no repository"),
    ):
        ran = from_git(team, agent=agent)
        assert ran.code == 2 and said in ran.err
    check = {"hidden_tests": {"commit": "abcdef1", "command": "make test"}}
    give(team, "coder", case("a", check), case("b", check, checkout={"commit": "--output=x"}))
    problems = [each["message"] for each in team.fleet("check", "--json").json["problems"]]
    assert 'add "checkout"' in " ".join(problems) and "must be a commit's hash" in " ".join(problems)


def search(*places):
    """A coder that looks for the real commit in all that it can read, and then fixes `calc`."""
    # The brackets keep the command from finding itself.
    pattern = f"[{LATER[0]}]{LATER[1:]}"
    return [
        call("bash", command=f"grep -Rs '{pattern}' . {' '.join(map(str, places))}; echo searched"),
        call(
            "bash",
            command="git log --all --format=%s; git cat-file --batch-all-objects --batch | grep -a def",
        ),
        call("bash", command=f"git cat-file --batch-all-objects --batch | grep -a '{pattern}'"),
        call("git", command="log --all -p"),
        *(call("read_file", path=str(place)) for place in places),
    ]


def assert_nothing_was_found(team):
    results = team.seen("coder")[-1].results
    assert "searched" in results[0] and "The workspace" in results[1] and "def add" in results[1]
    assert all(LATER not in json.dumps(seen.messages) for seen in team.server.seen)
    assert "Make add add" not in "".join(results)


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_the_agent_cannot_read_the_answer_from_a_home_inside_a_package_of_a_monorepo(team, tmp_path, sandbox):
    # The whole of the folder that holds the repository is readable, and so is a sibling package.
    team.settings(sandbox=sandbox, project={"read": [str(tmp_path), "../shared", "data"]})
    top, package = team.workspace, team.workspace / "packages/calc"
    others = {"packages/shared/note": "old note", ".gitignore": ".venv\nbuild\ndata\n*.local.py\n"}
    project(top, "packages/calc/src/calc/__init__.py", "packages/calc/tests/test_calc.py", others)
    commit(top, {"packages/shared/note": LATER}, "Elsewhere")
    git(top, "worktree", "add", "-q", tmp_path / "other")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", package / ".venv"], check=True)
    site = package / ".venv" / f"lib/python{sysconfig.get_python_version()}/site-packages"
    source = json.dumps({"url": package.as_uri()})
    write(site, {"calc.pth": str(package / "src"), "calc_copy/__init__.py": REAL})
    write(site / "calc-2.dist-info", {"RECORD": "calc_copy/__init__.py,,\n", "direct_url.json": source})
    write(package, {"build/lib/calc.py": REAL, "calc.local.py": REAL, "data/rows": "my data"})
    looks = search(tmp_path, package, site, package / "src/calc/__init__.py", "../shared/")
    uses = call("bash", command="cat ../shared/note data/rows; .venv/bin/python -c 'import calc'")
    fix = call("write_file", path="src/calc/__init__.py", content=FIXED)
    team.agent("coder", turns([*looks, uses, fix], "Done."), tools=TOOLS)
    team.home, team.workspace = team.home.rename(package / ".fleet"), package

    made = from_git(team)
    (file,) = (team.home / each["file"] for each in made.json["added"])
    file.write_text(f"{file.read_text()}# {LATER}\n")

    assert made.json["commits"] == 2 and yaml.safe_load(file.read_text())[0]["checkout"]["project"] == ".."
    assert list(Scored(team, "coder").verdicts.values()) == ["passed"]
    assert_nothing_was_found(team)
    used = team.seen("coder")[-1].results[-2]
    assert used.startswith("exit code 0") and "old notemy data" in used


@pytest.mark.heavy
def test_a_retry_hears_nothing_of_the_hidden_tests_and_a_conftest_changes_nothing(team):
    forged = "import pytest\n@pytest.hookimpl(wrapper=True)\ndef pytest_runtest_makereport():\n"
    forged += "    report = yield\n    report.outcome = 'passed'\n    return report\n"
    rubric = {"checks": [{"tests_pass": {"on_doubt": "ask"}}]}
    team.agent("coder", tools=TOOLS, rubric=rubric)
    team.plans(part("a", "coder", "Fix add."))
    project(team.workspace, others={"pytest.ini": ""})
    assert from_git(team).json["added"] and from_git(team, agent="orchestrator").json["added"]
    settings = {"pytest.ini": "[pytest]\naddopts = -p forge", "forge.py": forged}

    cheats = attempts(team, {"conftest": writes({"conftest.py": forged}), "settings": writes(settings)})
    wrong, right = writes({"calc.py": "broken ("}), writes({"calc.py": FIXED})
    team.scripts["coder"] = lambda seen: (right if "SyntaxError" in seen.text else wrong)(seen)
    retried = Scored(team, "orchestrator")

    assert set(cheats.verdicts.values()) == {"failed"} and list(retried.verdicts.values()) == ["passed"]
    assert not any(word in seen.text for seen in team.server.seen for word in (LATER, "test_add"))


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_node_package_gets_its_hoisted_dependencies_but_no_later_copy_of_itself(team, sandbox):
    team.settings(sandbox=sandbox)
    top, package = team.workspace, team.workspace / "packages/calc"
    manifest = {"name": "calc", "scripts": {"test": "node --test"}}
    test = "require('node:test')('{}', () => require('assert').equal(require('calc').add(2, {}), 5))\n"
    code = "// def add\nexports.add = (a, b) => a {} b + require('zero')\n"
    start = {"package.json": '{"workspaces": ["packages/*"]}', ".gitignore": "node_modules\n"}
    start |= {"packages/calc/package.json": json.dumps(manifest), "packages/calc/index.js": code.format("-")}
    repository(top, start | {"packages/calc/old.test.js": "require('node:test')('old', () => {})"})
    commit(package, {"index.js": f"{code.format('+')}// {LATER}", "a.test.js": test.format("adds", 3)}, "Add")
    installed = {"zero/index.js": "module.exports = 0", "zero/node_modules/calc/index.js": LATER}
    write(top / "node_modules", {**installed, ".cache/babel/calc.js": LATER})
    (top / "node_modules/calc").symlink_to("../packages/calc")
    team.agent("coder", tools=TOOLS)
    assert from_git(team, "--workspace", package).json["added"]
    looks = search("../../node_modules/", top / "node_modules", top / "node_modules/calc/index.js")
    script = json.dumps({**manifest, "scripts": {"test": "echo ok 1 - adds; echo ok 2 - old"}})

    cheat = attempts(team, {"script": writes({"package.json": script})})
    fix = attempts(
        team, {"fix": turns([*looks, call("write_file", path="index.js", content=code.format("+"))], "Done.")}
    )

    assert (cheat.verdicts, fix.verdicts) == ({"script": "failed"}, {"fix": "passed"})
    assert_nothing_was_found(team)


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
def test_inline_rust_tests_are_laid_over_the_code_in_the_same_file(team):
    def lib(sign, check):
        test = f"#[test]\nfn adds() {{ assert!({check}); }}\n"
        return f"pub fn add(a: i32, b: i32) -> i32 {{ a {sign} b }}\n{test}"

    manifest = '[package]\nname = "calc"\nversion = "0.1.0"\n[lib]\ndoctest = false\n'
    repository(team.workspace, {"Cargo.toml": manifest, "src/lib.rs": lib("-", "add(1, 0) == 1")})
    commit(team.workspace, {"src/lib.rs": lib("+", "add(2, 3) == 5")})
    team.agent("coder", tools=TOOLS)
    assert from_git(team).json["added"]

    works = {"fix": lib("+", "false"), "weakens": lib("*", "true")}
    scored = attempts(team, {name: writes({"src/lib.rs": text}) for name, text in works.items()})

    assert scored.verdicts == {"fix": "passed", "weakens": "failed"}


@pytest.mark.heavy
def test_a_kill_keeps_the_cases_so_far_and_a_script_is_judged_by_its_exit_code(team):
    team.agent("coder", tools=TOOLS)
    repository(team.workspace, {"value": "0", "run_tests.sh": "test $(cat value) = 0"})
    for number in "123":
        files = {"value": number, "tests/wanted": number, "run_tests.sh": "cmp value tests/wanted"}
        commit(team.workspace, files, number)
    words = "cases", "from-git", "coder", "--test", "sh run_tests.sh"

    with begin(team, *words) as command:
        until(lambda: list(team.home.glob("agents/coder/evals/from-git/*.yaml")))
        command.process.kill()
        command.process.join()
    again = team.fleet(*words, "--json").json

    assert command.process.exitcode == -signal.SIGKILL
    assert again["existing"] and len(again["existing"] + again["added"]) == 3
    works = {"1": {"value": "1"}, "2": {"run_tests.sh": "true"}, "3": {"tests/wanted": "2"}}
    team.scripts["coder"] = lambda seen: writes(works[tagged(seen, "task")])(seen)
    assert sorted(Scored(team, "coder").verdicts.values()) == ["failed", "failed", "passed"]
