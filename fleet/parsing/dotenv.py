"""Reading a `.env` file."""

import io
import re
from collections.abc import Mapping

from fleet.parsing.source import SourceFile
from fleet.parsing.yaml_nodes import YamlNode


def read_dotenv(source: SourceFile, env: Mapping[str, str]) -> dict[str, YamlNode]:
    """Return the variables of `.env`. A bad line is never quoted, since it may hold an API key."""
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    nodes: dict[str, YamlNode] = {}
    values: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(source.read_text())):
        written = binding.original.string
        line = binding.original.line + written.count("\n", 0, len(written) - len(written.lstrip()))
        if binding.key and binding.value is not None and re.fullmatch(r"[\w.-]+", binding.key):
            if first := nodes.get(binding.key):
                source.warn(line, f"this replaces the value on line {first.line}; keep one")
            if binding.value.startswith(("“", "‘")):
                source.warn(line, 'these curly quotes are part of the value; use straight ones (") or none')
            known = values | dict(env)
            values[binding.key] = "".join(atom.resolve(known) for atom in parse_variables(binding.value))
            nodes[binding.key] = YamlNode(values[binding.key], source, line)
        elif binding.error or binding.key:
            source.warn(line, "this line is skipped; write it as NAME=value")
    return nodes
