import json

from tests.support.files import write
from tests.support.server import Http
from tests.support.team import fair_grader, tagged


def single(output, label):
    return {"input": "Do it.", "output": output, "label": label}


def pair(first, second, label):
    return {"input": "Do it.", "output_1": first, "output_2": second, "label": label}


def calibrate(team, examples, *words):
    write(team.home, {"evals/calibration.yaml": json.dumps(examples)})
    return team.fleet("calibrate", *words)


def shares(figures):
    return {name: (each["count"], each["of"]) for name, each in figures.items() if name != "kappa"}


def test_single_outputs_give_agreement_and_both_kinds_of_mistake(team):
    examples = [single("good", "pass")] * 3 + [single("bad", "fail"), single("sly", "fail")]
    ran = calibrate(team, examples, "--json")
    assert ran.code == 0
    assert shares(ran.json["singles"]) == {
        "agreement": (4, 5),
        "false_accepts": (1, 2),
        "false_rejects": (0, 3),
    }
    assert [(each["name"], each["said"]) for each in ran.json["wrong"]] == [("example 5", "pass")]
    assert "[5/5]" in ran.err
    assert not (team.home / "state").exists()


def test_a_tie_in_a_pair_counts_as_wrong_and_is_shown_apart(team):
    examples = [pair("good", "bad", 1), pair("bad", "good", 2), pair("bad", "good", 1), pair("a", "b", 2)]
    lines = [" ".join(line.split()) for line in calibrate(team, examples).out.splitlines()]
    assert lines[3:9] == [
        "agreement 50% 15% to 85% 2/4 a tie counts as wrong",
        "ties 25% 5% to 70% 1/4",
        "agreement without ties 67% 21% to 94% 2/3",
        "false accepts 50% 15% to 85% 2/4 the worse output passed",
        "false rejects 25% 5% to 70% 1/4 the better output failed",
        "kappa 0.20 -0.36 to 0.76",
    ]
    assert "example 4: labelled 2, graded tie (10/10 and 10/10)" in lines


def test_an_unreadable_verdict_and_an_outage_are_counted_apart_and_exit_1(team):
    replies = {"odd": "Looks fine to me!", "down": Http(401)}
    team.scripts["eval-grader"] = lambda seen: replies.get(tagged(seen, "output")) or fair_grader(seen)
    ran = calibrate(team, [single("good", "pass"), single("odd", "fail"), single("down", "fail")], "--json")
    assert (ran.code, ran.json["unreadable"], ran.json["errored"], ran.json["wrong"]) == (1, 1, 1, [])
    assert shares(ran.json["singles"])["agreement"] == (1, 1)


def test_a_seed_picks_the_same_sample_each_time(team):
    examples = [single("bad", "pass")] * 30

    def picked(seed):
        report = calibrate(team, examples, "--sample", "4", "--seed", seed, "--json").json
        return [each["name"] for each in report["wrong"]]

    first = picked("1")
    assert len(first) == 4
    assert first == picked("1") != picked("2")


def test_an_agents_rubric_is_used_and_the_grader_never_sees_the_label(team):
    team.agent("writer", rubric={"criteria": {"brevity": "It is short."}})
    ran = calibrate(team, [single("good", "pass"), single("good", "fail")], "--agent", "writer", "--json")
    first, second = team.seen("eval-grader")
    assert ran.json["rubric"] == "writer-quality"
    assert "- brevity: It is short." in first.text
    assert first.text == second.text


def test_a_home_with_no_examples_is_told_what_to_do(team):
    ran = team.fleet("calibrate")
    assert (ran.code, "Name a file of labelled examples" in ran.err) == (2, True)
