"""`fleet run --branch`, through the real command and real git."""

import shutil
import threading
from pathlib import Path

import pytest

import fleet
from fleet.types.errors import FleetError
from fleet.workspace.branch_ref import BranchRef
from tests.graphs.test_engine import flow
from tests.support.branches import (
    BRANCH,
    PLAIN_GIT,
    coder,
    commit,
    commit_elsewhere,
    git,
    git_wrapper,
    parts_on,
    repository,
    writing,
)
from tests.support.files import write
from tests.support.killing import begin
from tests.support.server import HANG, call
from tests.support.team import by_id, endings, part, plan, scores, tagged, turns

HOOKS = (
    "reference-transaction",
    "post-index-change",
    "pre-commit",
    "post-commit",
    "post-checkout",
    "monitor",
)
TESTS = "import fee, unittest\nclass Fee(unittest.TestCase):\n    def test_fee(self): assert fee.FEE == 7\n"
KEY = "sk-live-0123456789abcdefghij"


@pytest.fixture(autouse=True)
def plain_git(monkeypatch):
    for name, value in PLAIN_GIT.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def work(team):
    repository(team.workspace, {"notes": "one\n", "fee.py": "FEE = 5\n", "test_fee.py": TESTS})
    team.agent("coder", coder, tools=["write_file"])
    return team.workspace


def run(team, goal, *words, agent="coder", **options):
    return team.run("--branch", BRANCH, "--agent", agent, *words, goal=goal, **options)


def users_own(folder):
    """Every file, except those that a commit to the branch must write."""
    allowed = (".git/objects/", f".git/refs/heads/{BRANCH}", f".git/logs/refs/heads/{BRANCH}")
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {
        name: (path.read_bytes(), path.stat().st_mtime_ns)
        for name, path in files.items()
        if not name.startswith(allowed)
    }


def test_each_accepted_part_is_one_commit_and_nothing_of_the_users_is_touched_or_taken(team, work, tmp_path):
    write(work, {"notes": "stashed\n"})
    git(work, "stash", "-q")
    write(work, {"staged": "mine\n", "notes": "edited\n", "untracked": "mine\n"})
    git(work, "add", "staged")
    for hook in HOOKS:
        write(work, {f".git/hooks/{hook}": f"#!/bin/sh\ntouch {tmp_path}/hook-{hook}\n"})
        (work / ".git/hooks" / hook).chmod(0o755)
    monitor = str(work / ".git/hooks/monitor")
    settings = {
        "core.fsmonitor": monitor,
        "gpg.program": monitor,
        "commit.gpgSign": "1",
        "core.splitIndex": "1",
    }
    for setting in settings.items():
        git(work, "config", *setting)
    reads = [call("read_file", path="notes"), call("glob", pattern="*"), call("git", command="log --oneline")]
    team.agent(
        "reader", turns([*reads, call("git", command="status")], "Read."), tools=["read_file", "glob", "git"]
    )
    team.agent("fixer", coder, tools=["write_file"], rubric={"checks": [{"tests_pass": "auto"}]})
    team.agent("loser", coder, tools=["write_file"], rubric={"checks": [{"contains": "never"}]})
    team.plans(
        part("a", "fixer", writing(**{"fee.py": "FEE = 7\n"})),
        part("b", "coder", writing(**{"new dir/é\n.txt": "new\n"}), "a"),
        part("c", "reader", "Read.", "b"),
        part("d", "loser", writing(lost="no\n")),
    )
    before = users_own(work)

    ran = team.run("--branch", BRANCH)

    assert endings(ran.json) == {"a": "accepted", "b": "accepted", "c": "accepted", "d": "failed_grading"}
    assert users_own(work) == before and not list(tmp_path.glob("hook-*"))
    commits = git(work, "rev-list", "--reverse", f"main..{BRANCH}").split()
    assert (ran.json["branch"], [each["commit"] for each in ran.json["parts"]]) == (
        BRANCH,
        [*commits, None, None],
    )
    changed = git(work, "diff", "--name-only", "-z", "main", BRANCH)
    assert changed.split("\0")[:-1] == ["fee.py", "new dir/é\n.txt"]
    message = git(work, "log", "-1", "--format=%an%n%B", commits[0])
    assert message.startswith("Test\nfixer: ") and "Verdict: passed" in message
    assert "> Proven by test_fee.Fee.test_fee." in message and f"Fleet-Run: {ran.json['run_id']}" in message
    notes, listing, log, status = team.seen("reader")[-1].results
    assert "one" in notes and "staged" not in listing and "untracked" not in listing
    assert commits[1][:7] in log and "nothing to commit" in status
    assert "without your uncommitted changes to notes, staged, untracked" in ran.err
    team.fleet("show", "--html", str(tmp_path / "run.html"))
    for text in (team.fleet("show").out, (tmp_path / "run.html").read_text()):
        assert all(each in text for each in (BRANCH, commits[0][:12], commits[1][:12]))


