"""Graphs of function nodes, in Fleet and in LangGraph with its SQLite checkpointer.

    python -m venv /tmp/langgraph && /tmp/langgraph/bin/pip install langgraph langgraph-checkpoint-sqlite
    python benchmarks/graphs.py /tmp/langgraph/bin/python

Both have each step on disk before the next starts: LangGraph runs with `durability="sync"`, on SQLite in WAL
mode with `synchronous=FULL`. A figure is the least of three runs, each in a new process. It covers the run
from an empty store to the result. Building the graph is left out, and so is importing: each process first
runs a graph of three steps.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

SHAPES = ("chain", "loop", "fan-out")
FUNCTIONS = """
def step(count): return (count or 0) + 1
def split(task): return list(range(int(task)))
def one(item): return item
def total(results): return len(results)
"""


def fleet_nodes(shape: str, size: int) -> dict[str, Any]:
    step = {"function": "nodes.py:step", "writes": "count"}
    if shape == "chain":
        return {f"n{n}": {**step, "next": f"n{n + 1}" if n + 1 < size else "end"} for n in range(size)}
    if shape == "loop":
        return {"step": {**step, "next": [{"when": f"count < {size}", "to": "step"}, {"to": "end"}]}}
    return {
        "split": {"function": "nodes.py:split", "writes": "items", "next": "one"},
        "one": {"function": "nodes.py:one", "each": "items", "writes": "results", "next": "total"},
        "total": {"function": "nodes.py:total", "writes": "count"},
    }


def in_fleet(shape: str, size: int, folder: Path) -> Callable[[], int]:
    import asyncio

    import yaml

    from fleet.config import load_home
    from fleet.runtime import execution
    from fleet.runtime.assembly import RunCallbacks
    from fleet.types.outcomes import Part
    from fleet.types.run_request import RunRequest

    state = {"count": {}, "items": {}, "results": {"merge": "append"}}
    graph = {
        "state": state,
        "output": "{{ count }}",
        "max_nodes": size + 3,
        "nodes": fleet_nodes(shape, size),
    }
    files = {
        "graph.yaml": yaml.safe_dump(graph, sort_keys=False),
        "instructions.md": "Count.",
        "rubric.yaml": f"checks: [{{equals: {size}}}]",
        "nodes.py": FUNCTIONS,
    }
    (folder / "agents" / "bench").mkdir(parents=True)
    for name, text in files.items():
        (folder / "agents" / "bench" / name).write_text(text)
    home, order = load_home(folder, {}), RunRequest(str(size), str(folder), (Part("a", "bench", str(size)),))
    return lambda: int(asyncio.run(execution.start(home, order, RunCallbacks())).parts[0].output)


def in_langgraph(shape: str, size: int, folder: Path) -> Callable[[], int]:
    import operator
    import sqlite3
    from typing import Annotated, TypedDict

    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph
    from langgraph.types import Send

    class State(TypedDict):
        count: int
        results: Annotated[list[int], operator.add]

    def step(state: State) -> dict[str, int]:
        return {"count": state["count"] + 1}

    graph = StateGraph(State)
    if shape == "chain":
        graph.add_sequence([(f"n{n}", step) for n in range(size)]).add_edge(START, "n0")
    elif shape == "loop":
        graph.add_node("step", step).add_edge(START, "step")
        graph.add_conditional_edges("step", lambda state: "step" if state["count"] < size else END)
    else:
        graph.add_node("one", lambda item: {"results": [item]})
        graph.add_node("total", lambda state: {"count": len(state["results"])}).add_edge("one", "total")
        graph.add_conditional_edges(START, lambda _: [Send("one", n) for n in range(size)])
    connection = sqlite3.connect(folder / "checkpoints.db", check_same_thread=False)
    connection.execute("PRAGMA synchronous=FULL")
    app = graph.compile(checkpointer=SqliteSaver(connection))
    config = {"configurable": {"thread_id": "1"}, "recursion_limit": size + 10}
    return lambda: int(app.invoke({"count": 0}, config, durability="sync")["count"])


def measure(system: str, shape: str, size: int) -> tuple[float, float]:
    """Seconds on the clock, and of the processor."""
    build = {"fleet": in_fleet, "langgraph": in_langgraph}[system]
    with tempfile.TemporaryDirectory() as warm, tempfile.TemporaryDirectory() as folder:
        build(shape, 3, Path(warm))()
        run = build(shape, size, Path(folder))
        wall, processor = time.perf_counter(), time.process_time()
        if (count := run()) != size:
            raise SystemExit(f"{system} counted {count}, not {size}")
        return time.perf_counter() - wall, time.process_time() - processor


def least(python: str, system: str, shape: str, size: int) -> list[float]:
    command = [python, __file__, system, shape, str(size)]
    runs: list[list[float]] = [json.loads(subprocess.check_output(command)) for _ in range(3)]
    return min(runs)


def compare(other_python: str) -> None:
    print("| Graph | Fleet, 1,000 | LangGraph, 1,000 | Share | Fleet, 10,000 | Growth |")
    print("|---|---:|---:|---:|---:|---:|")
    for shape in SHAPES:
        ours, large = (least(sys.executable, "fleet", shape, size) for size in (1000, 10_000))
        theirs = least(other_python, "langgraph", shape, 1000)
        cells = [f"{wall:.2f} s (CPU {processor:.2f})" for wall, processor in (ours, theirs, large)]
        share, growth = f"{ours[0] / theirs[0]:.2f}", f"{large[0] / ours[0]:.1f}"
        print(f"| {shape} | {cells[0]} | {cells[1]} | {share} | {cells[2]} | {growth} |")


if __name__ == "__main__":
    match sys.argv[1:]:
        case [python]:
            compare(python)
        case [system, shape, size]:
            print(json.dumps(measure(system, shape, int(size))))
        case _:
            raise SystemExit(__doc__)
