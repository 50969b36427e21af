"""Each mistake of hand editing gets one problem, with its file, its line and a remedy."""

import pytest

from fleet.config.evals import eval_problems
from fleet.evals.calibration.examples import read_examples
from fleet.evals.scorecard.file import parse_scorecard
from fleet.store.parked import ParkedList
from fleet.types.errors import FleetError
from tests.support.files import write

AGENT, POLICY, RUBRIC, FLEET = "scout/agent.yaml", "scout/policy.yaml", "scout/rubric.yaml", "fleet.yaml"
ROOT, TOOLS, SKILL = "orchestrator/agent.yaml", "scout/tools/post.py", "scout/skills/maps/SKILL.md"
TOOL = 'from fleet import tool\n\n{}\ndef {}():\n    """Post."""\n'

ERRORS = [
    (AGENT, "description: x\nmodle: local", 2, 'unknown key "modle"; did you mean "model"?'),
    (AGENT, "description: x\ndescription: y", 2, "given twice (first on line 1)"),
    (AGENT, "description: x\nDescription: y", 2, "given twice (first on line 1)"),
    (AGENT, "description: Use when: asked", 1, "put quotes around"),
    (AGENT, "description: {{ what }}", 1, "put quotes around"),
    (AGENT, "description: !important", 1, "put quotes around"),
    (AGENT, 'description: "open\nmodel: local\n', 1, "close the quote"),
    (AGENT, "description: x\nmodel:local\nlimits: {}", 2, "space after the colon"),
    (AGENT, "description: é\x1b", 1, "control character U+001B"),
    (AGENT, "\ndescription: café".encode("cp1252"), 2, "save the file as UTF-8"),
    (AGENT, "description: x\n---\nmodel: local", 3, "second YAML document"),
    (AGENT, "```yaml\ndescription: x\n```", 1, "remove the Markdown fence"),
    (AGENT, "output: {type: Object}", 1, "is not one of ['array'"),
    (POLICY, "tools:\n  write_file: {paths: ['**', '!tests/**']}", 2, "cannot leave files out"),
    (AGENT, "// mine\n{\n model: local\n}", 3, 'remove the "//" comment'),
    (AGENT, "Just some words", 1, '"key: value" pairs'),
    (AGENT, "limits:\n\tturns: 3", 2, "spaces, not tabs"),
    (AGENT, "limits: {turns: 0}", 1, '"turns" must be a whole number, 1 or more'),
    (AGENT, "limits: {turns: 2.5}", 1, "whole number"),
    (AGENT, "limits: {turns: true}", 1, "whole number"),
    (AGENT, "limits: {minutes: 1:30}", 1, 'not "1:30"'),
    (AGENT, "budget: {usd: 1e999}", 1, "must be a number"),
    (AGENT, "budget:\n  usd: 1,500", 2, "must be a number"),
    (AGENT, "model: defualt", 1, 'did you mean "default"?'),
    (AGENT, "model: antropic:claude", 1, 'unknown provider "antropic"; did you mean "anthropic"?'),
    (AGENT, "model: openai/gpt-5", 1, 'did you mean "openai:gpt-5"?'),
    (AGENT, "model: openai", 1, "name the model too"),
    (AGENT, "model: {name: m}", 1, '"provider" or a "base_url"'),
    (AGENT, "model: {name: m, base_url: localhost:80}", 1, "http://"),
    (AGENT, "fallback: eval-grader", 1, 'only an agent with "subagents"'),
    (AGENT, "output: shema.json", 1, 'no file "shema.json"'),
    (AGENT, "output:\n  properties:\n    a: {type: strng}", 3, "not a valid JSON Schema"),
    (AGENT, "output:\n  items:\n    requried: [a]", 3, 'did you mean "required"?'),
    (AGENT, "output:\n  $ref: '#/$defs/gone'", 2, "is not in this schema"),
    (AGENT, "remote: {url: x, token_env: T}", 1, "an address that starts with"),
    (ROOT, "subagents:\n  - scout\n  - scuot", 3, 'unknown agent "scuot"; did you mean "scout"?'),
    (ROOT, "subagents: [scout\n", 1, "close the bracket"),
    (ROOT, "subagents: [scout, orchestrator]", 1, "circle: orchestrator -> orchestrator"),
    (POLICY, "tools:\n  grep: allow\n  raed_file: allow", 3, 'tool "raed_file"; did you mean "read_file"?'),
    (POLICY, "tool: [bash]", 1, 'did you mean "tools"?'),
    (POLICY, "tools:\n  bash:", 2, "allow, ask or deny"),
    (POLICY, "tools:\n  bash: alow", 2, 'did you mean "allow"?'),
    (POLICY, "tools:\n  - bash\n  - Bash: deny", 3, "given twice"),
    (POLICY, "tools:\n  bash: {hosts: [a.example]}", 2, "would have no effect"),
    (POLICY, "tools:\n  write_file:\n    paths:", 3, "at least one glob"),
    (POLICY, "tools:\n  write_file:\n    paths: *.md", 3, "put quotes around"),
    (POLICY, "tools:\n  write_file: {paths: [../x]}", 2, "relative to the workspace"),
    (POLICY, "tools:\n  web_fetch: {hosts: []}", 2, "at least one host"),
    (POLICY, "tools:\n  web_fetch: {hosts: ['https://a.example/']}", 2, "no scheme or path"),
    (POLICY, "mcp: {t: {tools: [a]}}", 1, 'either a "command" or a "url"'),
    ("orchestrator/policy.yaml", "tools:\n  - park_item\n  - bash", 3, 'give "bash" to a subagent'),
    ("eval-grader/policy.yaml", "tools: park_item", 1, "the grader may have no tools"),
    ("eval-grader/agent.yaml", "subagents: scout", 1, "the grader may have no subagents"),
    (RUBRIC, "name: empty", 1, "would pass anything"),
    (RUBRIC, "criteria:\n  honesty:", 2, '"honesty" must be text'),
    (RUBRIC, "checks:\n  - contians: x", 2, 'unknown check "contians"; did you mean "contains"?'),
    (RUBRIC, "checks:\n  - contains:x", 2, "space after the colon"),
    (RUBRIC, "checks:\n  - contains: ''", 2, "it is empty"),
    (RUBRIC, "checks:\n  - contains: []", 2, "at least one"),
    (RUBRIC, "checks:\n  - matches: '(a'", 2, "not a valid regular expression"),
    (RUBRIC, 'checks:\n  - matches: "\\bword"', 2, "backspace"),
    (RUBRIC, 'checks:\n  - matches: "\\d+"', 2, "single quotes"),
    (RUBRIC, "checks:\n  - status: done", 2, "move it to an eval case"),
    (RUBRIC, "checks:\n  - not_called: bsh", 2, 'did you mean "bash"?'),
    (RUBRIC, "checks:\n  - unchanged: LICENSE, README.md", 2, "write a list"),
    (RUBRIC, "checks:\n  - tests_pass: false", 2, "remove the check"),
    (RUBRIC, "checks:\n  - python: checks.py", 2, "a file and a function"),
    (RUBRIC, "checks:\n  - python: checks.py:ok", 2, 'no file "checks.py"'),
    (FLEET, "concurency: 4", 1, 'did you mean "concurrency"?'),
    (FLEET, "sandbox: bublewrap", 1, 'did you mean "bubblewrap"?'),
    (FLEET, "search: searxng", 1, 'needs the "url"'),
    (FLEET, "models:\n  a: a", 2, "leads in a circle"),
    (FLEET, "\ngrader: eval-gradr", 2, 'did you mean "eval-grader"?'),
    (TOOLS, "def broken(:\n", 1, "not valid Python"),
    (SKILL, "# Maps", 1, 'between two "---" lines'),
    (SKILL, "---\nname: maps\ndescripton: x\n---\n", 3, 'did you mean "description"?'),
    ("scout/instructions.md", " \n", 1, "are empty"),
    ("scout/instructions.md.j2", "x", 1, "keep one of the two"),
    ("scout/agent.yml", "description: x", 1, "keep one of the two"),
    ("scout/graph.yaml", "nodes: {}", 1, '"output" is missing'),
    (AGENT, "<<<<<<< HEAD\ndescription: x\n=======\ndescription: y\n>>>>>>> main", 1, "merge conflict"),
    (POLICY, "tools:\n  bash: allow\n  network: false", 3, 'unknown tool "network"'),
    (POLICY, "mcp:\n  t:\n    command: t\n    tools: [a]\n    env: {KEY: x}", 5, "only the names"),
    (RUBRIC, "criteria:\n  honesty: True.\n  checks:\n    - max_words: 9", 4, '"checks" must be text'),
    ("rules.yaml", "version: 1\nrows:\n  - fact: pile_over_windo", 3, 'did you mean "pile_over_window"?'),
]

