"""Making a home: where it goes, and which of the shipped files it gets."""

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fleet.config import read_home, shipped
from fleet.config.schemas import schema_files
from fleet.config.subagents import edit_subagents
from fleet.evals.scorecard.baseline import BASELINE
from fleet.parsing.find_home import home_in
from fleet.parsing.layout import is_folder, names_in, standard_name
from fleet.parsing.models import read_aliases
from fleet.parsing.source import SourceFile
from fleet.parsing.yaml_nodes import YamlNode
from fleet.setup.baseline import first_baseline
from fleet.setup.project_tools import HIDDEN_HOME, marker_files, with_lint_headers
from fleet.setup.staging import add_files, changing, preview, was_started
from fleet.store.disk import write_atomically
from fleet.types.errors import FleetError

WORKFLOW = ".github/workflows/scorecard.yml"
_IGNORED = b".env\n__pycache__/\n/scorecard.json\n/scorecard.new.json\n"
# What a home's folders may already hold before it has an agent.
_OURS = {"agents": {".schemas"}, "evals": set(), "state": {".gitignore", "parked.json", "runs", "setup"}}


@dataclass(frozen=True, slots=True)
class HomeOptions:
    """What a home is to have. `only` is None for every agent, and `ci_installs` is a pip requirement."""

    only: Sequence[str] | None = None
    model: str | None = None
    evals: bool = True
    visible: bool = False
    ci_installs: str | None = None


def make_home(folder: Path, options: HomeOptions, env: Mapping[str, str]) -> tuple[Path, list[Path]]:
    """Write the shipped files that the folder's home lacks. Returns the home, and the files written."""
    home = home_in(folder) or _place(folder, options.visible)
    names = shipped.agent_names()
    if options.only is not None:
        names = shipped.with_subagents([shipped.ROOT, shipped.GRADER, *options.only])
    if options.model is not None:
        _check_model(options.model, home)
    had_state = os.path.lexists(home / "state" / ".gitignore")
    with changing(home):
        files = _files(home, names, options, env)
        files = {file: content for file, content in files.items() if not os.path.lexists(home / file)}
        add_files(home, files)
    written = [home / file for file in files] + ([] if had_state else [home / "state" / ".gitignore"])
    if options.ci_installs and not os.path.lexists(folder / WORKFLOW):
        baseline = home.relative_to(folder) / BASELINE
        write_atomically(folder / WORKFLOW, _workflow(options.ci_installs, baseline))
        written.append(folder / WORKFLOW)
    return home, written


def _place(folder: Path, visible: bool) -> Path:
    """Return where a new home goes: in a folder that holds a project, out of its tools' sight."""
    taken = [name for name in _OURS if _has_other_use(folder / name)]
    if visible and taken:
        # A home there would put that folder out of reach of every tool.
        raise FleetError(f"--visible: {folder / taken[0]} has another use. Leave the option out.")
    is_project = any(not name.startswith(".") and name not in _OURS for name in names_in(folder))
    hidden = taken or is_project or was_started(folder / HIDDEN_HOME)
    return folder / HIDDEN_HOME if hidden and not visible else folder


def _has_other_use(path: Path) -> bool:
    if not is_folder(path):
        return os.path.lexists(path)
    # A killed `fleet init` may have left the draft of state/.gitignore.
    return any(name not in _OURS[path.name] and not name.startswith(".gitignore.") for name in names_in(path))


def _check_model(model: str, home: Path) -> None:
    option = SourceFile(home, home, home, [])
    spec = read_aliases({}, YamlNode(model.strip(), option, 1))["default"]
    if option.errors:
        raise FleetError(f"--model: {option.errors[0].message}")
    settings = names_in(home / "agents").get("fleet.yaml")
    if settings and str(read_home(home, {}).home.models["default"]) != str(spec):
        raise FleetError(f"--model: {settings} exists, and is never overwritten. Set `models.default` there.")


def _files(
    home: Path, names: Sequence[str], options: HomeOptions, env: Mapping[str, str]
) -> dict[Path, bytes]:
    present = names_in(home / "agents").keys() - {".schemas"}
    left_out = [name for name in shipped.agent_names() if name not in names]
    files = {Path("agents", "fleet.yaml"): _settings(options.model)}
    for name in names:
        # The root's cases were recorded with the whole team, and would be stale with any other.
        files |= agent_files(name, home, evals=options.evals and not (left_out and name == shipped.ROOT))
    root = Path("agents", shipped.ROOT, "agent.yaml")
    source = SourceFile(shipped.starter() / root, shipped.starter(), shipped.starter() / root.parent, [])
    files[root] = edit_subagents(source, files[root], remove=left_out)
    # An existing folder gets no new files: a restored policy.yaml would grant tools that its owner removed.
    files = {
        file: content for file, content in files.items() if standard_name(Path(file.parts[1])) not in present
    }
    # The fleet-wide cases and the baseline describe the shipped team, and no other.
    if not present:
        files |= _fleet_evals(home, files, whole=options.evals and not left_out, env=env)
    files |= {Path("agents", file): content for file, content in schema_files().items()}
    files[Path(".gitignore")] = _IGNORED
    return files | (marker_files(home.parent) if home.name == HIDDEN_HOME else {})


def agent_files(name: str, home: Path, *, evals: bool) -> dict[Path, bytes]:
    """Return the files of a shipped agent, by their paths in this home."""
    files = with_lint_headers(shipped.files_under(f"agents/{name}"), home)
    return {file: content for file, content in files.items() if evals or file.parts[2] != "evals"}


def _fleet_evals(
    home: Path, agents: Mapping[Path, bytes], *, whole: bool, env: Mapping[str, str]
) -> dict[Path, bytes]:
    files = shipped.files_under("evals")
    if whole:
        return files
    with preview(home, agents, env) as loaded:
        baseline = first_baseline(loaded)
    calibration = Path("evals", "calibration.yaml")
    return {calibration: files[calibration], Path(BASELINE): baseline}


def _settings(model: str | None) -> bytes:
    """Return the shipped fleet.yaml, with the model in place of the commented example."""
    text = (shipped.starter() / "agents" / "fleet.yaml").read_text("utf-8")
    if model is not None:
        named = f"models:\n  default: {json.dumps(model.strip(), ensure_ascii=False)}"
        named += '\n  # For a server of your own: {name: my-model, base_url: "http://127.0.0.1:8080/v1"}'
        text = "\n\n".join(named if "# models:" in block else block for block in text.split("\n\n"))
    return text.encode()


def _workflow(requirement: str, baseline: Path) -> bytes:
    example = (shipped.starter() / "examples" / "ci" / "scorecard.yml").read_text("utf-8")
    installing = example.replace("-r requirements.txt", shlex.quote(requirement))
    return installing.replace(BASELINE, baseline.as_posix()).encode()
