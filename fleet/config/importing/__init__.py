"""Converting Claude Code subagent files into agent folders. The command writes them."""

from dataclasses import dataclass, field
from pathlib import Path

from fleet.config.home import LoadResult
from fleet.config.importing.folder import Folder, convert
from fleet.config.importing.front_matter import read_subagent
from fleet.config.subagents import with_subagent
from fleet.parsing.layout import is_folder, names_in
from fleet.parsing.names import fold, quote
from fleet.parsing.source import Invalid, SourceFile
from fleet.store.disk import write_atomically
from fleet.types.errors import FleetError, LoadError, Problem

MAX_FILES = 2_000


@dataclass(slots=True)
class Conversion:
    """The result of an import.

    `skipped` has the Markdown files that are not subagents, and `problems` says why others were refused.
    """

    folders: list[Folder] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def convert_all(path: Path, loaded: LoadResult) -> Conversion:
    """Convert a file, or all under a folder. A file that fails does not stop the others."""
    home, conversion = loaded.home, Conversion()
    taken = {fold(name): "is the name of the root or the grader" for name in (home.root, home.grader)}
    taken |= dict.fromkeys(names_in(home.path / "agents"), "is in agents/ already")
    for file in _markdown_under(path) if is_folder(path) else [path]:
        source = SourceFile(file, Path.cwd(), file.parent, [])
        try:
            if subagent := read_subagent(source):
                folder = convert(subagent, home.models)
                if clash := taken.get(fold(folder.name)):
                    raise source.error(1, f'{quote(folder.name)} {clash}; give this file another "name"')
                taken[fold(folder.name)] = f"is also the name in {source.label}"
                conversion.folders.append(folder)
            else:
                conversion.skipped.append(source.label)
        except Invalid:
            conversion.problems += source.errors
    if not conversion.folders and not conversion.problems:
        raise FleetError(
            f'{path}: no subagent found; give a Markdown file that starts with a "name" and a '
            '"description" between two "---" lines, or a folder of them, such as .claude/agents.'
        )
    return conversion


def write_folders(conversion: Conversion, parent: str | None, loaded: LoadResult, *, dry_run: bool) -> None:
    """Write each converted folder and add it to the parent's subagents. A dry run only looks for errors."""
    for folder in conversion.folders:
        files = {loaded.home.path / "agents" / file: content for file, content in folder.files.items()}
        files |= _parent_with(folder.name, loaded.folders[parent], loaded) if parent else {}
        if not dry_run:
            for file, content in files.items():
                write_atomically(file, content)


def _parent_with(subagent: str, parent: Path, loaded: LoadResult) -> dict[Path, bytes]:
    """Return the path of the parent's agent.yaml, with its content once the subagent is added."""
    file = names_in(parent).get("agent.yaml", parent / "agent.yaml")
    source = SourceFile(file, loaded.home.path, parent, [])
    try:
        return {source.path: with_subagent(source, subagent)}
    except Invalid:
        raise LoadError(source.errors) from None


def _markdown_under(folder: Path) -> list[Path]:
    files = sorted(
        path for path in folder.rglob("*.[mM][dD]") if not path.name.startswith(".") and not is_folder(path)
    )
    if len(files) > MAX_FILES:
        raise FleetError(f"{folder} has more than {MAX_FILES:,} Markdown files; name a smaller folder.")
    return files