WARNINGS = [
    (AGENT, "description: Fixes café 😀 issue #12", 1, 'drops the rest of this line from "#"'),
    (AGENT, "model: local", 1, 'add a "description"'),
    (RUBRIC, "checks:\n  - not_contains: “sorry”", 2, "curly quotes"),
    ("scout/polcy.yaml", "tools: [bash]", 1, '"policy.yaml"'),
    ("scout/policy.yaml.txt", "tools: [bash]", 1, '"policy.yaml"'),
    ("scout/rubric.json", "{}", 1, '"rubric.yaml"'),
    ("flet.yaml", "", 1, '"fleet.yaml"'),
    ("scout/skills/maps.md", "x", 1, "SKILL.md"),
    ("scout/instructions.md", "---\ntools: Read\n---\nLook.", 1, "front matter is only text"),
    (TOOLS, TOOL.format("@tool", "post"), 4, "denied until policy.yaml names it"),
    (AGENT, "description: >\n  Looks.\n  model: local", 1, '"model" is part of the description'),
    (FLEET, "vars:\n  author: Sam\n  budget: {usd: 1}", 3, "remove its indent"),
    (RUBRIC, "checks:\n  - not_contains:\n    - sorry\n      - alas", 3, "line it up with the item above"),
    (RUBRIC, "checks:\n  - run: make\xa0test", 2, "no-break space"),
    (POLICY, "mcp:\n  t:\n    command: t\xa0--x\n    tools: [a]", 3, "no-break space"),
    (TOOLS, TOOL.format("", "post"), 1, 'put "@tool" above a function'),
    ("scout/rubric.yml.txt", "name: x", 1, '"rubric.yaml"'),
    ("scout/agent.yaml.txt", "model: local", 1, 'move what it holds into "agent.yaml"'),
    ("scout/tools.py", TOOL.format("@tool", "post"), 1, "move it into tools/"),
    ("scout/tools/policy.yaml", "tools: [bash]", 1, "into the agent's folder"),
    ("scout/cases.yaml", "name: x", 1, "move it into evals/"),
    ("scout/adapter.yaml", "command: x", 1, "move it into evals/"),
    ("scout/fleet.yaml", "concurrency: 2", 1, "move it into agents/"),
    ("scout/SKILL.md", "x", 1, "skills/<skill>/SKILL.md"),
    ("policy.yaml", "tools: [bash]", 1, "into an agent's folder"),
    ("reviewer.md", "---\nname: reviewer\n---\nReview.", 1, "`fleet import`"),
    (".env", "KEY=x", 1, "beside agents/"),
    (SKILL, "---\nname: charts\ndescription: x\n---\n", 2, "named after its folder"),
]


