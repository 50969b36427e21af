"""The five ready-made shapes. Each is a few sub-steps of one visit."""

from typing import Any

from fleet.graphs.patterns.discover import discover
from fleet.graphs.patterns.route import route
from fleet.graphs.patterns.skeptics import skeptics
from fleet.graphs.patterns.spec import Discover, Route, Skeptics, Summarize, Supervise
from fleet.graphs.patterns.summarize import summarize, summary_layers
from fleet.graphs.patterns.supervise import supervise
from fleet.graphs.visit import Visit

__all__ = ["run_shape", "summary_layers"]


async def run_shape(visit: Visit) -> Any:
    match shape := visit.node.action:
        case Route():
            return await route(shape, visit)
        case Skeptics():
            return await skeptics(shape, visit)
        case Summarize():
            return await summarize(shape, visit)
        case Discover():
            return await discover(shape, visit)
        case Supervise():
            return await supervise(shape, visit)
    raise TypeError(f"{shape} is not a ready-made shape")
