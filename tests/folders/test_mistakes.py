"""Each mistake of hand editing gets one problem, with its file, its line and a remedy."""

import pytest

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