@pytest.mark.parametrize(("file", "content", "line", "words"), ERRORS)
def test_a_mistake_is_one_error_at_its_line(read, file, content, line, words):
    [problem] = read({file: content}).errors
    assert (problem.file, problem.line) == (f"agents/{file}", line)
    assert words in problem.message


@pytest.mark.parametrize(("file", "content", "line", "words"), WARNINGS)
def test_a_likely_mistake_is_one_warning_at_its_line(read, file, content, line, words):
    [problem] = read({file: content}).problems
    assert (problem.file, problem.line, problem.warning) == (f"agents/{file}", line, True)
    assert words in problem.message


@pytest.mark.parametrize(
    ("decorator", "name", "words"),
    [
        ("@tool", "bash", "is a built-in tool"),
        ("@tool", "load_skill", "is a built-in tool"),
        ("@tool(effect='raed')", "post", 'did you mean "read"?'),
        ("@tool(efect='read')", "post", 'did you mean "effect"?'),
        ("@tool(effect=EFFECT)", "post", "without running code"),
        ("@tool(**options)", "post", "without running code"),
        ("@tool('read')", "post", "name each option"),
        ("@tool(network='no')", "post", "True or False"),
    ],
)
def test_a_tool_that_cannot_be_read_for_certain_is_refused(read, decorator, name, words):
    [problem] = read({TOOLS: TOOL.format(decorator, name)}).errors
    assert problem.file == f"agents/{TOOLS}"
    assert words in problem.message


