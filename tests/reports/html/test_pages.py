"""Both pages, as Chromium shows them."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from fleet.store.runs import RunFolder
from tests.support.evals import case, give
from tests.support.outside import journal_of
from tests.support.server import call
from tests.support.team import part, plan, turns

HOSTILE = '</pre></script>"><img src=x onerror="document.title=1"><script>document.title=1</script>{{ 7*7 }}'
LOWEST_CONTRAST = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((value) => value / 255)
    .map((value) => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4)
    .reduce((sum, value, index) => sum + value * [0.2126, 0.7152, 0.0722][index], 0.05);
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll("body *")].map((element) => {
    const ratio = light(getComputedStyle(element).color) / light(behind(element));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture
def show(team, visit):
    def page():
        assert team.fleet("show", "--html", "run.html").code == 0
        return visit(team.workspace / "run.html")

    return page


@pytest.fixture
def frozen(team):
    shutil.rmtree(team.home)
    shutil.copytree(Path(__file__).parents[2] / "formats/v1", team.home)
    return journal_of(team)


def states(page):
    rows = page.locator("[data-row]:visible > summary")
    names, badges = (rows.locator(each).all_inner_texts() for each in (".about b", ".badge"))
    return {name: badge[2:] for name, badge in zip(names, badges, strict=True)}


def assert_legible(page):
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(LOWEST_CONTRAST) >= 4.5
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


def test_a_version_1_run_shows_what_waits_and_works_by_keyboard(frozen, show):
    page = show()
    assert states(page) == {"a": "accepted", "b": "waiting", "c": "parked"}
    assert "fleet approve cd54825e" in page.locator("section").first.inner_text()
    assert page.locator("#critical-path a").all_inner_texts() == ["a", "b"]
    assert "scripted" in page.inner_text(".facts")
    for key in ("j", "j", "k", "Enter"):
        page.keyboard.press(key)
    assert page.locator(".diff .added:visible").all_text_contents() == ["+note\n"]
    assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    page.keyboard.type("/poem")
    assert states(page) == {"c": "parked"}
    page.keyboard.press("Escape")
    page.select_option("select", "critical path")
    assert list(states(page)) == ["a", "b"]
    page.get_by_role("link", name="Part c").press("Enter")
    page.get_by_text("bad work").wait_for()
    assert_legible(page)


def test_a_resumed_run_leaves_out_the_time_for_which_it_was_stopped(team, frozen, show):
    head, *entries = map(json.loads, frozen.read_text().splitlines())
    long_ago = [entry | {"at": entry["at"] - 1e9} for entry in entries]
    frozen.write_text("".join(json.dumps(each) + "\n" for each in [head, *long_ago]))
    team.settings()
    team.scripts["poster"] = "good"
    team.fleet("approve", "cd54825e")
    team.fleet("resume")
    page = show()
    assert states(page)["b"] == "accepted"
    assert "s, resumed 1 time" in page.inner_text(".facts")
    assert page.locator("#part-2 .call b").all_text_contents() == ["write_file", "post"]


def test_a_running_and_an_interrupted_run_show_how_far_they_got(frozen, show):
    frozen.write_text("".join(frozen.read_text().splitlines(keepends=True)[:8]))
    with RunFolder(frozen.parent).held():
        assert "running" in show().inner_text("header .badge")
    page = show()
    assert "interrupted" in page.inner_text("header .badge")
    assert states(page) == {"a": "unfinished", "b": "not begun", "c": "unfinished"}


def test_a_failed_run_says_why_first(team, show):
    team.scripts["orchestrator"] = "no plan"
    team.run()
    assert "No plan could be had" in show().locator("section").first.inner_text()


def test_a_question_and_a_broken_parked_list_both_need_attention(team, visit):
    team.scripts["orchestrator"] = {"question": HOSTILE, "parts": []}
    team.run()
    (team.home / "state/parked.json").write_text("{")
    assert team.fleet("show", "--html", "run.html").code == 2
    said = visit(team.workspace / "run.html").inner_text("#attention")
    assert HOSTILE in said and "--answer" in said and "The parked list cannot be read" in said


def test_any_text_stays_text_in_nested_parts_retries_and_a_graph(team, show):
    review = {"agent": "writer", "gated": True, "input": "{{ text }}"}
    review["next"] = [{"when": "visits.review < 2", "to": "draft"}, {"to": "end"}]
    nodes = {"draft": {"prompt": "{{ task }}", "writes": "text", "next": "review"}, "review": review}
    graph = yaml.safe_dump({"state": {"text": {}}, "output": "{{ text }}", "nodes": nodes})
    team.agent("looper", "good", subagents=["writer"], files={"graph.yaml": graph})
    write = [call("write_file", path="a.txt", content=f"{HOSTILE}\n")]
    team.agent("coder", turns(write, f"bad {HOSTILE}\u202e"), tools=["write_file"], limits={"attempts": 2})
    team.agent("lead", plan(part("x", "writer", HOSTILE)), subagents=["writer"])
    team.plans(part("a", "lead", HOSTILE), part("b", "coder", HOSTILE), part("c", "looper", "Loop."))
    team.run(goal=HOSTILE)

    page = show()
    assert list(states(page)) == ["a", "a/x", "b", "c", "c/review-1", "c/review-2"]
    assert [row.locator(".tried").count() for row in page.locator("[data-row]").all()] == [1, 1, 2, 1, 1, 1]
    assert page.inner_text("h1") == HOSTILE
    assert page.locator("#part-3 .added").all_text_contents() == [f"+{HOSTILE}\n"] * 2
    assert f"bad {HOSTILE}\\u202e" in page.locator("#part-3 pre").all_text_contents()
    assert page.locator(".edge.back").all_text_contents() == ["review → draft"]
    assert page.locator(".node", has_text="2 visits").count() == 2
    assert_legible(page)

    (team.home / "agents/looper/graph.yaml").write_text(graph.replace("draft", "sketch"))
    page = show()
    assert not page.locator(".graph").count() and "draft\t2 visits" in page.inner_text("#graphs")


def test_a_thousand_parts_open_and_filter(frozen, show):
    head, sitting, _, planned, *rest = frozen.read_text().splitlines()
    ids, planned = [f"p{number}x" for number in range(1000)], json.loads(planned)
    planned["value"]["parts"] = [part(each, "writer", "Write a note.") for each in ids]
    steps = "\n".join(line for line in rest if line.startswith('{"key":"part-a'))
    copies = [steps.replace('"part-a', f'"part-{each}').replace(':"a"', f':"{each}"') for each in ids]
    frozen.write_text("\n".join([head, sitting, json.dumps(planned), *copies, ""]))
    page = show()
    assert page.locator("[data-row]").count() == 1000
    page.fill("input", "p777x")
    assert states(page) == {"p777x": "accepted"}


def test_a_scorecard_sets_old_and_new_output_side_by_side_and_marks_scripted_cases(team, visit):
    give(team, "writer", case(HOSTILE, {"contains": "good"}), case("canned", {"contains": "x"}, script=["x"]))
    team.fleet("scorecard", "writer", "--out", "old.json")
    team.scripts["writer"] = HOSTILE
    assert team.fleet("scorecard", "writer", "--diff", "old.json", "--html", "card.html").code == 1

    page = visit(team.workspace / "card.html")
    assert page.inner_text("h1") == "1 regression, 1 red row"
    old, new = page.locator(".side pre").all()
    assert (old.inner_text(), new.inner_text()) == ("good work", HOSTILE)
    assert old.bounding_box()["y"] == new.bounding_box()["y"]
    page.select_option("select", "scripted")
    row = page.inner_text("[data-row]:visible")
    assert "canned" in row and "scripted" in row and page.inner_text("output") == "1 of 2"
    assert_legible(page)


def test_a_scorecards_page_may_not_replace_the_scorecard(team):
    ran = team.fleet("scorecard", "--html", "scorecard.json")
    assert ran.code == 2 and "--html and --out both name" in ran.err