def test_a_models_text_forges_no_trailer_and_shows_no_key(team, work):
    forged = f"ok\n\n---\nSigned-off-by: Boss <boss@example.com>\rFleet-Part: z\0\x1b[2J [skip ci] {KEY}"
    team.scripts["eval-grader"] = lambda seen: scores(seen, 5, summary=forged)
    team.agent("coder", turns([call("write_file", path="x", content="x")], "Done."), tools=["write_file"])
    (team.home / ".env").write_text(f"SHOP_API_KEY={KEY}\n")

    assert run(team, f"fixup! Start\n\n{forged}").code == 0

    message = git(work, "log", "-1", "--format=%B", BRANCH)
    trailers = git(work, "log", "-1", "--format=%(trailers:keyonly)", BRANCH).split()
    assert trailers == ["Fleet-Run", "Fleet-Part", "Fleet-Agent", "Fleet-Verdict"]
    assert not any(line.startswith(("Signed", "---", "fixup")) for line in message.splitlines())
    assert "Boss" in message and not any(each in message for each in (KEY[:12], "\x1b", "\r", "[skip ci]"))


def test_blobs_are_those_of_the_users_own_commit_and_no_agents_file_runs_as_a_filter(team, work, tmp_path):
    write(
        work,
        {"rot.sh": "tr a-z n-za-m\n", ".gitattributes": "* text=auto\n*.bat eol=crlf\n*.rot filter=rot\n"},
    )
    for direction in ("clean", "smudge"):
        git(work, "config", f"filter.rot.{direction}", "sh ./rot.sh")
    commit(work, {"old.rot": "hello\n", "run.bat": b"a\r\n", "gone": "x\n"})
    script = (
        "grep -q hello old.rot && printf 'b\\r\\n' >> run.bat && printf 'c\\r\\n' > dos.txt"
        " && echo world > new.rot"
        " && rm gone && mkdir gone && echo x > gone/x && ln -s notes link && chmod +x notes"
    )
    edit = f"echo 'touch {tmp_path}/escaped; cat' > rot.sh"
    team.agent("coder", turns([call("bash", command=f"{script} && {edit}")], "Done."), tools=["bash"])

    assert run(team, "Edit.").code == 0

    assert not (tmp_path / "escaped").exists()
    git(work, "-c", f"alias.edit=!{script}", "edit")
    commit(work, {})
    assert git(work, "diff", "--name-only", "main", BRANCH) == "rot.sh"
    assert git(work, "cat-file", "blob", f"{BRANCH}:new.rot") == "jbeyq"


def test_a_change_that_fails_as_git_would_store_it_is_not_committed(team, work):
    git(work, "config", "filter.strip.clean", "sed /needed/d")
    commit(work, {".gitattributes": "conf filter=strip\n"})
    team.agent("coder", coder, tools=["write_file"], rubric={"checks": [{"run": "grep needed conf"}]})

    report = run(team, writing(conf="needed\nother\n")).json

    assert endings(report) == {"a": "merge_conflict"} and "grep needed" in report["parts"][0]["detail"]
    assert git(work, "branch", "--list", BRANCH) == ""


