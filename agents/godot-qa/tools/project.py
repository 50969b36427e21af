"""Finding a Godot project in the workspace, and its files."""

import os
import posixpath
import re
from dataclasses import dataclass, field

from fleet import ToolContext, ToolError


@dataclass(frozen=True, order=True)
class Finding:
    file: str
    line: int
    message: str
    is_error: bool = True


@dataclass
class Project:
    """`files` are relative to `folder`, as in a res:// path. `major` is Godot's version."""

    ctx: ToolContext
    folder: str
    files: list[str]
    major: int
    _listings: dict[str, list[str]] = field(default_factory=dict)

    def name(self, file: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, file))

    def read(self, file: str) -> str:
        return self.ctx.read(self.name(file))

    def spelling(self, path: str) -> str | None:
        """The path as the disk spells it, on any file system, or None. Ignored files exist too."""
        found = ""
        for step in path.split("/") if path != "." else []:
            names = self._listing(found)
            alike = [step] if step in names else [name for name in names if name.lower() == step.lower()]
            if not alike:
                return None
            found = posixpath.join(found, alike[0])
        return found or "."

    def _listing(self, folder: str) -> list[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = sorted(os.listdir(self.ctx.path(self.name(folder))))
            except (OSError, ToolError):
                self._listings[folder] = []
        return self._listings[folder]


def find_project(ctx: ToolContext, wanted: str) -> Project:
    names = ctx.files()
    folders = [posixpath.dirname(name) for name in names if posixpath.basename(name) == "project.godot"]
    if not folders:
        raise ToolError("There is no project.godot in the workspace. Run with --workspace set to the game.")
    wanted = posixpath.normpath(wanted.removeprefix("res://").removesuffix("project.godot"))
    chosen = [folder for folder in folders if (folder or ".") == wanted] or folders
    if chosen[1:]:
        raise ToolError(f"There are several projects. Give one as the folder: {', '.join(chosen)}.")
    inside = posixpath.join(chosen[0], "")
    files = [name.removeprefix(inside) for name in names if name.startswith(inside)]
    # Godot does not look into hidden folders, those marked .gdignore, or other projects.
    fenced = tuple(
        f"{posixpath.dirname(file)}/" for file in files if file.endswith(("/.gdignore", "/project.godot"))
    )
    files = [file for file in files if not file.startswith(fenced) and "/." not in f"/{file}"]
    version = re.search(r"^config_version\s*=\s*(\d+)", ctx.read(f"{inside}project.godot"), re.MULTILINE)
    return Project(ctx, chosen[0], files, 3 if version and int(version[1]) < 5 else 4)
