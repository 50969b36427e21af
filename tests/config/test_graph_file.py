import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.config import read_home
from fleet.graphs.shell import fill_command
from fleet.graphs.spec import Template
from fleet.graphs.templates import fill, fill_data, holds
from tests.support.files import write

TOP = 'state: {x: {}, log: append}\noutput: "{{ x }}"\nnodes:\n'


def errors(home, nodes, top=TOP, **settings):
    folder = {
        "instructions.md": "Work.",
        "rubric.yaml": "checks: [{contains: a}]",
        "nodes.py": "def f(y): pass\ndef k(*, z): pass",
        "graph.yaml": top + "".join(f"  {line}\n" for line in nodes),
    }
    write(home / "agents" / "g", folder | settings)
    return [str(problem).removeprefix("agents/g/") for problem in read_home(home, {}).errors]


@pytest.mark.parametrize(
    ("nodes", "line", "words"),
    [
        (["a: {prompt: p, next: secnd}", "second: {prompt: p}"], 4, 'did you mean "second"'),
        (["a: {prompt: p, writes: lgo}"], 4, 'unknown channel "lgo"'),
        (["a:", "  prompt: p", "  next:", "  - {when: tsak, to: end}"], 7, 'did you mean "task"'),
        (["a:", "  prompt: '{{ nope }}'"], 5, 'unknown variable "nope"'),
        (["a: {prompt: '{{ item }}'}"], 4, 'only in a node with "each"'),
        (["a: {prompt: '{{ visits.b }}'}"], 4, 'unknown node "b"'),
        (["a: {prompt: '{{ x '}"], 4, "not a valid template"),
        (["a: {prompt: '{{ x | nope }}'}"], 4, "not a valid template"),
        (["a: {prompt: p, next: [{when: x = 1, to: end}]}"], 4, "not a valid condition"),
        (["a: {prompt: p, next: [{to: end}, {when: x, to: a}]}"], 4, "put it last"),
        (["a: {agent: scout}"], 4, 'add it to "subagents"'),
        (["a: {tool: glob}"], 4, '"glob: allow"'),
        (["a: {run: ls}"], 4, '"bash: allow"'),
        (["a: {function: 'nodes.py:f'}"], 4, 'unknown parameter "y"'),
        (["a: {function: 'nodes.py:g'}"], 4, 'unknown function "g"'),
        (["a: {function: 'nodes.py:k'}"], 4, 'unknown parameter "z"'),
        (["a: {check: [{not_contains: '{{ x }}'}]}"], 4, "a check is not a template"),
        (["a: {skeptics: {over: x, anchor: [{contains: '{{ item.a }}'}]}}"], 4, "a check is not a template"),
        (["a: {writes: x}"], 4, "say what this does"),
        (["a: {prompt: p, approve: q}"], 4, "make a node of each"),
        (["a: {prompt: p, gated: true}"], 4, 'goes only with "agent"'),
        (["a: {check: []}"], 4, "would pass anything"),
        (["end: {prompt: p}"], 4, "rename this node"),
        (["a: {prompt: p}", "b: {prompt: p}"], 5, 'nothing leads to "b"'),
        (["a: {prompt: p, after: b, next: b}", "b: {prompt: p}"], 4, 'does not come after "b"'),
        (
            ["a: {prompt: p, next: [b, c]}", "b: {prompt: p, writes: x}", "c: {prompt: p, writes: x}"],
            6,
            'two writers one channel: "b" and "c"',
        ),
    ],
)
def test_a_mistake_is_one_error_with_its_line_and_remedy(tmp_path, nodes, line, words):
    (error,) = errors(tmp_path, nodes)
    assert error.startswith(f"graph.yaml:{line}: ") and words in error


def test_the_two_sides_of_a_choice_may_replace_one_channel(tmp_path):
    choice = "a: {prompt: p, next: [{when: x, to: b}, {to: c}]}"
    assert errors(tmp_path, [choice, "b: {prompt: p, writes: x}", "c: {prompt: p, writes: x}"]) == []


def test_a_graph_that_is_the_root_may_hold_no_tool(tmp_path):
    write(tmp_path, {"agents/fleet.yaml": "root: g"})
    (error,) = errors(tmp_path, ["a: {run: ls}"], **{"policy.yaml": "tools: [bash]"})
    assert 'give "bash" to a subagent' in error


def test_an_unwritten_channel_is_empty_and_equals_nothing():
    names = {"x": None, "log": [], "report": {"items": [1, "é"]}}
    assert fill(Template("[{{ x }}{{ x.y.z }}{{ log }}] {{ report.items }}"), names) == '[] [1, "é"]'
    assert holds(Template("x < 3 and not x.exit_code == 0"), names)
    assert fill_data({"a": [Template("{{ report.items }}")], "b": 2}, names) == {"a": [[1, "é"]], "b": 2}


@settings(max_examples=40)
@given(st.lists(st.sampled_from([*"a '\"\\$`;#*\n(){}é", "$(echo x)", "{{ x }}"])).map("".join))
def test_a_value_reaches_a_command_as_it_is_however_the_author_quoted_it(text):
    template = Template("""printf '%s|' {{ x }} "<{{ x }}>" '<{{ x }}>' {{ both }} # {{ x }}""")
    command = fill_command(template, {"x": text, "both": [text, 2]})
    printed = subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=True).stdout
    assert printed == f"{text}|<{text}>|<{text}>|{text}|2|"


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("cat <<EOF\nit's {{ x }}\n{{ end }}\nEOF\nprintf %s {{ x }}", "it's @\nEOF\n@"),
        ("cat <<-'EOF'; printf %s {{ x }}\n\t\"\n\tEOF\nprintf %s {{ x }}", '"\n@@'),
        ("# don't\nprintf %s {{ x }} a#'{{ x }}'", "@a#@"),
        ("""printf %s "<$(printf %s {{ x }} '(')> {{ x }}" \\( $((1 << 2)) {{ x }}""", "<@(> @(4@"),
    ],
)
def test_a_value_is_whole_in_a_here_document_a_subshell_and_after_a_comment(command, printed):
    text = "two  words $(echo x) '\" *"
    filled = fill_command(Template(command), {"x": text, "end": "EOF"})
    ran = subprocess.run(["sh", "-c", filled], capture_output=True, text=True, check=True)
    assert ran.stdout == printed.replace("@", text)


def test_a_value_in_a_quoted_here_document_is_refused(tmp_path):
    node = r"""a: {run: "cat <<'EOF'\n{{ task }}\nEOF"}"""
    (error,) = errors(tmp_path, [node], **{"policy.yaml": "tools: [bash]"})
    assert error.startswith("graph.yaml:4: ") and "no quotes around EOF" in error


@pytest.mark.parametrize(
    ("nodes", "warned"),
    [
        (["a: {prompt: p}"], ['no node writes "x"']),
        (["a: {prompt: '{{ x }}', next: b}", "b: {prompt: p, writes: x}"], ['"a" reads "x"']),
        (["a: {prompt: '{{ x }}', next: b}", "b: {prompt: p, writes: x, next: a}"], []),
        (["a: {prompt: p, writes: x, next: b}", "b: {prompt: '{{ x }}'}"], []),
    ],
)
def test_reading_a_channel_that_is_always_empty_is_a_warning(tmp_path, nodes, warned):
    assert errors(tmp_path, nodes) == []
    said = [each.message for each in read_home(tmp_path, {}).problems if each.file.endswith("graph.yaml")]
    assert len(said) == len(warned) and all(map(str.startswith, said, warned))
