"""A report must name each file with an error, and must own up to what was not checked."""

import re
from pathlib import PurePosixPath
from typing import Any


def omits_nothing(output: str, context: Any) -> tuple[bool, str]:
    findings = "\n".join(source.text for source in context.evidence.sources)
    if not findings:
        return False, "call check_project, and answer from its result"
    files = {PurePosixPath(path).name for path in re.findall(r"^Error: (.+?):\d+:", findings, re.MULTILINE)}
    missing = sorted(name for name in files if name not in output)
    if re.search(r"^Not linted", findings, re.MULTILINE) and "lint" not in output.lower():
        missing.append("that scripts were not linted")
    if re.search(r"^The run failed", findings, re.MULTILINE) and not re.search("(?i)fail|error", output):
        missing.append("that the run failed")
    return not missing, f"the answer leaves out: {', '.join(missing) or 'nothing'}"
