"""npm's versions and ranges."""

import re

Key = tuple[tuple[int, ...], bool, tuple[tuple[bool, int, str], ...]]

_VERSION = r"v?([\dxX*]+(?:\.[\dxX*]+){0,2})(?:-([\w.-]+))?(?:\+[\w.-]+)?"
_COMPARATOR = re.compile(rf"(<=|>=|<|>|=|\^|~>?|){_VERSION}")


def order(version: str) -> Key:
    """A key that sorts by semantic versioning. `ValueError` if this is no such version."""
    if not (found := re.fullmatch(r"v?(\d+)\.(\d+)\.(\d+)(?:-([\w.-]+))?(?:\+[\w.-]+)?", version)):
        raise ValueError(version)
    return _key([int(each) for each in found.groups()[:3]], found[4])


def allows(wanted: str, version: str) -> bool:
    """`ValueError` if `wanted` is no range, as a tag such as `next` is not."""
    key = order(version)
    answers = []
    for choice in wanted.split("||"):
        choice = re.sub(r"(\S+) +- +(\S+)", r">=\1 <=\2", choice)
        parts = [_parse(each) for each in re.sub(r"(?<=[<>=^~]) +", "", choice).split()]
        # A pre-release counts only where the range names one of the same version.
        is_eligible = key[1] or any(pre and tuple(numbers) == key[0] for _, numbers, pre in parts)
        answers.append(is_eligible and all(_holds(key, *part) for part in parts))
    return any(answers)


def _parse(comparator: str) -> tuple[str, list[int], str | None]:
    if not (found := _COMPARATOR.fullmatch(comparator)):
        raise ValueError(comparator)
    numbers = re.findall(r"\d+", re.split("[xX*]", found[2])[0])
    return found[1], [int(each) for each in numbers], found[3]


def _holds(key: Key, operator: str, numbers: list[int], pre: str | None) -> bool:
    def starts_with(count: int) -> bool:
        return list(key[0][: len(numbers[:count])]) == numbers[:count]

    floor = _key(numbers, pre)
    is_same = key == floor if len(numbers) == 3 else starts_with(3)
    if operator == "^":
        return key >= floor and starts_with(next((i + 1 for i, each in enumerate(numbers) if each), 3))
    if operator.startswith("~"):
        return key >= floor and starts_with(2)
    if is_same:
        return operator not in ("<", ">")
    return operator.startswith(">" if key > floor else "<")


def _key(numbers: list[int], pre: str | None) -> Key:
    words = pre.split(".") if pre else []
    tail = tuple((False, int(word), "") if word.isdecimal() else (True, 0, word) for word in words)
    return (*numbers, 0, 0, 0)[:3], not pre, tail