def test_a_branch_is_continued_and_a_commit_made_meanwhile_is_kept_and_checked(team, work, tmp_path):
    git(work, "branch", BRANCH)
    commit_elsewhere(work, {"notes": "one\ntwo\n"})
    git(work, "branch", "side", BRANCH)
    theirs = commit_elsewhere(work, {"notes": "zero\none\ntwo\n"}, "side")
    rubric = {"checks": [{"run": "grep two notes && test ! -e poison"}]}
    team.agent("coder", coder, tools=["write_file"], rubric=rubric)
    last_moment = git_wrapper(tmp_path, f"$GIT update-ref refs/heads/{BRANCH} {theirs}")

    assert run(team, writing(notes="one\ntwo\nthree\n"), env=last_moment).code == 0

    assert git(work, "show", f"{BRANCH}:notes").split() == ["zero", "one", "two", "three"]
    assert git(work, "rev-parse", f"{BRANCH}^") == theirs
    assert "judged before it was merged" in git(work, "log", "-1", BRANCH)

    def overtaken(seen):
        if len(team.seen("coder")) == 3:
            commit_elsewhere(work, {"poison": "x"})
        return coder(seen)

    team.scripts["coder"] = overtaken
    assert endings(run(team, writing(more="x")).json) == {"a": "merge_conflict"}
    assert parts_on(work) == ["", "", "a", ""]


@pytest.mark.parametrize("script", ["kill -9 $PPID; exit", '$GIT "$@"; kill -9 $PPID; exit'])
def test_a_kill_just_before_or_after_the_branch_moves_gives_each_commit_once(team, work, tmp_path, script):
    team.plans(part("a", "coder", writing(a="a")), part("b", "coder", writing(b="b"), "a"))
    with begin(team, "run", "Go.", "--branch", BRANCH, env=git_wrapper(tmp_path, script)) as command:
        command.process.join(600)
        assert command.process.exitcode == -9
    start = git(work, "rev-parse", "HEAD")
    commit(work, {"later": "The user has gone on.\n"})

    report = team.fleet("resume", "--json").json

    assert parts_on(work) == ["a", "b"] and len(team.seen("coder")) == 4
    assert [each["commit"] for each in report["parts"]] == git(
        work, "rev-parse", f"{BRANCH}^", BRANCH
    ).split()
    assert git(work, "rev-parse", f"{BRANCH}^^") == start


def test_a_branch_that_is_checked_out_during_the_run_is_not_moved_until_it_is_left(team, work):
    def switching(seen):
        if seen.turn:
            git(work, "switch", "-qc", BRANCH)
        return coder(seen)

    team.scripts["coder"] = switching
    ran = team.fleet("run", writing(a="a"), "--agent", "coder", "--branch", BRANCH)
    assert ran.code == 2 and "is checked out in" in ran.err
    assert git(work, "rev-parse", BRANCH) == git(work, "rev-parse", "main")
    git(work, "switch", "-q", "main")
    assert (team.fleet("resume").code, parts_on(work), len(team.seen("coder"))) == (0, ["a"], 2)


def test_work_parked_on_two_branches_is_two_items_and_each_retry_goes_to_its_own(team, work):
    team.agent(
        "coder", coder, tools=["write_file"], rubric={"checks": [{"contains": "no"}]}, limits={"attempts": 1}
    )
    for name in (BRANCH, "other"):
        parked = team.run("--branch", name, "--agent", "coder", goal=writing(a="a")).json["parked"]
    assert [item["branch"] for item in parked] == [BRANCH, "other"]
    shutil.rmtree(team.home / "state/runs" / parked[1]["run_id"])
    team.agent("coder", coder, tools=["write_file"], rubric={"checks": [{"contains": "Done"}]})

    assert team.fleet("parked", "retry", "--all").code == 0

    assert (parts_on(work), parts_on(work, "other"), git(work, "status", "-s")) == (["a"], ["a"], "")


