import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.config import read_home
from fleet.config.evals import read_evals
from tests.support.evals import Scored
from tests.support.files import write

CASE = """\
- name: query
  rows: {file}
  input: "Label: {{{{ text }}}}"
  expect: [equals: "{{{{ category }}}}"]
"""
CSV = 'text,category\n"Where, oh where?",arrival\nCafé fee,fees\n'
READ = [("Label: Where, oh where?", "arrival"), ("Label: Café fee", "fees")]


def read(root, data, file="rows.csv", case=CASE):
    agent = {"instructions.md": "Label.", "rubric.yaml": "checks: [max_words: 9]"}
    write(root / "agents/writer", {**agent, "evals/a.yaml": case.format(file=file), f"evals/{file}": data})
    return read_evals(read_home(root, {}))[0]


def pairs(evals):
    return [(case.input, case.expect[0].value) for case in evals.cases]


@pytest.mark.parametrize(
    ("file", "data"),
    [
        ("rows.csv", CSV),
        ("rows.csv", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        (
            "rows.csv",
            "sep=;\nMy queries;;\n\n Text ;CATEGORY;\nWhere, oh where?;arrival;\n;;\nCafé fee; fees\n",
        ),
        ("rows.csv", 'id, category, text\n1, arrival, "Where, oh where?"\nid,category,text\n2,fees,Café fee'),
        ("cases.TSV", "text\tcategory\nWhere, oh where?\tarrival\nCafé fee\tfees\n".encode("utf-16")),
        (
            "rows.jsonl",
            '{"text": "Where, oh where?", "category": "arrival"}\n\n'
            '{"Text": "Caf\\u00e9 fee", "category": "fees"}',
        ),
    ],
)
def test_each_way_to_save_the_rows_gives_the_same_cases_and_names(tmp_path, file, data):
    evals = read(tmp_path, data, file)
    assert not evals.problems and pairs(evals) == READ
    # Recordings and baselines are stored under these names.
    assert [case.name for case in evals.cases] == ["query-6644ca8a4d", "query-4c867c3d29"]


@pytest.mark.parametrize(
    ("file", "data", "line", "said"),
    [
        ("rows.csv", "txt,category\na,b", 1, 'unknown column "text"; did you mean "txt"?'),
        ("rows.csv", "text,category,Text\na,b,c", 1, 'two columns are named "text"'),
        ("rows.csv", "text,category\n", 1, "no rows"),
        ("rows.csv", "", 1, "no rows"),
        ("rows.csv", 'text,category\n"two\nlines",a\nwell, well,b', 4, "3 cells, and the header has 2"),
        ("rows.csv", f'{CSV}"open,a\nnext,b\n', 4, "close the quote"),
        ("rows.csv", f"{CSV}unlabelled,\n", 4, '"equals" must be text, but it is empty'),
        ("rows.csv", f"{CSV}short\n", 4, "this row has no such value"),
        ("rows.csv", f"{CSV}Café fee,other\n", 4, "the same task as line 3"),
        ("rows.csv", CSV.encode("cp1252"), 3, "save the file as UTF-8"),
        ("rows.csv", "text,category\n" + "a,b\n" * 20_001, 20_002, "limit of 20,000 rows"),
        ("rows.jsonl", '{"text": "a", "category": "b"}\n{"text": "c"}', 2, "this row has no such value"),
        ("rows.jsonl", '{"text": "a", "category": "b"}\n{"text": c}', 2, "not valid JSON"),
        ("rows.jsonl", '{"text": "a", "category": "b"}\n"c"', 2, "must be a JSON object"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_in_the_data_names_its_file_and_line_and_errors_a_case(tmp_path, file, data, line, said):
    evals = read(tmp_path, data, file)
    (error,) = evals.errors
    assert (error.file, error.line) == (f"agents/writer/evals/{file}", line) and said in error.message
    assert str(error) in [case.error for case in evals.cases]


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("{file}", "rowz.csv", 2, 'did you mean "rows.csv"?'),
        ("{file}", "rows.xlsx", 2, "ends in .csv"),
        ("{{{{ text }}}}", "this", 3, "the same task"),
        ("text }}}}", "text", 3, "not a valid template"),
        ("equals", "equal", 4, 'did you mean "equals"?'),
    ],
)
def test_a_mistake_in_the_template_is_reported_once(tmp_path, old, new, line, said):
    (error,) = read(tmp_path, CSV, case=CASE.replace(old, new)).errors
    assert (error.file, error.line) == ("agents/writer/evals/a.yaml", line) and said in error.message


def test_a_cell_stays_text_in_a_pattern_and_a_command_and_a_list_stays_a_list(tmp_path):
    case = """\
name: "q{{{{ id }}}}"
rows: {file}
input: "{{{{ text }}}}"
skip: "{{{{ why | default('') }}}}"
expect:
  - matches: ["^{{{{ text }}}}", "{{{{ pattern | safe }}}}"]
  - run: grep {{{{ text }}}} notes
  - contains: "{{{{ words }}}}"
"""
    row = json.dumps({"id": 7, "text": "a+b; ls", "pattern": "a+", "words": ["x", 2], "why": None})
    evals = read(tmp_path, f"{row}\n{row}\n", "rows.jsonl", case)
    (made,) = evals.cases
    assert (made.name, made.skip) == ("q7", None)
    assert [check.value for check in made.expect] == [
        (r"^a\+b;\ ls", "a+"),
        "grep 'a+b; ls' notes",
        ("x", "2"),
    ]
    assert [(each.warning, each.line) for each in evals.problems] == [(True, 2)]


def test_a_name_ignores_unseen_differences_in_a_cell(tmp_path):
    row = json.dumps({"text": " Cafe\u0301\xa0fee ", "category": "fees"})
    assert read(tmp_path / "a", row, "rows.jsonl").cases[0].name == read(tmp_path / "b", CSV).cases[1].name


PIECES = ["{{ 7*7 }}", "{% if", "null", "~", "- a: b", "#", '"', ",", ";", "\n", "007", "é", "*x", "\u2028"]
CELL = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join).map(str.strip).filter(bool)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.dictionaries(CELL, CELL, min_size=2, max_size=5))
def test_cells_arrive_unchanged_and_names_ignore_the_other_rows(tmp_path_factory, labels):
    def cases(rows):
        csv.writer(text := io.StringIO()).writerows([("text", "category"), *rows])
        evals = read(tmp_path_factory.mktemp("home"), text.getvalue().encode())
        assert not evals.problems and pairs(evals) == [(f"Label: {a}", b) for a, b in rows]
        return {case.input: case.name for case in evals.cases}

    rows = list(labels.items())
    assert cases(rows[:0:-1]).items() < cases(rows).items()


def test_editing_a_row_makes_only_its_own_recording_stale(team):
    team.agent("writer", "fees")
    evals = team.home / "agents/writer/evals"
    write(evals, {"a.yaml": CASE.format(file="rows.csv"), "rows.csv": f"{CSV}Third,fees\n"})
    assert list(Scored(team, "writer", "--record").verdicts.values()) == ["failed", "passed", "passed"]

    write(evals, {"rows.csv": 'text,category\nThe third,fees\nCafé fee,fees\n"Where, oh where?",fees\n'})

    replayed = Scored(team, "writer", "--replay")
    assert list(replayed.verdicts.values()) == ["errored", "passed", "passed"]
    assert replayed.detail(next(iter(replayed.cases))).startswith("stale")
