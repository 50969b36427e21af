"""Reading the YAML front matter of a Markdown file, with tolerance for common mistakes."""

import json
import re
from dataclasses import replace

from fleet.parsing.source import Invalid, SourceFile
from fleet.parsing.yaml_nodes import YamlNode, read_yaml

FRONT_MATTER = re.compile(r"\s*?^---[ \t]*\n.*?^(?=-{3,}[ \t]*$)", re.DOTALL | re.MULTILINE)

# A key and its value, up to the next key. Descriptions often quote a dialogue, whose lines ("user:")
# only look like keys.
_SETTING = re.compile(
    r"^([\w-]+):[ \xa0]+(\S.*(?:\n(?!#|(?!(?:user|assistant|context):)[\w-]+ *:).+|\n(?=\n))*)",
    re.MULTILINE | re.IGNORECASE,
)


def read_front_matter(source: SourceFile, text: str) -> YamlNode:
    """Parse front matter as YAML.

    An unquoted value that is not valid YAML, such as one with a colon, is read as text.
    """

    def quote_if_invalid(setting: re.Match[str]) -> str:
        key, value = setting.groups()
        # A list of tools that is read as text could lose a denial, so broken brackets stay an error.
        if _is_yaml(source, setting[0]) or value[0] in "\"'[{|>":
            return setting[0]
        return f"{key}: {json.dumps(value.strip(), ensure_ascii=False)}" + "\n" * value.count("\n")

    return read_yaml(source, text if _is_yaml(source, text) else _SETTING.sub(quote_if_invalid, text))


def _is_yaml(source: SourceFile, text: str) -> bool:
    trial = replace(source, problems=[])
    try:
        read_yaml(trial, text)
    except Invalid:
        return False
    return not trial.errors
