"""An answer may not drop a fault that the crawl found."""

import re
from typing import Any


def names_each_fault(output: str, context: Any) -> tuple[bool, str]:
    findings = "\n".join(source.text for source in context.evidence.sources)
    paths = re.findall(r"^- (?:Broken \w+|Redirect loop): \w+://[^/\s]+(\S*)", findings, re.MULTILINE)
    missing = [path for path in paths if path not in output]
    if "\n- Certificate fault:" in findings and "certificate" not in output.lower():
        missing.append("the certificate")
    return not missing, f"report {', '.join(missing)}" if missing else ""
