"""`route`: a model picks a label, and never holds the payload that goes on."""

from fleet.graphs.delegating import input_of
from fleet.graphs.loading.templates import fill_data
from fleet.graphs.patterns.spec import Route
from fleet.graphs.patterns.steps import choose
from fleet.graphs.visit import Visit
from fleet.prompts import render
from fleet.types.messages import Json


async def route(shape: Route, visit: Visit) -> Json:
    shown = input_of(visit)
    prompt = render("graph/route", labels=shape.labels, item=shown)
    label = await choose(visit, "label", prompt, shape.model, shape.labels)
    if visit.node.each:
        return {"label": label, "payload": visit.values["item"]}
    return {"label": label, "payload": fill_data(visit.node.input or shown, visit.names)}
