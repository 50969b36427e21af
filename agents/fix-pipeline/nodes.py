"""What the fix pipeline does in code."""

import re

MOST_TERMS = 12


def search_pattern(task: str) -> str:
    """The task's names from code if it has any, and else its longest words."""
    names = re.findall(r"`([^`\n]{2,80})`|\b(\w+_\w+|[a-z]+[A-Z]\w*|\w+(?=\())", task)
    words = sorted(re.findall(r"\w{4,80}", task), key=len, reverse=True)
    terms = list(dict.fromkeys(["".join(groups) for groups in names] or words))[:MOST_TERMS]
    return "(?i)" + "|".join(map(re.escape, terms or ["test"]))
