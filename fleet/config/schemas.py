"""JSON Schemas for editors, made from the parsers that read the files."""

import json
from pathlib import PurePath

from fleet.config.adapter import ADAPTER_FILE
from fleet.config.agent import agent_file, rubric_file
from fleet.config.cases import case_file_parser
from fleet.config.policy import policy_file
from fleet.config.rule_table import RULES_FILE
from fleet.config.settings import FLEET_FILE
from fleet.graphs.loading import graph_file
from fleet.graphs.nodes.base import DeclaredNames
from fleet.tools.built_in import BUILT_IN_TOOLS
from fleet.types.messages import Json


def schemas() -> dict[str, Json]:
    """Return the schema of each YAML file, by its stem."""
    parsers = {
        "fleet": FLEET_FILE,
        "agent": agent_file((), {}),
        "policy": policy_file(()),
        "rubric": rubric_file(BUILT_IN_TOOLS),
        "graph": graph_file(DeclaredNames()),
        "rules": RULES_FILE,
        "cases": case_file_parser(BUILT_IN_TOOLS),
        "adapter": ADAPTER_FILE,
    }
    return {
        stem: {"$schema": "http://json-schema.org/draft-07/schema#", "title": f"{stem}.yaml", **parser.schema}
        for stem, parser in parsers.items()
    }


def schema_files() -> dict[PurePath, bytes]:
    """Return the schema files to write, by path relative to `agents/`."""
    return {
        PurePath(".schemas", f"{stem}.json"): f"{json.dumps(schema, indent=2)}\n".encode()
        for stem, schema in schemas().items()
    }


def with_schema_comment(file: PurePath, content: bytes) -> bytes:
    """Add the comment that points an editor at the file's schema, if any. `file` is relative to `agents/`."""
    depth = len(file.parts) - 1
    in_evals = file.parts[1:-1] == ("evals",)
    stem = "cases" if in_evals and file.stem != "adapter" else file.stem
    if (
        (depth > 1 and not in_evals)
        or file.suffix != ".yaml"
        or stem not in schemas()
        or b"$schema=" in content
    ):
        return content
    return f"# yaml-language-server: $schema={'../' * depth}.schemas/{stem}.json\n".encode() + content
