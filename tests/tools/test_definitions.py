"""The definitions of the built-in tools, which the rest of Fleet reads."""

import importlib
import pkgutil
import subprocess
import sys
from dataclasses import fields

from fleet.tools import built_in
from fleet.tools.built_in import BUILT_IN_TOOLS, SKILL_TOOL
from fleet.tools.built_in.definition import BuiltInTool
from fleet.types.agent import Grant


def test_every_defined_tool_is_listed_in_the_registry():
    names = [module.name for module in pkgutil.iter_modules(built_in.__path__, f"{built_in.__name__}.")]
    values = [value for name in names for value in vars(importlib.import_module(name)).values()]

    defined = {value.name for value in values if isinstance(value, BuiltInTool)}

    assert defined == {*BUILT_IN_TOOLS, SKILL_TOOL.name}


def test_every_policy_setting_is_a_field_of_a_grant():
    settings = {key for tool in BUILT_IN_TOOLS.values() for key in tool.settings}

    assert settings == {field.name for field in fields(Grant)} - {"mode", "timeout"}


def test_the_definitions_load_without_what_only_a_call_needs():
    heavy = {"aiohttp", "asyncio", "fleet.workspace", "pydantic", "regex"}
    code = "import sys, fleet.tools.built_in; print(*sys.modules)"

    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout

    assert not heavy & set(loaded.split())
