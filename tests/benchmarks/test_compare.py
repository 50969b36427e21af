"""The benchmark counts only whole work, and marks its targets from what it measured."""

import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from benchmarks.peers import tables, trial
from benchmarks.peers.chart import chart
from benchmarks.peers.figures import FIGURES, WIDE
from benchmarks.peers.script import Call, Job, answer
from benchmarks.peers.systems import FLEET, FLOOR, PEERS, SYSTEMS, System

MEMORY = [figure for figure in FIGURES if figure.key == "memory"]


class Installed(System):
    """A system as it is in the tests' own environment."""

    def command(self, url, goal):
        if self.key == "fleet":
            return [sys.executable, "-m", "fleet", "run", goal]
        return [sys.executable, *super().command(url, goal)[1:]]


def using(fleet, peers):
    one = trial.Trial(WIDE, {}, 0, 0, 0, 0)
    sizes = {**dict.fromkeys(SYSTEMS, (1,)), FLEET: fleet, **dict(zip(PEERS, peers, strict=True))}
    return {(system, WIDE): [replace(one, megabytes=each) for each in sizes[system]] for system in SYSTEMS}


@pytest.mark.skipif(sys.platform != "linux", reason="reads another process's CPU clock")
@pytest.mark.parametrize("system", [FLEET, FLOOR], ids=lambda system: system.key)
@pytest.mark.parametrize("stream", [False, True])
def test_a_run_makes_exactly_the_calls_of_the_job(system, stream):
    seen = trial.run(Installed(system.name, system.key, ()), Job(2, retry_turns=4, stream=stream)).seen
    assert len(seen) == 3 + 2 * (3 + 1) + (4 + 1)
    assert Call("verdict", 0, 2) in seen


@pytest.mark.parametrize("change", [lambda calls: calls[:-1], lambda calls: [*calls, calls[0]]])
def test_a_call_left_out_or_made_twice_ends_the_benchmark(change):
    with pytest.raises(SystemExit, match="other work"):
        trial.require_same_work("A peer", Job(2), change(list(Job(2).calls())))


def test_a_shortened_tool_result_is_refused():
    said = {
        "system": "You are a clerk.",
        "user": "Report the balance of account 0000.",
        "tool": "Entry 0000-1",
    }
    messages = [{"role": role, "content": text} for role, text in said.items()]
    with pytest.raises(ValueError, match="whole result"):
        answer(Job(2), {"messages": messages, "tools": [{"function": {"name": "look_up"}}]})


@pytest.mark.parametrize(("median", "ending"), [(75, "| 0.75 | met |"), (76, "| 0.76 | **missed** |")])
def test_a_target_holds_the_median_to_the_best_peer(median, ending):
    trials = using([1, median, 500], [[300], [50, 100, 110], [200], [400]])
    assert tables.targets(MEMORY, trials).endswith(ending)
    assert f"| {median} (1–500) |" in tables.results(MEMORY, trials)


def test_the_chart_draws_bars_to_scale():
    svg = ElementTree.fromstring(chart(MEMORY, using([50], [[100], [100], [100], [100]])))
    widths = {bar.get("class"): float(bar.get("width")) for bar in svg.findall(".//{*}rect")}
    assert widths["peer"] == 2 * widths["fleet"]
