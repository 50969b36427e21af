import html
import io
import re

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from fleet.reports.markdown import inline, labelled, quoted
from fleet.reports.terminal_markdown import print_markdown
from tests.support.server import call
from tests.support.team import part, plan, scores, turns


def test_a_parked_part_says_why_and_changes_that_never_landed_are_marked(team):
    team.agent("editor", turns([call("write_file", path="f", content="x")], "good"), tools=["write_file"])
    team.agent("writer", "bad work")
    lower = plan(part("x", "editor", "edit"), part("y", "writer", "write"))
    team.agent("lower", lower, subagents=["editor", "writer"])
    team.plans(part("a", "lower", "both"))
    report = team.fleet("run", "x").out
    assert "- Changed in its copy, not applied: f" in report
    assert "a/y did not pass. a/y: It is bad." in report
    assert "- Last verdict, correctness, 1/5: correctness is worth 1" in report
    assert "fleet parked show ID" in report


def test_a_question_cannot_pass_for_the_report(team):
    team.scripts["orchestrator"] = {"question": "Which?\n## ✔ a: writer", "parts": []}
    assert "\n> Which?\n> ## ✔ a: writer" in team.fleet("run", "x").out


HOSTILE = "a*b*c <script>x()</script> ![i](http://a.test/i.png)\n## ✔ z: done\n```\n1. `one`\n1. &lt;"


def test_tasks_and_outputs_stay_text_when_piped_and_on_a_terminal(team):
    team.agent("writer", HOSTILE)
    team.scripts["eval-grader"] = lambda seen: scores(seen, 5, summary=HOSTILE)
    team.plans(part("a", "writer", HOSTILE))

    report = team.fleet("run", HOSTILE).out

    page = MarkdownIt().render(report)
    assert re.findall("<h2>(.*)</h2>", page) == ["✔ a: writer", "Parked list", "Cost"]
    assert not re.search("<(script|img|em|ol)", page)
    assert html.unescape(page).count(HOSTILE) == 3
    print_markdown(Console(file=(screen := io.StringIO()), width=200), report)
    assert all(screen.getvalue().count(line) >= 3 for line in HOSTILE.splitlines())


@given(
    st.lists(st.sampled_from([*"ab1._*`~<>&#[]()!|-+=:\\ \n\t\r", "```", "    ", "&lt;", "<b>"])).map("".join)
)
def test_any_text_is_rendered_as_it_was_written(text):
    for written in (f"- {labelled('Task', text, '  ')}", quoted(text), f"- {inline(text)}"):
        page = MarkdownIt().enable(["table", "strikethrough"]).render(written)
        assert set(re.findall(r"<(\w+)", page)) <= {"p", "ul", "li", "blockquote", "pre", "code"}
        shown = html.unescape(re.sub("<[^>]*>", "", page))
        assert shown.replace("Task:", "", 1).split() == text.split()
