"""The sweep's report, which code writes so that it lists only what was reproduced."""

from typing import Any


def report(files: list[dict[str, str]], serious: dict[str, Any], minor: dict[str, Any]) -> str:
    bugs = [
        "- {risk}: {file}: `{call}` should give `{expected}`. {problem}".format(risk=risk, **each["finding"])
        for risk, checked in (("serious", serious), ("minor", minor))
        for each in checked["kept"]
    ]
    swept = ", ".join(dict.fromkeys(piece["file"] for piece in files))
    lines = [f"Swept {swept}. Bugs reproduced: {len(bugs)}.", *bugs]
    for name, words in (("rejected", "did not hold up"), ("unjudged", "could not be judged")):
        if count := len(serious[name]) + len(minor[name]):
            lines.append(f"Suspicions that {words}: {count}.")
    return "\n".join(lines)
