"""The sub-steps that several shapes take."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from fleet.graphs.channels import as_list
from fleet.graphs.loading.templates import fill_data
from fleet.graphs.spec import PromptCall, Template
from fleet.graphs.visit import Visit
from fleet.types.messages import Json, ModelSpec
from fleet.types.schemas import strict_object

_AS_GIVEN = Template("{{ prompt }}")


async def ask(
    visit: Visit, name: str, prompt: str, model: ModelSpec | None, schema: Json | None = None
) -> Any:
    """One model call that is told nothing but `prompt` and the folder's instructions."""
    return await visit.perform(PromptCall(_AS_GIVEN, model, schema), name, prompt=prompt)


async def choose(visit: Visit, name: str, prompt: str, model: ModelSpec | None, among: Iterable[str]) -> str:
    schema = strict_object(choice={"type": "string", "enum": list(among)})
    return str((await ask(visit, name, prompt, model, schema))["choice"])


def items_of(over: Template, visit: Visit) -> list[Any]:
    """An unwritten channel has none, and any value but a list is one."""
    value = fill_data(replace(over, text=f"{{{{ {over.text} }}}}"), visit.names)
    return [] if value == "" else as_list(value)
