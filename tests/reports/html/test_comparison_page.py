"""The page of a comparison, as Chromium shows it."""

from itertools import pairwise

from tests.reports.html.test_pages import HOSTILE, LOWEST_CONTRAST
from tests.support.comparisons import BOTH, job, name_models, numbered
from tests.support.evals import case, give


def test_the_chart_places_each_model_and_outside_text_stays_text(team, visit):
    name_models(team, {HOSTILE: {"name": "mystery"}, "free": {"price": {"input": 0, "output": 0}}})
    give(team, "writer", *numbered(16), case(HOSTILE, {"contains": "good"}, input="Job 16."))
    passes = {"big": 17, "cheap": 17, "free": 6, "mystery": 16}
    team.scripts["writer"] = lambda seen: "good" if job(seen) < passes[seen.body["model"]] else HOSTILE
    ran = team.fleet("scorecard", *BOTH, "--compare", "free", "--compare", HOSTILE, "--html", "page.html")
    assert ran.code == 0

    page = visit(team.workspace / "page.html")

    assert (page.title(), page.locator("img").count()) == ("4 models compared · Fleet", 0)
    assert page.locator("tbody th").all_inner_texts() == ["big", "cheap", "free", HOSTILE]
    assert page.locator("tbody .badge").all_inner_texts() == ["✓ chosen", "↓ measurably worse"]
    described = page.get_by_role("img").get_attribute("aria-label")
    assert "free: 35%, cost $0." in described and f"{HOSTILE}: 94%, cost unknown." in described
    big, cheap, mystery, free = (each.bounding_box() for each in page.locator(".point circle").all())
    assert free["x"] < cheap["x"] < big["x"] < mystery["x"]
    assert big["y"] == cheap["y"] < mystery["y"] < free["y"]
    labels = [each.bounding_box() for each in page.locator(".point text").all()]
    assert all(upper["y"] + upper["height"] <= lower["y"] for upper, lower in pairwise(labels))
    page.get_by_label("Show only").select_option("differs")
    assert page.locator("[data-row]:visible").count() == 11
    assert page.evaluate(LOWEST_CONTRAST) >= 4.5
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
