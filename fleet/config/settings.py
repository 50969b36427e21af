"""The parser of `agents/fleet.yaml`, whose settings apply to the whole fleet."""

from typing import Any, get_args

from fleet.config.monitoring import NOTIFY, TELEMETRY
from fleet.config.project import PROJECT
from fleet.parsing.models import KEY_VARIABLE, NO_KEY_HERE, URL, model_parser
from fleet.parsing.parsers import (
    DATA,
    NON_NEGATIVE,
    POSITIVE,
    TRIMMED,
    Parser,
    choice,
    integer,
    located,
    mapping_of,
    optional,
    record,
    short_or_long,
)
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.agent import Budget
from fleet.types.home import SandboxChoice, SearchConfig

BUDGET = record(
    {"usd": optional(NON_NEGATIVE), "tokens": optional(integer(1)), "minutes": optional(POSITIVE)}
).then(lambda fields, _: Budget(**fields))


def _search(fields: dict[str, Any], node: YamlNode) -> SearchConfig:
    if fields["provider"] == "searxng" and "url" not in fields:
        raise node.error('searxng needs the "url" of your server')
    return SearchConfig(**fields)


def _variable(node: YamlNode) -> Any:
    """Read a variable. `1.10` or `007` stays text, so that a template shows it as it was typed."""
    if isinstance(node.value, dict):
        return {key: _variable(member) for key, member in node.value.items()}
    if isinstance(node.value, list):
        return [_variable(member) for member in node.value]
    value = DATA.read(node)
    altered = type(value) in (int, float) and str(value) != node.value
    return node.value if altered or not node.value else value


def _warn_of_indented_settings(values: dict[str, Any], node: YamlNode) -> dict[str, Any]:
    """Warn of a setting that was indented under `vars` by mistake, where any name is valid."""
    for key, value in node.value.items() if isinstance(node.value, dict) else ():
        nested = key in ("budget", "models") and isinstance(value.value, dict)
        if nested or key in ("concurrency", "sandbox"):
            (value.key or value).warn(f'"{key}" is only a variable here; to set it, remove its indent')
    return values


VARS = mapping_of(Parser(_variable, {}))
_SEARCH_PROVIDER = choice("search provider", ("searxng", "brave", "tavily"))
_SEARCH = short_or_long(
    _SEARCH_PROVIDER.then(lambda provider, _: {"provider": provider}),
    record(
        {"provider": _SEARCH_PROVIDER, "url": URL, "api_key_env": KEY_VARIABLE, "api_key": NO_KEY_HERE},
        required=("provider",),
    ),
).then(_search)

# An alias may name another, so each stays a node until all are known.
_ALIAS = Parser(lambda node: node, model_parser({}).schema)

FLEET_FILE = record(
    {
        "root": located(TRIMMED).about("The agent that takes a goal. Default: orchestrator."),
        "grader": located(TRIMMED).about("The agent that scores results. Default: eval-grader."),
        "models": mapping_of(_ALIAS).about("Aliases. An agent that names no model gets `default`."),
        "concurrency": integer(1).about("Model calls in flight. Default: 16."),
        "budget": BUDGET.about("The most that one run may spend."),
        "vars": VARS.then(_warn_of_indented_settings).about(
            "Values for instructions.md.j2 and for own tools."
        ),
        "search": optional(_SEARCH).about("The provider behind web_search."),
        "sandbox": choice("sandbox", get_args(SandboxChoice)).about("What confines commands. Default: auto."),
        "project": PROJECT.about("How your project's tests run, and what they need in the sandbox."),
        "rules": located(TRIMMED).about("Pins the rule table: its hash, as `fleet plan` shows it."),
        "notify": NOTIFY.about("Where to send a message when a run waits or does not pass."),
        "telemetry": TELEMETRY.about("With otel, runs are exported as OpenTelemetry traces."),
    }
)
