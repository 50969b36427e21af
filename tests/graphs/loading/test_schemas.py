import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from fleet.config.rule_table import SHIPPED
from fleet.config.schemas import schemas

AGENTS = Path(__file__).parents[3] / "agents"


@pytest.mark.parametrize(("stem", "files"), [("graph", [*AGENTS.glob("*/graph.yaml")]), ("rules", [SHIPPED])])
def test_the_editor_schema_is_current_and_fits_the_shipped_files(stem, files):
    schema = json.loads((AGENTS / ".schemas" / f"{stem}.json").read_text())
    assert files and schema == schemas()[stem], "write fleet.config.schemas.schema_files() to agents/"
    validator = jsonschema.Draft7Validator(schema)
    for file in files:
        content = yaml.safe_load(file.read_text())
        validator.validate(content)
        assert not validator.is_valid(content | {"misspelt": 1})
