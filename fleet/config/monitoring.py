"""The settings `notify` and `telemetry`: their parsers, and what each needs on this machine."""

import importlib.util
import re
from collections.abc import Iterator, Mapping
from typing import Any

from fleet.installation import install_command
from fleet.parsing.models import KEY_VARIABLE
from fleet.parsing.parsers import Parser, choice, list_of, names_of, optional, record, refused
from fleet.parsing.source import SourceFile
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.home import NOTIFIED_BY_DEFAULT, HomeConfig, NotifyTarget

OTLP_PROTOCOLS = ("http/protobuf", "grpc")
_OTEL_MODULES = (
    "opentelemetry.sdk",
    "opentelemetry.exporter.otlp.proto.http",
    "opentelemetry.exporter.otlp.proto.grpc",
)
_URL = re.compile(r"[A-Za-z][A-Za-z0-9]*://\S.*")
_NO_URL_HERE = 'the URL is a secret; put it in .env, and name its variable with "url_env"'

_TARGET_FIELDS = record(
    {
        "url_env": KEY_VARIABLE.about("The environment variable that holds the Apprise URL."),
        "on": names_of(choice("status", (*NOTIFIED_BY_DEFAULT, "done")), needs="status").about(
            "The statuses that are sent. Default: all but done."
        ),
        "url": refused(_NO_URL_HERE),
    },
    required=("url_env",),
)


def _target(node: YamlNode) -> NotifyTarget:
    # The usual errors quote what they found, which here may be a pasted URL.
    typed = list(node.value) if isinstance(node.value, dict) else [node.value]
    if any(isinstance(each, str) and "://" in each for each in typed):
        raise node.error(_NO_URL_HERE)
    fields: dict[str, Any] = _TARGET_FIELDS.read(node)
    return NotifyTarget(**fields, line=node.line)


def _each_once(targets: tuple[NotifyTarget, ...], node: YamlNode) -> tuple[NotifyTarget, ...]:
    first: dict[str, NotifyTarget] = {}
    for target in targets:
        if first.setdefault(target.url_env, target) is not target:
            node.source.error(
                target.line, f'{target.url_env} is listed twice; give one entry all of its "on"'
            )
    return tuple(first.values())


NOTIFY = optional(list_of(Parser(_target, _TARGET_FIELDS.schema)).then(_each_once)).then(
    lambda targets, _: targets or ()
)
TELEMETRY = optional(choice("telemetry", ("otel",)))


def notify_problem(target: NotifyTarget, env: Mapping[str, str]) -> str | None:
    """Return why nothing can be sent to a target from here, or None. It never quotes the URL."""
    url = env.get(target.url_env, "").strip()
    if not _installed("apprise"):
        return f"notify needs an extra: {install_command('notify')}"
    if not url:
        return f"notify needs {target.url_env}. Set it in the environment or in the home's .env."
    if not _URL.fullmatch(url):
        return f"notify needs a URL in {target.url_env}, such as json://host/path, but it holds other text."
    return None


def exports_traces(home: HomeConfig) -> bool:
    """Return whether `telemetry` is on, and no standard variable turns it off."""
    disabled = home.env.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    no_exporter = home.env.get("OTEL_TRACES_EXPORTER", "").strip().lower() == "none"
    return home.telemetry == "otel" and not (disabled or no_exporter)


def otlp_protocol(env: Mapping[str, str]) -> str:
    chosen = env.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or env.get("OTEL_EXPORTER_OTLP_PROTOCOL") or ""
    return chosen.strip().lower() or OTLP_PROTOCOLS[0]


def telemetry_problem(home: HomeConfig) -> str | None:
    """Return why traces that are turned on cannot be exported from here, or None."""
    if not exports_traces(home):
        return None
    if not all(map(_installed, _OTEL_MODULES)):
        return f"telemetry needs an extra: {install_command('otel')}"
    if (protocol := otlp_protocol(home.env)) not in OTLP_PROTOCOLS:
        return f'telemetry cannot use "{protocol}". Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf or grpc.'
    return None


def monitoring_problems(home: HomeConfig) -> Iterator[tuple[int, str]]:
    """Yield all that `notify` and `telemetry` lack on this machine, each with its line in fleet.yaml."""
    for target in home.notify:
        if problem := notify_problem(target, home.env):
            yield target.line, problem
    if problem := telemetry_problem(home):
        yield 1, problem


def check_monitoring(home: HomeConfig, file: SourceFile) -> None:
    """Record an error for a target's URL that agents would get, and a warning for what this machine lacks.

    What is lacking stops a run, but not an eval or a worker, since those send nothing.
    """
    given = dict.fromkeys(home.project.env, '"project"')
    for server in (server for agent in home.agents.values() for server in agent.servers):
        given |= dict.fromkeys(filter(None, (*server.env, server.token_env)), str(server))
    for target in home.notify:
        if user := given.get(target.url_env):
            file.error(
                target.line, f"{target.url_env} is kept from agents; give {user} a variable of its own"
            )
    for line, problem in monitoring_problems(home):
        file.warn(line, problem)


def _installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # A package above it is missing.
        return False