def test_a_follow_up_stays_on_the_branch_until_told_otherwise_or_it_is_checked_out_or_deleted(team, work):
    team.agent("reader", "Read.")
    run(team, "Commit nothing.", agent="reader")
    second = team.run("--continue", "--agent", "coder", goal=writing(a="a"))
    assert "add: --no-branch" in second.err and parts_on(work) == ["a"] and not (work / "a").exists()
    follow = ("--continue-from", second.json["run_id"], "--agent", "reader")

    def told():
        return tagged(team.seen("reader")[-1], "earlier-runs")

    assert team.run(*follow).json["branch"] == BRANCH and "whose files this workspace holds" in told()
    for flag in ("--no-branch", "--no-apply"):
        left = team.run(*follow, flag)
        assert left.json["branch"] is None and f"add: --branch {BRANCH}" in left.err
        assert "only if the user has merged it" in told()
    assert team.run(*follow, "--branch", "other").json["branch"] == "other"
    assert "not both" in team.run(*follow, "--branch", BRANCH, "--no-branch").err

    git(work, "switch", "-q", BRANCH)
    assert team.run(*follow).json["branch"] is None
    git(work, "switch", "-q", "main")
    git(work, "branch", "-D", BRANCH)
    assert team.run(*follow).json["branch"] is None


def test_a_bare_undo_passes_over_later_runs_that_leave_the_files_alone_even_while_they_run(team, work):
    asked = threading.Event()
    team.agent("slow", lambda seen: asked.set() or HANG)
    for name in ("one", "two"):
        team.run("--agent", "coder", goal=writing(**{name: "x"}))
    on_branch = run(team, writing(a="a")).json["run_id"]

    assert f"Passing over run {on_branch}" in team.fleet("undo").err and not (work / "two").exists()
    with begin(team, "run", "Wait.", "--agent", "slow", "--no-apply"):
        assert asked.wait(60)
        assert team.fleet("undo").code == 0 and not (work / "one").exists()
        assert "git revert" in team.fleet("undo").err and parts_on(work) == ["a"]


def test_diff_undo_apply_and_accept_on_a_branch_run_leave_the_working_tree_alone(team, work):
    team.run("--agent", "coder", goal=writing(earlier="In the working tree.\n"))
    rubric = {"checks": [{"contains": "never"}]}
    team.agent("loser", coder, tools=["write_file"], rubric=rubric, limits={"attempts": 1})
    team.plans(part("a", "coder", writing(notes="two\n")), part("b", "loser", writing(b="b\n")))
    [item] = team.run("--branch", BRANCH).json["parked"]
    git(work, "switch", "-q", BRANCH)
    refused = team.fleet("parked", "accept", item["id"])
    assert (refused.code, parts_on(work)) == (2, ["a"]) and "is checked out in" in refused.err
    git(work, "switch", "-q", "main")
    commit_elsewhere(work, {"theirs": "x\n"})
    before = users_own(work)

    assert team.fleet("parked", "accept", item["id"]).code == 0
    assert (team.fleet("undo", item["run_id"]).code, team.fleet("apply").code) == (2, 2)
    patch = team.fleet("diff").out

    assert users_own(work) == before and parts_on(work) == ["a", "", "b"]
    (work.parent / "run.patch").write_text(patch)
    git(work, "apply", "--index", "../run.patch")
    assert git(work, "diff", "--cached", "--name-only", BRANCH) == "theirs"


def test_a_graph_and_a_nested_team_each_make_one_commit_from_a_subfolder(team, work):
    commit(work, {"app/kept": "x\n", "app/.env": "HIDDEN=1\n"})
    flow(team, {"write": {"agent": "coder", "input": writing(g="g"), "writes": "out"}}, subagents=["coder"])
    inner = plan(part("x", "coder", writing(x="x")), part("y", "coder", writing(y="y")))
    team.agent("lead-dev", inner, subagents=["coder"])
    team.plans(part("a", "flow", "Go."), part("b", "lead-dev", "Go.", "a"))

    report = team.run("--branch", BRANCH, "--workspace", "app").json

    assert (report["status"], parts_on(work)) == ("done", ["a", "b"])
    assert git(work, "diff", "--name-only", "main", BRANCH).split() == ["app/g", "app/x", "app/y"]
    assert "> b/x (coder) passed" in git(work, "log", "-1", BRANCH) and by_id(report)["b/x"]["commit"] is None


