"""What the step from a dependency's version to its latest release means."""

import contextlib
import re
from collections.abc import Callable
from typing import Any

import npm_ranges
from clients import Releases, Unknown
from manifests import Dependency
from packaging.specifiers import SpecifierSet
from packaging.version import Version

FIRST_YEAR = 1990


def judge(dependency: Dependency, releases: Releases) -> tuple[str, str]:
    """The kind of finding, and a line about it."""
    is_python = dependency.client == "pip"
    order: Callable[[str], Any] = Version if is_python else npm_ranges.order
    published = _sorted(releases.versions, order)
    if not published:
        raise Unknown("no release has a version that can be compared")
    stable = [each for each in published if not _is_early(each, is_python)]
    latest = releases.latest or (stable or published)[-1]
    # A pinned release may have been withdrawn, so the versions that the range names count too.
    named = _sorted(re.findall(r"\d[\w.!+-]*", dependency.wanted), order)
    allowed = [each for each in _sorted([*published, *named], order) if _allows(dependency, each)]
    what = f"{dependency.name} {dependency.wanted or '(any version)'} in {dependency.file}"
    if latest in allowed:
        if named and named[-1] in allowed and risk(named[-1], latest, is_python)[0] == "Breaking":
            return "Open range", f"{what} already admits {latest}, past a breaking change"
        return "Current", what
    if not allowed:
        raise Unknown(f"no release fits {dependency.wanted}; the latest is {latest}")
    current = ([each for each in allowed if not _is_early(each, is_python)] or allowed)[-1]
    if order(current) > order(latest):
        return "Review", f"{what} is ahead of the latest release, {latest}"
    kind, why = risk(current, latest, is_python)
    return kind, f"{what}, latest {latest} ({why})"


def risk(current: str, latest: str, is_python: bool) -> tuple[str, str]:
    old, new = _numbers(current, is_python), _numbers(latest, is_python)
    if new[1] >= FIRST_YEAR:
        return "Review", "calendar version"
    if old[:2] != new[:2]:
        return "Breaking", "new major version"
    if new[1] == 0 and (old[2] != new[2] or (new[2] == 0 and old[3] != new[3])):
        return "Breaking", "no promise of compatibility at major version zero"
    if _is_early(current, is_python) or _is_early(latest, is_python):
        return "Review", "pre-release"
    return "Compatible", "new minor version" if old[2] != new[2] else "patch"


def _numbers(version: str, is_python: bool) -> tuple[int, ...]:
    """The epoch, major, minor and patch."""
    if is_python:
        parsed = Version(version)
        return parsed.epoch, parsed.major, parsed.minor, parsed.micro
    return 0, *npm_ranges.order(version)[0]


def _is_early(version: str, is_python: bool) -> bool:
    return Version(version).is_prerelease if is_python else not npm_ranges.order(version)[1]


def _allows(dependency: Dependency, version: str) -> bool:
    if dependency.client == "pip":
        return SpecifierSet(dependency.wanted).contains(version, prereleases=True)
    try:
        return npm_ranges.allows("*" if dependency.wanted == "latest" else dependency.wanted, version)
    except ValueError:
        raise Unknown(f"{dependency.wanted[:60]} is not a range of versions") from None


def _sorted(versions: list[str], order: Callable[[str], Any]) -> list[str]:
    """Oldest first, without those that follow no scheme."""
    keys = {}
    for version in versions:
        with contextlib.suppress(ValueError):
            keys[version] = order(version)
    return sorted(keys, key=keys.__getitem__)
