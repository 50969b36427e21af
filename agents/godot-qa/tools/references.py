"""Broken references in scenes, resources, scripts, shaders and project.godot, for Godot 3 and 4."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from project import Finding, Project

from fleet import ToolError

_STRING = r'"(?P<text>(?:[^"\\]|\\.)*+)"'
# Each scanner also matches comments and other strings, so that nothing inside them is taken for a reference.
_SCENE = re.compile(
    r"^[ \t]*;[^\n]*"
    r'|^\[(?P<tag>ext_resource|sub_resource|gd_scene|gd_resource)\b(?P<fields>(?:[^"\]]|"(?:[^"\\]|\\.)*+")*+)\]'
    rf'|\b(?P<use>Ext|Sub)Resource\(\s*"?(?P<id>[^")\s]+)"?\s*\)|{_STRING}',
    re.MULTILINE | re.DOTALL,
)
_SCRIPT = re.compile(
    r"#[^\n]*|\"{3}.*?\"{3}|'{3}.*?'{3}"
    r"|(?P<call>(?:\b(?:preload|load|change_scene|change_scene_to_file)|@icon)\s*\(\s*|\bextends\s+)?"
    r"(?P<quote>[\"'])(?P<text>(?:(?!(?P=quote))[^\\\n]|\\.)*+)(?P=quote)(?P<built>\s*[+%.])?",
    re.DOTALL,
)
_INCLUDE = re.compile(r'^[ \t]*#include\s+"([^"\n]+)"', re.MULTILINE)
_FIELD = re.compile(r'(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|(\S+))')
_UID = re.compile(r'\A\s*(?:\[gd_[^\n]*\buid=")?(uid://\w+)|^uid="(uid://\w+)"', re.MULTILINE)
_SCHEMES = ("res://", "uid://")
_SCENES = (".tscn", ".tres", ".escn", "project.godot")
_SHADERS = (".gdshader", ".gdshaderinc")


@dataclass(frozen=True)
class Reference:
    """`at` is its place in the file's text. Godot tries `uid` first, and then `target`."""

    at: int
    target: str
    uid: str = ""


def broken_references(project: Project) -> Iterator[Finding]:
    texts = {}
    for file in project.files:
        try:
            if file.endswith((*_SCENES, *_SHADERS, ".gd", ".uid", ".import")):
                texts[file] = project.read(file)
        except ToolError as error:
            yield Finding(file, 1, f"not checked: {error}", is_error=False)
    owners = {
        found[1] or found[2]: owner
        for file, text in texts.items()
        if (found := _UID.search(text)) and project.spelling(owner := re.sub(r"\.(uid|import)$", "", file))
    }
    for file, text in texts.items():
        faults = [(each.at, _judge(project, owners, file, each)) for each in _references(file, text)]
        faults += _undeclared(text) if file.endswith(_SCENES) else []
        for at, fault in faults:
            if fault:
                yield Finding(file, text.count("\n", 0, at) + 1, *fault)


def _references(file: str, text: str) -> Iterator[Reference]:
    if file.endswith(_SCENES):
        for found in _SCENE.finditer(text):
            if found["tag"] == "ext_resource":
                fields = _fields(found)
                yield Reference(
                    found.start(), fields.get("path") or fields.get("uid", ""), fields.get("uid", "")
                )
            elif (target := (found["text"] or "").removeprefix("*")).startswith(_SCHEMES):
                yield Reference(found.start(), target)
    elif file.endswith(".gd"):
        for found in _SCRIPT.finditer(text):
            # Any other string may name a file that the game will write, or be one piece of a path.
            if found["call"] and not found["built"]:
                relative = found["call"].startswith(("preload", "extends", "@icon"))
                if found["text"].startswith(_SCHEMES) or (relative and "://" not in found["text"]):
                    yield Reference(found.start("text"), found["text"])
    elif file.endswith(_SHADERS):
        yield from (Reference(found.start(1), found[1]) for found in _INCLUDE.finditer(text))


def _judge(project: Project, owners: dict[str, str], file: str, link: Reference) -> tuple[str, bool] | None:
    """What is wrong with a reference, if anything, and whether that is an error."""
    target = re.sub(r"\\(['\"])", r"\1", link.target).partition("::")[0]
    if target.startswith("uid://"):
        if target in owners:
            return None
        if any(each.endswith((".res", ".scn")) for each in project.files):
            return f"no text file has {target}; a binary resource may", False
        return f"no file has {target}", True
    start = "" if target.startswith("res://") else posixpath.dirname(file)
    path = re.sub(r"(?<=\w):[a-z]{2,3}(_\w+)?$", "", target.removeprefix("res://"))  # A remap's locale.
    path = posixpath.normpath(posixpath.join(start, path.lstrip("/")))
    spelt = project.spelling(path)
    if link.uid in owners and owners[link.uid] != path:
        return f"{target} is out of date: its uid leads to res://{owners[link.uid]}", False
    if spelt == path or path.startswith((".godot/", ".import/")) or path.endswith(".translation"):
        return None  # The editor makes the last three when it imports.
    if spelt:
        return f"{target} differs in letter case from res://{spelt}", True
    moved = [each for each in project.files if posixpath.basename(each) == posixpath.basename(path)]
    return f"{target} does not exist" + (f"; did you mean res://{moved[0]}?" if moved else ""), True


def _undeclared(text: str) -> Iterator[tuple[int, tuple[str, bool]]]:
    marks = list(_SCENE.finditer(text))
    declared = {(mark["tag"][:3].title(), _fields(mark).get("id")) for mark in marks if mark["tag"]}
    for mark in marks:
        if mark["use"] and (mark["use"], mark["id"]) not in declared:
            yield mark.start(), (f"{mark['use']}Resource {mark['id']} is used and never declared", True)


def _fields(heading: re.Match[str]) -> dict[str, str]:
    return {name: quoted or bare for name, quoted, bare in _FIELD.findall(heading["fields"])}
