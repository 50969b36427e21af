"""`fleet init`: make a home."""

import os
import shlex
from dataclasses import asdict
from pathlib import Path

import click

from fleet.cli.options import json_option
from fleet.cli.output import emit, emit_json
from fleet.cli.recording_advice import print_recording_advice
from fleet.config import LoadResult, read_home, shipped
from fleet.installation import requirement
from fleet.models import ModelPool
from fleet.reports.text import count
from fleet.setup.new_home import WORKFLOW, HomeOptions, make_home
from fleet.setup.project_tools import advice
from fleet.setup.stale import cases_to_record
from fleet.types.errors import FleetError
from fleet.types.messages import Json
from fleet.types.providers import PROVIDERS


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--only", multiple=True, metavar="NAME,...", help="Only these agents, the root and the grader.")
@click.option("--model", help="The default model, as provider:name. Without it, the embedded one.")
@click.option("--no-evals", is_flag=True, help="Leave out the shipped eval cases.")
@click.option("--visible", is_flag=True, help="In a project, put agents/ at its top and not in .fleet/.")
@click.option("--ci", is_flag=True, help="Also write a GitHub workflow that scores each pull request.")
@json_option
def init(
    folder: Path,
    only: tuple[str, ...],
    model: str | None,
    no_evals: bool,
    visible: bool,
    ci: bool,
    as_json: bool,
) -> None:
    """Make a home with the shipped agents and their evals. Overwrites nothing.

    The home is DIR if that is empty, and DIR/.fleet in a project.
    """
    names = [name for each in only for name in each.split(",") if name.strip()]
    if (only and not names) or (model is not None and not model.strip()):
        raise click.UsageError("--only and --model each need a name.")
    top = folder.resolve()
    # FLEET_MODEL would hide the model that the home names.
    env = {name: value for name, value in os.environ.items() if name != "FLEET_MODEL"}
    options = HomeOptions(names or None, model, not no_evals, visible, requirement() if ci else None)
    home, written = make_home(top, options, env)
    notes = list(advice(top)) if home != top else []
    loaded = read_home(home, env) if model else None
    if as_json:
        paths = [Path(os.path.relpath(path, home)).as_posix() for path in written]
        named = {"model": _model(loaded), "to_record": asdict(cases_to_record(loaded))} if loaded else {}
        emit_json({"version": 1, "home": str(home), "written": paths, "notes": notes, **named})
        return
    _print_written(top, home, written)
    if ci:
        _print_workflow(top / WORKFLOW in written)
    for note in notes:
        emit(f"Note: {note}")
    if loaded:
        _print_model(loaded)
    emit("\nNext:")
    if top != Path.cwd():
        emit(f"  cd {shlex.quote(str(folder))}")
    embedded = f"uses the embedded model, until {home.relative_to(top) / 'agents/fleet.yaml'} names another"
    emit("  fleet doctor             see whether all is ready")
    emit(f'  fleet run "your goal"    {"give the team some work" if model else embedded}')
    emit(
        "  fleet add NAME           add a shipped agent"
        if only
        else "  fleet list               see the agents"
    )
    emit("  fleet new NAME           add an agent of your own")


def _print_written(top: Path, home: Path, written: list[Path]) -> None:
    if not written:
        emit(f"{home} is already a home. Nothing was changed.")
        return
    emit(f"Wrote {count(len(written), 'file')} in {home}.")
    if home != top:
        emit("The home is .fleet/, so that the project's own tests, linters and packaging leave it alone.")
    agents = {path.parent.name for path in written if path.name == "agent.yaml"}
    if shipped.ROOT not in agents and (unlisted := sorted(agents - {shipped.GRADER})):
        emit(f"The root was left as it is. For goals to reach the new agents: fleet add {' '.join(unlisted)}")


def _print_workflow(is_new: bool) -> None:
    if not is_new:
        emit(f"{WORKFLOW} exists, and is left as it was.")
        return
    emit(f"{WORKFLOW} will score each pull request. It installs {requirement()}")
    if "://" not in requirement() or "file://" in requirement():
        emit("CI cannot reach that. Change the workflow's `pip install` line to Fleet's git URL.")


def _model(loaded: LoadResult) -> Json:
    """Return the default model, the variable for its key, and why it cannot be called yet."""
    spec, missing = loaded.home.models["default"], None
    try:
        ModelPool(loaded.home.env, 1, emit).preflight(spec)
    except FleetError as error:
        missing = str(error)
    provider = PROVIDERS.get(spec.provider or "")
    return {
        "name": str(spec),
        "key": spec.api_key_env or (provider.key_variable if provider else None),
        "cloud_credentials": bool(provider and provider.has_credentials),
        "missing": missing,
    }


def _print_model(loaded: LoadResult) -> None:
    model = _model(loaded)
    key = (
        model["key"]
        and f"{model['key']}, in the environment or in {os.path.relpath(loaded.home.path / '.env')}"
    )
    needs = [key, model["cloud_credentials"] and "the cloud's own credentials"]
    emit(f"\nThe model is {model['name']}. It needs {', or '.join(filter(None, needs)) or 'no key'}.")
    if model["missing"]:
        emit(f"Not ready yet: {model['missing']}")
    print_recording_advice(cases_to_record(loaded), loaded.home.path, shipped_cases=True)
