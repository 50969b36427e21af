"""What must hold of every check's definition."""

import subprocess
import sys

import pytest

from fleet.checks.built_in import DEFINITIONS
from fleet.checks.definition import CheckDefinition


@pytest.mark.parametrize("definition", DEFINITIONS.values(), ids=DEFINITIONS)
def test_a_check_describes_itself_and_has_traits_that_fit_together(definition):
    assert type(definition).__doc__ and definition.description not in CheckDefinition.__doc__
    assert definition.runs_command or not (definition.runs_test_suite or definition.templated_in_anchor)
    assert definition.cases_only or not definition.needs_verdict


def test_parsing_checks_imports_no_suite_runner_sandbox_or_model():
    program = "import sys; from fleet.checks.loading import checks; checks([]); print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()

    heavy = {"fleet.checks.suite", "fleet.workspace", "fleet.models", "fleet.tools.toolbox"}
    assert "fleet.checks.built_in" in loaded and heavy.isdisjoint(loaded)
