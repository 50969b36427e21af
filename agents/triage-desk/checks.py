"""An answer may not drop an issue that the tools listed."""

import re
from typing import Any


def names_each_issue(output: str, context: Any) -> tuple[bool, str]:
    findings = "\n".join(source.text for source in context.evidence.sources)
    listed = re.findall(r"^- #(\d+) ", findings, re.MULTILINE)
    # A task about particular issues is answered by those alone.
    wanted = re.findall(r"(?:#|\bissue )(\d+)", context.task, re.IGNORECASE) or listed
    missing = [f"#{each}" for each in dict.fromkeys(wanted) if not re.search(rf"\b{each}\b", output)]
    return not missing, f"say what to do with {', '.join(missing)}" if missing else ""
