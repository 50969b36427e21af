"""The cost of a long parked list, counted in items written and in function calls, which no load can sway."""

import asyncio
import cProfile
import json
import os
import pstats
import signal

from fleet.config import load_home
from fleet.runtime.parking import SHORT_LIST, ParkedListWriter
from fleet.runtime.retrying import retry_runs
from fleet.store.journal import Journal
from fleet.store.parked import ParkedList
from fleet.store.runs import RunFolder
from fleet.store.steps import Step
from fleet.types.errors import Reason
from fleet.types.outcomes import Parked, Part
from fleet.types.run_request import RunRequest
from tests.support.files import write
from tests.support.killing import begin
from tests.support.outside import journaled, until
from tests.support.server import HANG
from tests.support.team import part, tagged


def test_parking_one_by_one_writes_each_item_a_few_times(tmp_path):
    lengths = []

    class Counted(ParkedList):
        def park(self, items):
            lengths.append(super().park(items))
            return lengths[-1]

    async def park_all():
        parker = ParkedListWriter(
            Counted(tmp_path), RunFolder(tmp_path / "run"), RunRequest("goal", "."), Step(Journal())
        )
        outcomes = [Parked(Part(f"p{n}", "writer", f"Task {n}."), Reason.LIMIT, "") for n in range(1000)]
        for outcome in outcomes:
            await parker.park(outcome)
        await parker.settle(outcomes)

    asyncio.run(park_all())
    assert lengths[:SHORT_LIST] == list(range(1, SHORT_LIST + 1)) and lengths[-1] == 1000
    assert sum(lengths[SHORT_LIST:]) < 6 * 1000


def test_ctrl_c_lists_the_items_that_wait_for_a_later_write(team):
    listed = [{"task": f"Old {n}."} for n in range(2 * SHORT_LIST)]
    write(team.home, {"state/parked.json": json.dumps({"items": listed})})
    team.agent("writer", lambda seen: HANG if tagged(seen, "task") == "c" else "bad", limits={"attempts": 1})
    team.plans(part("a", "writer", "a"), part("b", "writer", "b", "a"), part("c", "writer", "c"))
    with begin(team, "run", "x") as run:
        until(lambda: len(journaled(team, "first")) == 2 and journaled(team, "listed"))
        os.kill(run.process.pid, signal.SIGINT)
        assert run.wait().code == 130
    assert [item["task"] for item in ParkedList(team.home / "state").read()[len(listed) :]] == ["a", "b"]


def test_planning_the_retry_of_a_chain_takes_calls_in_proportion_to_it(team):
    def calls(size):
        item = {"run_id": "gone", "agent": "writer", "task": "x"}
        chain = [{**item, "id": f"i{n}", "part": f"p{n}", "needs": [f"i{n - 1}"]} for n in range(size)]
        write(team.home, {"state/parked.json": json.dumps({"items": chain})})
        home = load_home(team.home, {}, None)
        with cProfile.Profile() as profile:
            (run,) = retry_runs(home, ["i0"], None)
        assert len(run.request.parts) == size
        return pstats.Stats(profile).total_calls

    calls(1)
    assert calls(500) < 11 * calls(50)
