import pytest

from fleet.store.approvals import Decision, DecisionStore
from fleet.types.errors import FleetError
from tests.support.files import write


@pytest.mark.parametrize("stored", ['{"approved": "false"}', '{"approved": 1}', "{}", "[]", "yes"])
def test_only_a_plain_true_is_an_approval(tmp_path, stored):
    write(tmp_path, {"decisions/a.json": stored})
    with pytest.raises(FleetError, match="cannot be read"):
        DecisionStore(tmp_path).on("a")


def test_a_decision_with_a_later_releases_field_still_opens(tmp_path):
    write(tmp_path, {"decisions/a.json": '{"approved": false, "reason": "No.", "by": "someone"}'})
    assert DecisionStore(tmp_path).on("a") == Decision(False, "No.")
