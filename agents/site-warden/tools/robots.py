"""robots.txt by RFC 9309. The standard library's reader lacks wildcards and the longest match."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import unquote

AGENT = "fleet-site-warden"


@dataclass(frozen=True)
class Robots:
    """Each rule is a pattern, and whether it allows."""

    rules: tuple[tuple[str, bool], ...] = ()

    def allows(self, path: str) -> bool:
        found = [
            (len(rule), allows) for rule, allows in self.rules if fnmatchcase(unquote(path), _glob(rule))
        ]
        return max(found, default=(0, True))[1]


def read_robots(text: str) -> Robots:
    groups: dict[str, list[tuple[str, bool]]] = {}
    agents: set[str] = set()
    has_rules = False
    for line in text.removeprefix("\ufeff").splitlines():
        key, _, value = (part.strip() for part in line.partition("#")[0].partition(":"))
        if key.lower() == "user-agent":
            agents = {value.lower()} if has_rules else {*agents, value.lower()}
            has_rules = False
            groups.setdefault(value.lower(), [])
        elif key.lower() in ("allow", "disallow"):
            has_rules = True
            for agent in agents if value else ():
                groups[agent].append((unquote(value), key.lower() == "allow"))
    return Robots(tuple(groups.get(AGENT, groups.get("*", []))))


def _glob(rule: str) -> str:
    literal = re.sub(r"[?\[]", r"[\g<0>]", rule)
    return literal[:-1] if literal.endswith("$") else f"{literal}*"