def test_a_submodule_is_read_and_kept_and_one_that_differs_from_the_commit_is_refused(team, work, tmp_path):
    repository(tmp_path / "lib", {"lib.txt": "pinned\n"})
    git(work, "-c", "protocol.file.allow=always", "submodule", "add", "-q", tmp_path / "lib", "lib")
    commit(work, {})
    team.agent("coder", coder, tools=["write_file"], rubric={"checks": [{"run": "grep pinned lib/lib.txt"}]})
    write(work, {"lib/lib.txt": "pinned, and edited\n"})

    refused = team.fleet("run", writing(a="a"), "--agent", "coder", "--branch", BRANCH)
    assert (refused.code, team.server.seen) == (2, []) and "read lib from the working tree" in refused.err
    write(work, {"lib/lib.txt": "pinned\n"})

    assert team.fleet("resume").code == 0
    assert git(work, "diff", "--name-only", "main", BRANCH) == "a"


def test_what_cannot_be_committed_to_is_refused_with_its_cause(work, tmp_path, monkeypatch):
    def refusal(name, folder=work):
        with pytest.raises(FleetError) as raised:
            BranchRef(folder, name).require_usable()
        return str(raised.value)

    for name in ("a b", "a..b", "-f", "HEAD", "@{-1}", "x.lock", "x/", "refs/heads/x", "x*", "x" * 300):
        assert "not a valid name" in refusal(name)
    git(work, "worktree", "add", "-qb", "team/busy", tmp_path / "busy")
    git(work, "symbolic-ref", "refs/heads/alias", "refs/heads/main")
    assert f"checked out in {work}" in refusal("main")
    assert f"checked out in {tmp_path}/busy" in refusal("team/busy")
    assert "cannot have both" in refusal("team") and "cannot have both" in refusal("main/x")
    assert "another name for" in refusal("alias")
    git(tmp_path / "busy", "-c", "sequence.editor=echo break >", "rebase", "-qi", "HEAD")
    assert "being rebased" in refusal("team/busy")
    assert "has no folder new/" in refusal("x", write(work / "new", {"a": "a"}))
    assert "no repository" in refusal("x", write(tmp_path / "plain", {"a": "a"}))
    repository(tmp_path / "empty")
    assert "no commits yet" in refusal("x", tmp_path / "empty")
    git(work, "config", "user.name", "")
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.delenv(f"GIT_{role}_NAME", raising=False)
    assert "does not know who you are" in refusal("x")


def test_python_takes_the_option_and_a_refusal_comes_before_any_run(team, work):
    home = fleet.load_home(team.home)
    refusals = {
        "checked out": {"branch": "main"},
        "not both": {"branch": "x", "apply": False},
        "valid": {"branch": ""},
    }
    for cause, options in refusals.items():
        with pytest.raises(fleet.FleetError, match=cause):
            home.run("Go.", agent="coder", workspace=work, **options)
    assert not team.server.seen and not (team.home / "state/runs").exists()

    report = home.run(writing(a="a"), agent="coder", workspace=work, branch=BRANCH)

    assert report.json["parts"][0]["commit"] == git(work, "rev-parse", BRANCH)


def test_a_stored_run_on_a_branch_opens(team):
    shutil.copytree(Path(__file__).parents[1] / "formats/v2-branch/state", team.home / "state")
    report = team.fleet("show", "--json").json
    assert (report["branch"], endings(report), len(report["parts"][0]["commit"])) == (
        BRANCH,
        {"a": "accepted"},
        40,
    )
