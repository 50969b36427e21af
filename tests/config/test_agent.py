"""What a sound folder means."""

import codecs

import pytest

from fleet.checks.loading import checks
from fleet.parsing.source import SourceFile
from fleet.parsing.yaml_nodes import read_yaml
from fleet.types.agent import Budget, Grant, Limits, Skill
from fleet.types.checks import Check, FunctionRef

FULL = {
    "scout/instructions.md": "Look, café.\n{{ as typed }}\n",
    "scout/agent.yaml": "description: Looks.\nlimits: {turns: 5, minutes: ~}\nbudget: {tokens: 2_000}\n",
    "scout/policy.yaml": "tools:\n  grep: ask\n  bash: {network: yes, timeout: 5}\n  glob: deny\n",
    "scout/rubric.yaml": "criteria:\n  tone: Kind.\nchecks:\n  - contains: né\n",
    "scout/skills/maps/SKILL.md": "---\nname: maps\ndescription: Reads maps.\nlicense: MIT\n---\nBody\n",
}
SAVED = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_folder_means_the_same_however_it_was_saved(load, way):
    scout = load({name: SAVED[way](text) for name, text in FULL.items()}).agents["scout"]
    assert scout.instructions == "Look, café.\n{{ as typed }}"
    assert (scout.limits, scout.budget) == (Limits(turns=5, minutes=None), Budget(tokens=2000))
    assert scout.grants == {"grep": Grant("ask"), "bash": Grant(network=True, timeout=5)}
    assert (scout.rubric.criteria, scout.rubric.checks) == ({"tone": "Kind."}, (Check("contains", ("né",)),))
    assert scout.skills == (Skill("maps", "Reads maps.", scout.folder / "skills" / "maps"),)


def test_names_and_file_names_may_differ_in_case_and_spaces(load):
    home = load({"orchestrator/agent.yaml": "Subagents: ' Scout '", "scout/Policy.YML": "TOOLS: {Grep: ASK}"})
    assert home.agents["orchestrator"].subagents == ("scout",)
    assert home.agents["scout"].grants == {"grep": Grant("ask")}


@pytest.mark.parametrize("policy", [None, "", "# none\n", "tools:", "tools: []", "tools: ~", "tools: {}"])
def test_no_policy_means_no_tools(load, policy):
    assert load({"scout/policy.yaml": policy}).agents["scout"].grants == {}


@pytest.mark.parametrize("tools", ["[grep, glob]", "grep, glob", "[grep, {glob: allow}]"])
def test_a_list_of_tools_allows_each(load, tools):
    grants = load({"scout/policy.yaml": f"tools: {tools}"}).agents["scout"].grants
    assert grants == {"grep": Grant(), "glob": Grant()}


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("contains: no", ("no",)),
        ("contains: 1.10", ("1.10",)),
        ("contains: [1:30, null, 007]", ("1:30", "null", "007")),
        ("equals: ''", ""),
        ("matches: '\\d+'", ("\\d+",)),
        ("max_words: '20'", 20),
        ("tests_pass", "auto"),
        ("tests_pass: true", "auto"),
        ("tests_pass: make test", "make test"),
        ("quotes_in_sources", True),
        ("unchanged: .\\src\\**", ("src/**",)),
        ("called: Bash", ("bash",)),
        ("json_schema: {type: object, minProperties: 1}", {"type": "object", "minProperties": 1}),
        ("status: Needs_Input", "needs_input"),
        ("dispatched: []", ()),
        ("dispatched: scout", ("scout",)),
        ("parked: 0", 0),
        ("graded: no", False),
    ],
)
def test_a_check_has_one_form(tmp_path, typed, value):
    source = SourceFile(tmp_path / "case.yaml", tmp_path, tmp_path, [])
    found = checks(["bash"], ["scout"], in_eval=True).read(read_yaml(source, f"- {typed}"))
    assert (found, source.problems) == ((Check(typed.partition(":")[0], value),), [])


def test_a_python_check_is_found_without_being_run(read):
    files = {"scout/checks.py": "raise SystemExit\ndef is_polite(result):\n    inner = 1\n"}
    scout = read(files | {"scout/rubric.yaml": "checks: {python: 'checks.py:is_polite'}"}).home.agents[
        "scout"
    ]
    assert scout.rubric.checks == (Check("python", FunctionRef(scout.folder / "checks.py", "is_polite")),)
    [problem] = read({"scout/rubric.yaml": "checks: {python: 'checks.py:is_polit'}"}).problems
    assert 'did you mean "is_polite"?' in problem.message


def test_an_output_schema_may_be_a_json_file(load):
    schema = '{\n\t"$defs": {"a": {"const": "\\ud83d\\ude00"}},\n\t"items": {"$ref": "#/$defs/a"}\n}'
    home = load({"scout/agent.yaml": "description: x\noutput: out.json", "scout/out.json": schema.encode()})
    assert home.agents["scout"].output_schema == {
        "$defs": {"a": {"const": "😀"}},
        "items": {"$ref": "#/$defs/a"},
    }


@pytest.mark.parametrize(
    ("head", "decorator", "effect", "network"),
    [
        ("from fleet import tool", "@tool", "external", False),
        ("from fleet import tool", "@tool()", "external", False),
        ("from fleet import tool as t", "@t(effect='read', network=True)", "read", True),
        ("from fleet import *", "@tool(effect='write')", "write", False),
        ("import fleet", "@fleet.tool", "external", False),
        ("import fleet as f", "@f.tool(effect='read')", "read", False),
        ("from fleet.tools import tool\nmine = tool", "@mine", "external", False),
    ],
)
def test_an_own_tool_is_read_without_being_run(load, head, decorator, effect, network):
    code = f'{head}\nraise SystemExit\n{decorator}\nasync def post():\n    """Post."""\ndef plain(): ...\n'
    scout = load({"scout/tools/post.py": code, "scout/policy.yaml": "tools: post"}).agents["scout"]
    assert [(t.name, t.effect, t.network) for t in scout.own_tools.values()] == [("post", effect, network)]


def template(text):
    return {
        "fleet.yaml": "vars: {author: Sam, version: 1.10, most: 3, title: }",
        "_shared/tone.md": "Be kind.",
        "scout/instructions.md": None,
        "scout/instructions.md.j2": text,
    }


def test_a_template_gets_the_fleets_vars_and_shared_files(load):
    home = load(
        template("{{ title }}{{ author }} {{ vars.version }} {{ most + 1 }} {% include '_shared/tone.md' %}")
    )
    assert home.agents["scout"].instructions == "Sam 1.10 4 Be kind."


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{{ autor }}", 'did you mean "author"?'),
        ("{% if %}", "cannot be filled in"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{{ author.__class__.__name__ }}", "unsafe"),
        ("{% include '../fleet.yaml' %}", "to include"),
    ],
)
def test_a_fault_in_a_template_has_its_line(read, text, words):
    [problem] = read(template(f"One.\n{text}")).problems
    assert (problem.file, problem.line) == ("agents/scout/instructions.md.j2", 2)
    assert words in problem.message