def test_every_problem_is_listed_at_once_in_order(read):
    reading = read(
        {
            AGENT: "descripton: x\nlimits: {turns: many, attempt: 2}",
            POLICY: "tools: [bsh, grpe]",
            "orchestrator/policy.yaml": "tools: [grpe, bash]",
        }
    )
    assert [(problem.file.removeprefix("agents/"), problem.line) for problem in reading.errors] == [
        *[("orchestrator/policy.yaml", 1)] * 2,
        (AGENT, 1),
        *[(AGENT, 2)] * 2,
        *[(POLICY, 1)] * 2,
    ]


@pytest.mark.parametrize("key", ["api_key", "api_key_env"])
def test_a_pasted_key_is_refused_and_not_shown(read, key):
    [problem] = read({FLEET: f"models:\n  default: {{provider: openai, name: m, {key}: sk-made-up}}"}).errors
    assert ".env" in problem.message
    assert "made-up" not in problem.message


CASE = "- name: one\n  input: Go.\n  expect: [max_words: 9]\n"
EVALS = "agents/scout/evals"
ADAPTER = {f"{EVALS}/adapter.yaml": "command: make\nformat: junit"}


@pytest.mark.parametrize(
    ("files", "place", "words"),
    [
        ({"agents/scout/eval/a.yaml": CASE}, "agents/scout/eval:1", 'name it "evals"'),
        ({"agents/scout/eval/a.yaml": CASE, f"{EVALS}/b.yaml": CASE}, "agents/scout/eval:1", 'into "evals"'),
        ({f"{EVALS}/a.yaml.txt": CASE}, f"{EVALS}/a.yaml.txt:1", 'ends in ".yaml"'),
        ({f"{EVALS}/cases.json": "[]"}, f"{EVALS}/cases.json:1", 'ends in ".yaml"'),
        ({f"{EVALS}/a.yaml": CASE + "  - contains: a"}, f"{EVALS}/a.yaml:4", "check the indentation"),
        ({f"{EVALS}/a.yaml": CASE.replace("Go.\n", "|\n    Go.\n  ")}, f"{EVALS}/a.yaml:1", '"expect"'),
        ({f"{EVALS}/a.yaml": CASE, **ADAPTER}, f"{EVALS}/a.yaml:1", "these cases are not run"),
        ({f"{EVALS}/adapter.yaml": "command: make\nformat: xunit"}, f"{EVALS}/adapter.yaml:2", '"junit"?'),
        ({"evals/a.yaml": CASE}, "evals/a.yaml:1", "move them into evals/cases/"),
        ({"fleet.yaml": "concurrency: 2"}, "fleet.yaml:1", "move it into agents/"),
        ({".env.txt": "KEY=x"}, ".env.txt:1", 'name it ".env"'),
        ({".env": "A=1\nKEY: x"}, ".env:2", "NAME=value"),
        ({".env": '$env:KEY="x"'}, ".env:1", "NAME=value"),
        ({".env": "KEY=“x”"}, ".env:1", "curly quotes"),
        ({".env": "KEY=x\n\nKEY="}, ".env:3", "replaces the value on line 1"),
    ],
)
def test_a_mistake_in_evals_or_beside_the_agents_is_one_problem(read, tmp_path, files, place, words):
    write(tmp_path, files)
    reading = read()
    [problem] = [*reading.problems, *eval_problems(reading)]
    assert f"{problem.file}:{problem.line}" == place
    assert words in problem.message


