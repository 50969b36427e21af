"""`scorecard --compare`, on a real home and a scripted server."""

import signal
import subprocess
import threading
from collections import Counter

import pytest
import yaml

from tests.support.command import FLEET
from tests.support.comparisons import BOTH, job, name_models, numbered, passing
from tests.support.evals import case, give
from tests.support.files import write
from tests.support.server import Http
from tests.support.team import part

GOOD = {"contains": "good"}
DOWN = Http(503, {"error": {"message": "overloaded"}})


@pytest.fixture
def compare(team):
    name_models(team)
    give(team, "writer", *numbered(6))
    return lambda *words, **options: team.fleet("scorecard", *words, **options)


def asked(team, agent):
    return Counter(seen.body["model"] for seen in team.seen(agent))


def scores(row):
    return {score["model"]: score for score in row["scores"]}


def files(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


def test_each_model_does_the_work_while_the_grader_stays_and_no_file_changes(team, compare):
    give(team, "writer", *numbered(6, {"graded": True}))
    assert compare("writer", "--record", "--out", team.home / "evals/baseline.json").code == 0
    write(team.workspace, {"scorecard.json": "mine"})
    before = files(team.home, team.workspace)
    team.server.seen.clear()
    team.scripts["writer"] = passing(big=6, cheap=1)

    ran = compare(*BOTH, "--json")

    assert (ran.code, files(team.home, team.workspace)) == (0, before)
    assert (asked(team, "writer"), asked(team, "eval-grader")) == ({"big": 6, "cheap": 6}, {"usual": 12})
    assert ran.json["judges"] == {"eval-grader": ["usual"]}
    assert "eval-grader judges, and stays on usual" in ran.err and "[12/12] " in ran.err
    [row] = ran.json["comparisons"]
    big, cheap = scores(row).values()
    assert (big["pass_rate"], big["interval"], cheap["passes"]) == (1, [0.6097, 1], 1)
    assert big["usd"] == pytest.approx(big["tokens"] * 10 / 1e6, rel=0.02)
    assert cheap["usd"] == pytest.approx(cheap["tokens"] / 1e6, rel=0.02)
    in_cases = 6 * sum(each["usd"] + each["judging_usd"] for each in (big, cheap))
    assert in_cases < ran.json["usage"]["usd"] < 1.1 * in_cases
    assert [each["name"] for each in row["cases"] if each["differs"]] == [f"job-{n}" for n in range(1, 6)]
    assert (row["choice"]["model"], row["choice"]["worse"][0]["p_value"]) == ("big", 1 / 32)


def test_the_table_names_the_cheapest_and_never_an_unknown_price(team, compare):
    name_models(team, {"mystery": {}})
    give(team, "writer", *numbered(20))
    team.scripts["writer"] = passing(big=20, cheap=20, mystery=19)
    ran = compare(*BOTH, "--compare", "mystery")
    lines = {line.split()[0]: " ".join(line.split()) for line in ran.out.splitlines()[:5]}
    assert lines["cheap"].startswith("cheap 20/20 100% [84%, 100%] $0.0000") and "chosen" in lines["cheap"]
    assert lines["mystery"].startswith("mystery 19/20 95% [76%, 99%] unknown")
    assert "cheap is the cheapest that is not measurably worse. No price is known for mystery" in ran.out
    assert "job-19 ✔ passed ✔ passed ✖ failed" in " ".join(ran.out.split()) and "job-18" not in ran.out
    assert "sign test" in ran.out and "price unknown" in ran.out


def test_what_does_not_depend_on_the_default_model_is_not_counted(team, compare):
    scripted, skipped = case("acted", GOOD, script=["good"]), case("later", GOOD, skip="not yet")
    give(team, "writer", case("real", GOOD), scripted, skipped)
    team.agent("pinned", "good work", model="big")
    give(team, "pinned", case("fixed", GOOD))
    give(team, "eval-grader", case("fair", {"graded": True}, grade={"output": "a", "criteria": {"b": "c"}}))
    # The root is pinned too, and hands this goal to the pinned agent and not to the writer.
    team.plans(part("a", "pinned", "Do it."), subagents=["pinned", "writer"], model="big")
    give(team, "fleet", case("routed", GOOD))

    ran = compare(*BOTH, "--json")

    assert {(each["agent"], each["reason"], *each["cases"]) for each in ran.json["left_out"]} == {
        ("eval-grader", "it is the grader, which stays on one model"),
        ("pinned", "it is pinned to big"),
        ("writer", "scripted", "acted"),
        ("writer", "skipped", "later"),
        ("fleet", "the default model was never asked", "routed"),
    }
    [row] = ran.json["comparisons"]
    assert (scores(row)["cheap"]["trials"], row["choice"]["model"]) == (1, None)
    assert row["choice"]["summary"].startswith("Too few cases to tell")
    alone = compare("pinned", *BOTH)
    assert alone.code == 2 and "pinned: it is pinned to big" in alone.err


def test_the_nodes_and_subagents_that_verify_stay_on_the_usual_model(team, compare):
    nodes = {
        "draft": {"prompt": "Draft {{ task }}", "writes": "text", "next": "review"},
        "review": {"prompt": "Review {{ text }}", "verifies": True, "writes": "first", "next": "again"},
        "again": {"prompt": "Again {{ first }}", "model": "default", "role": "verifier"},
        "last": {"agent": "critic", "input": "{{ second }}", "verifies": True, "writes": "third"},
    }
    nodes["again"] |= {"writes": "second", "next": "last"}
    channels = {name: {} for name in ("text", "first", "second", "third")}
    graph = {"state": channels, "start": "draft", "nodes": nodes, "output": "{{ third }}"}
    team.agent("critic", "good")
    team.agent("desk", "good", subagents=["critic"], files={"graph.yaml": yaml.safe_dump(graph)})
    give(team, "desk", case("drafts", GOOD))
    give(team, "critic", case("judges", GOOD))

    ran = compare("desk", "critic", *BOTH, "--json")

    assert ran.code == 0, ran.err
    assert asked(team, "desk") == {"big": 1, "cheap": 1, "usual": 4}
    assert asked(team, "critic") == {"big": 1, "cheap": 1, "usual": 2}
    assert ran.json["judges"] == {name: ["usual"] for name in ("desk/review", "desk/again", "critic")}
    cheap = scores(next(row for row in ran.json["comparisons"] if row["agent"] == "desk"))["cheap"]
    assert cheap["usd"] == pytest.approx(cheap["tokens"] / 1e6) and cheap["judging_usd"] > 200 * cheap["usd"]


def test_a_small_model_runs_its_own_steps_and_their_skeptics_stay(team, compare):
    name_models(team, {"cheap": {"small": True}})
    nodes = {
        "draft": {"prompt": "Draft {{ task }}", "writes": "text", "next": "doubt"},
        "doubt": {"skeptics": {"over": "text", "lenses": {"true": "Is it true?"}}, "writes": "sorted"},
    }
    graph = {"state": {"text": {}, "sorted": {}}, "start": "draft", "nodes": nodes, "output": "{{ text }}"}
    team.agent("writer", files={"graph.small.yaml": yaml.safe_dump(graph)})
    team.scripts["writer"] = lambda seen: {"holds": True, "source": ""} if "true?" in seen.text else "good"
    ran = compare(*BOTH, "--case", "job-0", "--json")
    assert (ran.code, asked(team, "writer")) == (0, {"big": 1, "cheap": 1, "usual": 1})
    assert [each["judging_usd"] > 0 for each in ran.json["comparisons"][0]["scores"]] == [False, True]


def test_an_outage_is_no_evidence_and_no_fallback_hides_it(team, compare):
    name_models(team, {"cheap": {"fallback": ["big"]}, "gone": {}})
    down = {"big": (), "cheap": (0, 1), "gone": range(1, 6)}
    team.scripts["writer"] = lambda seen: DOWN if job(seen) in down[seen.body["model"]] else "good work"
    ran = compare(*BOTH, "--compare", "gone", "--json")
    [row] = ran.json["comparisons"]
    assert (ran.code, ran.json["complete"], row["errored"]) == (1, False, {"cheap": 2, "gone": 5})
    assert {name: (each["passes"], each["trials"]) for name, each in scores(row).items()} == {
        "big": (4, 4),
        "cheap": (4, 4),
    }
    assert asked(team, "writer")["big"] == 6 and not any(each["differs"] for each in row["cases"])


def test_filters_trials_and_the_graders_model_are_followed(team, compare):
    give(team, "writer", case("one", {"graded": True}, tags=["smoke"]), case("two", GOOD))
    replies = iter(["good", "good", "good", "good", "bad", DOWN])
    team.scripts["writer"] = lambda seen: next(replies)
    ran = compare(*BOTH, "--tag", "smoke", "--trials", "3", "--model", "big")
    assert (ran.code, asked(team, "eval-grader")) == (1, {"big": 5})
    for words in (
        "writer: 1 case, 3 trials each",
        "one ✔ 3/3 passed ✖ 1/2 passed",
        "cheap: 1 trial errored and did not count",
        "eval-grader stayed on big",
        "judged its own: big",
    ):
        assert words in " ".join(ran.out.split())


def test_a_budget_holds_for_each_trial_and_needs_every_price(team, compare):
    name_models(team, {"mystery": {}}, budget={"usd": 0.0002})
    give(team, "writer", case("one", {"graded": True}))
    refused = compare(*BOTH, "--compare", "mystery")
    assert (refused.code, team.server.seen) == (2, []) and "the price of mystery is not known" in refused.err
    results = compare(*BOTH, "--json").json["comparisons"][0]["cases"][0]["results"]
    assert "budget" in results["big"]["detail"] and results["cheap"]["verdict"] == "passed"


def test_mistakes_are_reported_before_any_model_is_asked(team, compare):
    name_models(team, {"keyed": {"api_key_env": "FIRST_KEY"}, "locked": {"api_key_env": "SECOND_KEY"}})
    conflicts = ["--record", "--replay", "--watch", "--list", "--diff a", "--out a", "--on temporal"]
    for words, *causes in [
        ("--compare big", "two or more models"),
        ("--compare big --compare BIG", "are the same model"),
        ("--compare big --compare chaep", '--compare: unknown model "chaep"; did you mean "cheap"?'),
        ("--compare big --compare keyed --compare locked", "FIRST_KEY", "SECOND_KEY"),
        ("--compare big --compare cheap --html evals/baseline.json", "For JSON, use --json"),
        *((f"{' '.join(BOTH)} {each}", f"Leave out {each.split()[0]}.") for each in conflicts),
    ]:
        ran = compare(*words.split())
        assert (ran.code, ran.out) == (2, "") and all(cause in ran.err for cause in causes), words
    write(team.home, {"agents/writer/evals/more.yaml": "{name: typo, imput: Hi.}"})
    assert "more.yaml:1" in compare(*BOTH).err
    assert team.server.seen == []


def test_a_model_that_its_provider_does_not_know_stops_it_before_any_case(team, compare):
    unknown = Http(404, {"error": {"message": "no such model"}})
    team.scripts["Answer in one word."] = lambda seen: unknown if seen.body["model"] == "cheap" else "Yes."
    ran = compare(*BOTH)
    assert (ran.code, team.seen("writer")) == (2, [])
    assert "model cheap" in ran.err and "No case was run" in ran.err


def test_every_models_key_is_redacted(team, compare):
    name_models(team, {"usual": {"api_key_env": "HOUSE"}, "cheap": {"api_key_env": "GUEST"}})
    keys = {"HOUSE": "house-4f9a8b7c6d5e4f3a", "GUEST": "guest-1a2b3c4d5e6f7a8b"}
    team.scripts["writer"] = f"good {' '.join(keys.values())}"
    ran = compare(*BOTH, "--case", "job-0", "--json", env=keys)
    assert "redacted" in ran.out and not any(key in ran.out for key in keys.values())


def test_ctrl_c_says_what_was_spent_and_writes_nothing(team, compare):
    called, release = threading.Event(), threading.Event()

    def script(seen):
        if seen.body["model"] == "cheap":
            called.set()
            release.wait(60)
        return "good work"

    team.scripts["writer"] = script
    with subprocess.Popen(
        [*FLEET, "scorecard", *BOTH, "--html", "page.html", "--home", team.home],
        cwd=team.workspace,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert called.wait(60)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    release.set()
    assert (process.returncode, list(team.workspace.iterdir())) == (130, [])
    assert "Spent on what finished: 8 calls" in said
