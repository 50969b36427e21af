"""One goal for five shipped specialists, in a home made by `fleet init`. Only the model is scripted."""

import json
import re

import pytest
import yaml

from tests.support.files import write
from tests.support.server import Http, call
from tests.support.team import by_id, endings, part, plan, scores

ISSUES = [
    {"number": 31, "title": "Checkout crashes on an empty basket", "labels": ["bug"], "state": "open"},
    {"number": 47, "title": "Checkout crashes when the basket is empty", "labels": [], "state": "open"},
]
FILES = {
    "usage.csv": "date,service,cost,currency\n2025-03-01,api,10.25,USD\n2025-03-02,api,31.50,USD\n",
    "issues.json": json.dumps(ISSUES),
    "TODO.md": "- [ ] Renew the certificate due:2025-03-01\n- [x] Open the shop\n",
    "notes/backups.md": "# Backups\n\nBackups are kept for 35 days.\n",
}
# Each specialist's call, its answer with a gap, and the pattern that finds the gap's figure in the result.
WORK = {
    "cost-sentinel": (call("cost_report"), "The total is {} USD.", r"Total: (\S+)"),
    "triage-desk": (
        call("triage_issues", export="issues.json"),
        "#47 is a duplicate of #{}.",
        r"duplicate of #(\d+)",
    ),
    "project-manager": (
        call("project_status"),
        "The certificate is overdue since {}.",
        r"Overdue tasks.*\n.*due:(\S+)",
    ),
    "site-warden": (call("check_site"), "The link /prices gives {}.", r"/prices \((\d+)\)"),
    "vault-oracle": (
        call("search_notes", question="backups kept"),
        'For {} days. backups.md says "Backups are kept for 35 days."',
        r"kept for (\d+) days",
    ),
}
TRUE = {
    "cost-sentinel": "41.75",
    "triage-desk": "31",
    "project-manager": "2025-03-01",
    "site-warden": "410",
    "vault-oracle": "35",
}
INVENTED = {
    "cost-sentinel": "97.80",
    "triage-desk": "86",
    "project-manager": "2024-11-17",
    "site-warden": "503",
    "vault-oracle": "90",
}


@pytest.fixture
def review(tmp_path, serve, fleet):
    """`review(figures)` runs the goal. A specialist with no figure given takes its tool's."""
    home, workspace = tmp_path / "home", write(tmp_path / "shop", FILES)
    home.mkdir()
    assert fleet("init", cwd=home).code == 0
    front = Http(200, '<a href="/prices">Prices</a>', {"Content-Type": "text/html"})
    site = serve(lambda seen: {"/": front, "/prices": Http(410)}.get(seen.path, Http(404)))

    def answer(seen, figures):
        if "The planning is over" in seen.text:
            return "The review is below."
        if "\nRubric " in seen.text:
            return scores(seen, 5)
        for name, (first, said, pattern) in WORK.items():
            if first["function"]["name"] in seen.tools:
                if not seen.results:
                    return [first]
                found = re.search(pattern, seen.results[0])
                return said.format(figures.get(name) or found[1]) if found else seen.results[0]
        return plan(*(part(name, name, "Review your side of the shop.") for name in WORK))

    def run(figures):
        model = serve(lambda seen: answer(seen, figures))
        settings = {
            "models": {"default": {"name": "scripted", "base_url": model.url}},
            "vars": {"sites": [site.origin], "today": "2025-03-10"},
        }
        write(home, {"agents/fleet.yaml": yaml.safe_dump(settings)})
        goal = "Review the shop: its costs, issues, tasks, site and backups."
        return fleet("run", goal, "--json", "--home", home, cwd=workspace)

    return run


def test_five_specialists_get_their_figures_from_their_tools_and_are_accepted(review):
    ran = review({})
    assert {name: (each["output"], each["attempts"]) for name, each in by_id(ran.json).items()} == {
        name: (said.format(TRUE[name]), 1) for name, (_, said, _) in WORK.items()
    }
    assert (ran.code, ran.json["status"], ran.json["parked"]) == (0, "done", [])


def test_an_invented_figure_is_parked_by_each_specialist_s_checks_though_the_grader_would_pass_it(review):
    report = review(INVENTED).json
    assert report["status"] == "partial"
    assert endings(report) == dict.fromkeys(WORK, "failed_grading")
    parked = {item["agent"]: item for item in report["parked"]}
    for name, figure in INVENTED.items():
        findings = {each["name"]: each for each in parked[name]["verdict"]["criteria"]}
        assert figure in findings["facts_in_sources"]["justification"]