def test_what_only_looks_like_a_mistake_gets_no_warning(read):
    reading = read(
        {
            "README.md": "Our agents.",
            AGENT: "description: 'Picks a model: any will do'",
            "scout/agent.yaml.bak": "",
            POLICY: "tools: [post]",
            TOOLS: "from . import (\n    words,\n)\n" + TOOL.format("@tool", "post"),
            "scout/tools/words.py": "WORDS = []",
            "scout/evals/a.yaml": CASE.replace("one", "é\xa0👩\u200d💻").replace("Go.", "Go\n    on - now."),
            "scout/evals/schema.json": "{}",
        }
    )
    assert [*reading.problems, *eval_problems(reading)] == []


READERS = {
    "parked.json": lambda path: ParkedList(path.parent).read(),
    "baseline.json": lambda path: parse_scorecard(path.name, path.read_bytes()),
    "examples.yaml": lambda path: read_examples(path, path.parent),
}
ROW = '{"rows": [{"agent": "a", "cases": [\n%s]}]}'


@pytest.mark.parametrize(
    ("file", "content", "line", "words"),
    [
        ("parked.json", '{"items": [\n{"task": "a"},\n\n]}', 2, "a comma follows the last entry"),
        ("parked.json", '{"items": [\n{"task": "a"}\n{"task": "b"}]}', 3, "Expecting ','"),
        ("parked.json", '[{"task": "a"}]', 1, "expected an object"),
        ("baseline.json", '{\n<<<<<<< HEAD\n"rows": []}', 2, "merge conflict"),
        ("baseline.json", ROW % '{"name": "a", "verdict": "passed", "verdict": "failed"}', 2, "repeated"),
        ("baseline.json", ROW % '{"name": "a", "verdict": "ok"}', 2, "one of: passed"),
        ("baseline.json", '{"rows": [{"agent": "a", "cases": [],\n"usage": {"usd": NaN}}]}', 2, "NaN"),
        ("examples.yaml", "- input: a\n  output: b\n  label: good", 3, "pass or fail"),
    ],
)
def test_a_mistake_in_a_stored_file_is_refused_at_its_line(tmp_path, file, content, line, words):
    with pytest.raises(FleetError) as refusal:
        READERS[file](write(tmp_path, {file: content}) / file)
    assert f"{file}:{line}: " in str(refusal.value)
    assert words in str(refusal.value)


def test_a_keyword_in_a_stored_file_is_read_in_any_letter_case(tmp_path):
    card = parse_scorecard("baseline.json", (ROW % '{"name": "a", "verdict": " Passed"}').encode())
    assert [(case.verdict, case.passes) for case in card.rows[0].cases] == [("passed", 1)]
    write(tmp_path, {"parked.json": '{"items": [{"task": "a", "reason": "Declined "}]}'})
    assert [item["reason"] for item in ParkedList(tmp_path).read()] == ["declined"]
