"""An answer may not drop a breaking upgrade."""

import re
from typing import Any


def names_each_risk(output: str, context: Any) -> tuple[bool, str]:
    findings = "\n".join(source.text for source in context.evidence.sources)
    names = dict.fromkeys(re.findall(r"^- Breaking: (\S+)", findings, re.MULTILINE))
    missing = [name for name in names if not re.search(rf"(?i)(?<![\w-]){re.escape(name)}(?![\w-])", output)]
    return not missing, f"report the breaking upgrade of {', '.join(missing)}" if missing else ""
