import pytest
import yaml
from jsonschema import Draft7Validator

from fleet.config import read_home
from fleet.config.evals import read_evals
from fleet.config.schemas import schemas
from fleet.parsing.fingerprint import folder_hashes
from tests.support.files import write

HEAD = "- name: one\n  input: Go.\n"
SOUND = f"{HEAD}  expect: [{{contains: a}}]\n"


def read(root, files):
    write(
        root / "agents/writer",
        {"instructions.md": "Write.", "rubric.yaml": "checks: [max_words: 9]", **files},
    )
    return read_evals(read_home(root, {}))[0]


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        (HEAD, 1, 'add a check under "expect"'),
        (f"{HEAD}  expect: []\n  prefer: [{{contains: a}}]", 1, 'add a check under "expect"'),
        (f"{HEAD}  expects: [{{contains: a}}]", 3, 'did you mean "expect"?'),
        (f"{HEAD}  expect: [{{called: raed_file}}]", 3, 'did you mean "read_file"?'),
        (f"{SOUND}  files: fixtures/none", 4, 'no folder "fixtures/none"'),
        (f"{SOUND}  script: {{writr: [hi]}}", 4, 'did you mean "writer"?'),
        (f"{SOUND}  script: [{{call: {{glob: '*'}}}}]", 4, "a mapping of arguments"),
        (f"{SOUND}  grade: {{output: a}}", 4, "only a case of the grader"),
        (SOUND + SOUND.replace("one", "ONE"), 4, "already names the case at agents/writer/evals/a.yaml:1"),
        ("- just words", 1, '"key: value" pairs'),
    ],
)
def test_a_mistake_in_a_case_is_reported_once_by_file_and_line(tmp_path, text, line, said):
    (error,) = read(tmp_path, {"evals/a.yaml": text}).errors
    assert (error.file, error.line) == ("agents/writer/evals/a.yaml", line) and said in error.message


def test_a_file_holds_one_case_or_a_list_and_fixtures_hold_none(tmp_path):
    files = {
        "checks.py": "def fine(output): return True",
        "evals/a.yaml": SOUND.encode("utf-16"),
        "evals/deep/b.YML": "name: 2\ninput: Go.\nskip: no\ntags: a, b\nexpect: {python: 'checks.py:fine'}",
        "evals/empty.yaml": "# none yet",
        "evals/fixtures/repo/config.yaml": "not: a case",
    }
    evals = read(tmp_path, files)
    assert not evals.problems
    assert [(each.name, each.skip, each.tags) for each in evals.cases] == [
        ("one", None, ()),
        ("2", None, ("a", "b")),
    ]


def test_a_mistake_in_an_adapter_is_reported(tmp_path):
    (error,) = read(tmp_path, {"evals/adapter.yaml": "command: x\nformat: junt"}).errors
    assert error.line == 2 and '"junit"' in error.message


def test_the_schema_takes_a_sound_case_and_marks_a_misspelt_check():
    validator = Draft7Validator(schemas()["cases"])
    assert validator.is_valid(yaml.safe_load(f"{SOUND}  prefer: [graded]\n  script: [{{call: glob}}, Done.]"))
    assert not validator.is_valid(yaml.safe_load(f"{SOUND}  prefer: [{{contians: a}}]"))


def test_a_folder_hashes_the_same_on_any_checkout(tmp_path):
    litter = dict.fromkeys(["evals/a.yaml", ".DS_Store", "a.md~", "tools/__pycache__/a.pyc"], "x")
    one = write(tmp_path / "one", {"a.md": b"a\nb\n", "tools/a.py": b"x"})
    two = write(tmp_path / "two", {"a.md": b"a\r\nb\r\n", "tools/a.py": b"x", **litter})
    (two / "tools/loop").symlink_to(two)
    assert folder_hashes(one) == folder_hashes(two) and list(folder_hashes(one)) == ["a.md", "tools/a.py"]
    assert folder_hashes(write(two, {"a.md": "c"})) != folder_hashes(one)
