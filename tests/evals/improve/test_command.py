"""`fleet improve`, through the real command and a scripted server."""

import subprocess

import pytest

from tests.support.labeller import RULE, SEED, Labeller, is_proposer, number_in


@pytest.fixture
def labeller(team):
    return Labeller(team)


def test_a_real_gain_is_kept_as_a_patch_and_only_apply_edits_the_folder(labeller, team):
    before = labeller.files()

    ran = labeller.improve("--json")

    report = ran.json
    assert (ran.code, report["kept"], report["outcome"], report["winner"]) == (0, True, "kept", "rewrite")
    held_out = [int(name.removeprefix("number-")) for name in report["held_out"]]
    evens = sum(number % 2 == 0 for number in held_out)
    assert (report["before"]["passed"], report["after"]["passed"]) == (evens, len(held_out))
    assert report["test"]["p_value"] == 0.5 ** (len(held_out) - evens)
    assert report["usage"]["calls"] == len(labeller.requests)
    assert labeller.files() == before
    subprocess.run(["git", "apply", "--check", report["patch"]], cwd=team.home, check=True)

    # Nothing of a held-out case is sent until the search is over. Then each is run once with each text.
    def is_held_out(seen):
        return any(f"#{number}#" in seen.text or f"number-{number}" in seen.text for number in held_out)

    searching, testing = labeller.requests[: -2 * len(held_out)], labeller.requests[-2 * len(held_out) :]
    assert any(map(is_proposer, searching)) and not any(map(is_held_out, searching))
    assert sorted((seen.system, number_in(seen)) for seen in testing) == sorted(
        (text, number) for text in (SEED, RULE) for number in held_out
    )
    proposers = "".join(seen.text for seen in searching if is_proposer(seen))
    assert 'equals "odd": the output is "even"' in proposers
    assert not any(f"#{name.removeprefix('number-')}#" in proposers for name in report["selection"])

    calls = len(labeller.requests)
    applied = labeller.improve("--apply")

    assert (applied.code, len(labeller.requests)) == (0, calls)
    assert labeller.files() == before | {labeller.file: f"{RULE}\n".encode()}
    for said in (
        f"-{SEED}\n+{RULE}",
        "95% INTERVAL",
        "McNemar",
        f"{calls} calls",
        "scorecard labeller --record",
    ):
        assert said in applied.out
