"""Reading the five ready-made shapes of a node."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fleet.checks import definition_of
from fleet.checks.loading import checks
from fleet.graphs.loading.actions import KINDS, DeclaredNames, action_keys, basic_action
from fleet.graphs.loading.templates import CONDITION, TEMPLATE
from fleet.graphs.patterns.spec import Discover, Route, Skeptics, Summarize, Supervise, Worker
from fleet.graphs.spec import END, FAIL, Basic, EdgeRule, Template, find_all
from fleet.parsing.models import model_parser
from fleet.parsing.names import fold, unknown
from fleet.parsing.parsers import (
    TRIMMED,
    Parser,
    all_valid,
    entries,
    integer,
    list_of,
    mapping_of,
    name_of,
    names_of,
    record,
    short_or_long,
)
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.checks import Check

Fields = dict[str, Any]
Keys = dict[str, Parser[Any]]


def shapes(known: DeclaredNames) -> Mapping[str, Parser[Any]]:
    """Each shape by its key in a node."""
    return {
        "route": _route(known).about("A model picks a label. Its value is {label, payload}."),
        "skeptics": _skeptics(known).about("Tests each finding. Its value is {kept, rejected, unjudged}."),
        "summarize": _summarize(known).about("One summary of a list, made in layers."),
        "discover": _discover(known).about("Asks a finder until it finds nothing new."),
        "supervise": _supervise(known).about("Rules, or else a model, pick each next worker."),
    }


def built(shape: Parser[Fields], build: Callable[[Fields, YamlNode], Any]) -> Parser[Any]:
    """`build` gets keys that were all valid, and the place where the mapping is named."""
    return all_valid(shape).then(lambda fields, node: build(fields, node.key or node))


def _with_main(key: str, short: Parser[Any], keys: Keys) -> Parser[Fields]:
    """A mapping that needs `key`, or that key's value alone."""
    return short_or_long(short.then(lambda value, _: {key: value}), record(keys, required=(key,)))


def _route(known: DeclaredNames) -> Parser[Route]:
    def build(fields: Fields, place: YamlNode) -> Route:
        if len(fields["labels"]) < 2:
            raise place.error("a route needs at least two labels to choose between; add one")
        return Route(**fields)

    bare = names_of(TRIMMED).then(lambda names, _: dict.fromkeys(names, ""))
    labels = short_or_long(bare, mapping_of(TRIMMED)).about("Each label, with what it means.")
    return built(_with_main("labels", bare, {"labels": labels, "model": model_parser(known.models)}), build)


def _skeptics(known: DeclaredNames) -> Parser[Skeptics]:
    def commands(found: tuple[Check, ...], node: YamlNode) -> tuple[Check, ...]:
        return tuple(
            Check(each.kind, TEMPLATE.read(node.with_text(each.value)))
            if definition_of(each).templated_in_anchor
            else each
            for each in found
        )

    def build(fields: Fields, place: YamlNode) -> Skeptics:
        shape = Skeptics(**fields)
        if not shape.lenses and not shape.anchor:
            raise place.error('this would keep every finding; add "lenses" or an "anchor"')
        if shape.agent and shape.model:
            raise place.error('"agent" has a model of its own; remove "model"')
        if shape.text and not shape.anchor:
            raise place.error('"text" is what an "anchor" checks; add one, or remove it')
        return shape

    anchor = checks(known.tools).then(commands).then(known.untemplated)
    keys: Keys = {
        "over": CONDITION.about("The channel of findings."),
        "lenses": mapping_of(TRIMMED).about("Questions by name. Default: correctness, recency, source."),
        "anchor": anchor.about("Checks that a finding must pass to be kept."),
        "text": TEMPLATE.about("What the anchor checks of an item. Default: the item."),
        "agent": TRIMMED.then(known.subagent).about("A subagent that looks through each lens."),
        "model": model_parser(known.models),
    }
    return built(_with_main("over", CONDITION, keys), build)


def _summarize(known: DeclaredNames) -> Parser[Summarize]:
    keys: Keys = {
        "over": CONDITION.about("The channel of items."),
        "batch": integer(2).about("The most items in one call. Default: 40."),
        "model": model_parser(known.models),
    }
    return built(_with_main("over", CONDITION, keys), lambda fields, _: Summarize(**fields))


def _discover(known: DeclaredNames) -> Parser[Discover]:
    own: Keys = {
        "key": TRIMMED.about("The field that tells findings apart. Default: the whole finding."),
        "dry_rounds": integer(1).about("Stop after so many rounds in a row with nothing new. Default: 2."),
        "rounds": integer(1).about("The most rounds. Default: 10."),
        "tokens": integer(1).about("Start no round once so many tokens are spent."),
    }

    def build(fields: Fields, place: YamlNode) -> Discover:
        return Discover(_inner(fields, place), **{key: fields[key] for key in own if key in fields})

    return built(record(_inner_keys(known) | own), build)


def _inner_keys(known: DeclaredNames) -> Keys:
    """A `check` or an `approve` is left out, since only a node of its own stops at a no."""
    return {key: shape for key, shape in action_keys(known).items() if key not in ("check", "approve")}


def _inner(fields: Fields, place: YamlNode) -> Basic:
    if not fields.keys() & KINDS:
        raise place.error("say what does the work, with one of: agent, prompt, tool, run, function")
    return basic_action(fields, place)


def _supervise(known: DeclaredNames) -> Parser[Supervise]:
    def worker(fields: Fields, place: YamlNode) -> Worker:
        if fold(str(place.value)) in (END, FAIL):
            raise place.error('rename this worker: "end" and "fail" are where rules stop')
        return Worker(_inner(fields, place), fields["writes"], fields.get("input"), fields.get("about", ""))

    keys: Keys = _inner_keys(known) | {
        "input": TEMPLATE.about("A subagent's task."),
        "writes": name_of("channel", known.channels),
        "about": TRIMMED.about("What this worker is for, if a model has to choose."),
    }
    workers = mapping_of(built(record(keys, required=("writes",)), worker))

    def of(names: list[str]) -> Parser[Supervise]:
        rule = record({"when": CONDITION, "to": name_of("worker", [*names, END, FAIL])}, required=("to",))
        keys: Keys = {
            "workers": workers,
            "rules": list_of(rule.then(lambda fields, _: EdgeRule(fields.get("when"), (fields["to"],)))),
            "turns": integer(1).about("The most visits of all workers together. Default: 20."),
            "model": model_parser(known.models),
        }
        return built(record(keys, required=("workers",)), _supervisor)

    return Parser(lambda node: of(list(_worker_names(node))).read(node), of([]).schema)


def _worker_names(node: YamlNode) -> Iterator[str]:
    """Even of those that turn out to be wrong, so that no rule is blamed for naming one."""
    for key, value in node.value.items() if isinstance(node.value, dict) else ():
        if fold(key) == "workers":
            yield from (name for name, _ in entries(value))


def _supervisor(fields: Fields, place: YamlNode) -> Supervise:
    shape = Supervise(**fields)
    if not shape.workers:
        raise place.error('a supervisor needs at least one worker under "workers"')
    for template in find_all(shape, Template):
        for name in sorted(template.visits - {"*", *shape.workers}):
            place.source.error(template.line, unknown("worker", name, shape.workers))
    return shape
