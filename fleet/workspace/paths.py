"""Helpers for paths relative to a workspace, which are text with forward slashes."""

import os
from collections.abc import Container, Iterable
from pathlib import Path


def prefixes(path: str) -> list[str]:
    """Return a path and the folders that lead to it: `a/b/c` gives `a`, `a/b` and `a/b/c`."""
    return [path[:at] for at, mark in enumerate(path) if mark == "/"] + [path]


def within(path: str, places: Container[str]) -> bool:
    """Return whether a path is one of the places, or inside one."""
    return any(place in places for place in prefixes(path))


def folders_of(paths: Iterable[str]) -> set[str]:
    """Return every folder that leads to one of the paths."""
    nearest = {path.rpartition("/")[0] for path in paths} - {""}
    return {folder for path in nearest for folder in prefixes(path)}


def below(place: Path, root: Path) -> str | None:
    """Return the path from `root` to a place. It is empty for `root` itself, and None outside it."""
    depth = len(root.parts)
    return "/".join(place.parts[depth:]) if place.parts[:depth] == root.parts else None


def is_folder(place: Path) -> bool:
    """Return whether a place is a real folder, and not a link to one."""
    return os.path.isdir(place) and not os.path.islink(place)


def reachable(root: Path, path: str) -> bool:
    """Return whether only real folders, and no links, lead to the path."""
    return all(is_folder(root / folder) for folder in prefixes(path)[:-1])
