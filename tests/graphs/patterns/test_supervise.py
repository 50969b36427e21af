CODE = """
def research():
    return "PRIVATE NOTES"


def write(notes):
    return f"Draft from {notes}"


def churn(visits):
    return visits["churner"] + 1
"""
WORKERS = {
    "researcher": {"function": "nodes.py:research", "writes": "notes"},
    "writer": {"function": "nodes.py:write", "writes": "out", "about": "Needs notes."},
}


def supervised(shaped, script=None, workers=WORKERS, **keys):
    shape = {"supervise": {"workers": workers, **keys}}
    return shaped.run(shape, script, state={"notes": {}}, code=CODE, limits={"attempts": 1})


def test_rules_pick_each_worker_with_no_model(shaped):
    rules = [{"when": "not notes", "to": "researcher"}, {"when": "not out", "to": "writer"}, {"to": "end"}]
    assert supervised(shaped, rules=rules).out == "Draft from PRIVATE NOTES"
    assert shaped.prompts == []


def test_a_model_picks_only_when_no_rule_does_and_never_sees_the_content(shaped):
    def script(seen):
        return {"choice": "end" if "Missing: nothing" in seen.text else "writer"}

    supervised(shaped, script, rules=[{"when": "not notes", "to": "researcher"}])
    assert shaped.out == "Draft from PRIVATE NOTES"
    first, second = shaped.prompts
    assert "Exists: notes\nMissing: out" in first
    assert "PRIVATE" not in first + second


def test_a_worker_that_changes_nothing_in_three_visits_is_not_visited_again(shaped):
    shaped.team.agent("idler", "The same.")
    workers = {"idler": {"agent": "idler", "writes": "out"}}
    rules = [{"when": "true", "to": "idler"}, {"to": "end"}]
    shaped.run({"supervise": {"workers": workers, "rules": rules}}, subagents=["idler"])
    assert shaped.out == "The same."
    # The first visit did change the state.
    assert len(shaped.team.seen("idler")) == 1 + 3
    assert shaped.decisions == ["idler changed nothing in 3 visits, and is not visited again."]


def test_a_model_is_not_offered_a_worker_that_changes_nothing(shaped):
    supervised(shaped, lambda seen: {"choice": "researcher" if "- researcher" in seen.text else "end"})
    assert ["researcher" in prompt for prompt in shaped.prompts] == [True] * 4 + [False]


def test_workers_that_never_finish_are_stopped_at_twenty_turns(shaped):
    workers = {"churner": {"function": "nodes.py:churn", "writes": "out"}}
    supervised(shaped, workers=workers, rules=[{"to": "churner"}])
    assert shaped.part["reason"] == "limit"
    assert "Visits: churner 20." in shaped.part["detail"]
