"""What the process that commands are forked from does first: Fleet's imports, templates and validators."""

import contextlib
import gc
import importlib.util
from pathlib import Path

from fleet import prompts
from fleet.store.records import (
    ActionRecord,
    Attempt,
    Ending,
    ModelCallRecord,
    PartRecord,
    Plan,
    ToolCallRecord,
)
from fleet.store.runs import RunHeader
from fleet.store.serialization import load
from fleet.types.outcomes import Approval, Parked

MODULES = [
    "pytest",
    "fleet.cli.terminal",
    "fleet.cli.approve",
    "fleet.cli.parked",
    "fleet.cli.run",
    "fleet.cli.runs",
    "fleet.cli.schedule",
    "fleet.cli.folders",
    "fleet.cli.scorecard",
    "fleet.evals.suite",
    "fleet.models.protocols.native.endpoint",
    "pydantic_ai.models.anthropic",
    "pydantic_ai.models.google",
    "pydantic_ai.models.openai",
    "genai_prices.data",
    "fleet.tools.mcp.connection",
    "fleet.graphs.loading",
    "fleet.checks.suite.decision",
    "fleet.workspace.sandbox.process",
    "fleet.programs.attempt",
    *(["fleet.programs.acp_client"] if importlib.util.find_spec("acp") else []),
    "fleet.graphs.engine",
    "fleet.models.protocols.chat",
    "fleet.models.transport.http_client",
    "aiohttp",
    "annotated_types",
    "filelock",
    "jsonschema",
]

for module in MODULES:
    importlib.import_module(module)
for template in Path(prompts.__file__).parent.glob("*.j2"):
    prompts._environment().get_template(template.name)
for shape in (
    Attempt,
    ModelCallRecord,
    PartRecord,
    Ending,
    RunHeader,
    Parked,
    Plan,
    ToolCallRecord,
    ActionRecord,
    tuple[Approval, ...],
):
    with contextlib.suppress(ValueError):
        load(shape, None)
# A collection in a child would touch, and so copy, every page of these.
gc.freeze()
