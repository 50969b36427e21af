"""The pytest plugin. Every pytest run loads it, so it imports Fleet only when it finds an evals/ folder."""

from pathlib import Path

import pytest

SOURCE = "fleet_source"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("fleet", "Fleet eval cases")
    for source, meaning in (
        ("replay", "Use the recordings: no key, network or model."),
        ("record", "Call the model for stale cases, and keep its replies."),
    ):
        group.addoption(f"--fleet-{source}", dest=SOURCE, action="store_const", const=source, help=meaning)
    group.addoption("--fleet-trials", type=int, default=1, metavar="N", help="Runs of each model case.")
    group.addoption("--fleet-model", metavar="MODEL", help="Replaces the default model.")


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """Skip `evals/fixtures/`. Its tests are for an agent to fix, and often fail on purpose."""
    is_fixtures = (
        collection_path.name == "fixtures" and _evals_above(collection_path) == collection_path.parent
    )
    return True if is_fixtures else None


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() not in (".yaml", ".yml") or not (evals := _evals_above(file_path)):
        return None
    # Cases can cost money, so a project's plain `pytest` leaves them out.
    home = _home_of(evals)
    named = (
        Path(parent.config.invocation_params.dir, word.partition("::")[0]) for word in parent.config.args
    )
    ours = (home / "agents", home / "evals")
    if not parent.config.getoption(SOURCE) and not any(
        path.resolve().is_relative_to(folder.resolve()) for path in named for folder in ours
    ):
        return None
    from fleet.evals.plugin_items import case_file

    return case_file(file_path, home, parent)


def _home_of(evals: Path) -> Path:
    return evals.parents[2] if evals.parent.parent.name == "agents" else evals.parent


def _evals_above(path: Path) -> Path | None:
    """Return the `evals/` folder of a home or of an agent that holds this path, if any."""
    for folder in reversed(path.parents):
        if folder.name.lower() == "evals" and (_home_of(folder) / "agents").is_dir():
            from fleet.parsing.find_home import home_in

            if home_in(_home_of(folder)) == _home_of(folder):
                return folder
    return None
