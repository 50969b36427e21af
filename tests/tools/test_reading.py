import random
import re

import pytest

from fleet.loop.tool_output import MAX_OUTPUT_CHARACTERS
from fleet.types.numbered import is_partial, unnumbered
from tests.support.files import write
from tests.support.server import call
from tests.support.team import turns

WAY_ON = re.compile(r"^\[… .* with start_line=(\d+)(?:, start_column=(\d+))?\.\]$", re.MULTILINE)


@pytest.mark.parametrize("seed", range(6))
def test_following_the_notes_reaches_every_part_of_a_file(bench, seed):
    dice = random.Random(seed)
    lengths = dice.choices([0, 1, 80, 2999, 3001, 19_000, 45_000], [20, 20, 900, 5, 5, 1, 2], k=500)
    # Every character differs from its neighbours for 20,000 places, so a piece is found at one place only.
    lines = ["".join(chr(0x4E00 + (n + at) % 20_000) for at in range(size)) for n, size in enumerate(lengths)]
    agent = bench(["read_file"], {"a": "\n".join(lines) + "\n"})
    unseen = {number: set(range(len(line))) for number, line in enumerate(lines, 1)}
    ways, taken = [(1, 1)], set()
    while ways:
        first, column = way = ways.pop()
        taken.add(way)
        result = agent("read_file", path="a", start_line=first, start_column=column).content
        assert len(result) <= MAX_OUTPUT_CHARACTERS
        ways += {(int(line), int(at or 1)) for line, at in WAY_ON.findall(result)} - taken - set(ways)
        for number, piece in re.findall(r"^(\d+)\t(.*)$", result, re.MULTILINE):
            start = lines[int(number) - 1].index(piece, column - 1 if int(number) == first else 0)
            unseen[int(number)] -= set(range(start, start + len(piece)))
    assert not any(unseen.values())


def test_embedded_data_hides_neither_the_lines_around_it_nor_the_end_of_its_own(bench):
    page = f'<h1>Prices</h1>\n<img src="data:{"QUJD" * 500_000}" alt="A chart">\n<p>Ten euros.</p>\n'
    result = bench(["read_file"], {"a.html": page})("read_file", path="a.html").content
    assert result.startswith("1\t<h1>Prices</h1>\n") and len(result) < 3000
    assert result.endswith('alt="A chart">\n3\t<p>Ten euros.</p>\n') and is_partial(result)


def test_the_end_of_a_file_over_the_limit_for_edits_can_be_read(bench):
    agent = bench(["read_file"], {"a.log": ("x" * 999 + "\n") * 11_000 + "the end"})
    assert agent("read_file", path="a.log", start_line=11_001).content == "11001\tthe end"
    assert "only 7 characters" in agent.error("read_file", path="a.log", start_line=11_001, start_column=9)


@pytest.mark.parametrize("text", ["a\r\n\n[b]\f\n", "1\tx\n2\ty", "\n"])
def test_a_result_without_its_numbers_is_the_file(bench, text):
    result = bench(["read_file"], {"a": text})("read_file", path="a").content
    assert unnumbered(result) == text and not is_partial(result)


def test_an_edit_that_copies_line_numbers_is_told_so(bench):
    agent = bench(["edit_file"])
    assert "line numbers" in agent.error("edit_file", path="README.md", old="1\thello", new="x")


def test_a_graph_gets_a_whole_file_with_no_numbers(team):
    text = "a line\n" * 9000
    write(team.workspace, {"a.txt": text})
    node = "{tool: read_file, arguments: {path: a.txt}, writes: text}"
    graph = f"state: {{text: {{}}}}\nnodes: {{read: {node}}}\n" + "output: '{{ text }}'"
    team.agent("writer", tools=["read_file"], files={"graph.yaml": graph})
    assert team.run("--agent", "writer").json["parts"][0]["output"].strip() == text.strip()


def test_grep_finds_each_match_in_one_long_line_and_says_where_to_read(bench):
    agent = bench(["read_file", "grep"], {"a.js": "".join(f"{'.' * 50_000}key{n}" for n in range(3))})
    found = agent("grep", pattern="key").content
    assert re.findall(r"key\d", found) == ["key0", "key1", "key2"]
    column = int(re.findall(r"\[column (\d+)\]", found)[-1])
    assert agent("read_file", path="a.js", start_column=column).content.endswith("...key2")


def test_a_skills_script_runs_and_cannot_be_changed(team):
    skill = {
        "skills/word-count/SKILL.md": "---\ndescription: Counts.\n---\nRun scripts/count.sh.",
        "skills/word-count/scripts/count.sh": "wc -w < notes.txt",
    }
    script = '"$SKILL_WORD_COUNT/scripts/count.sh"'
    commands = f"sh {script}", f"echo >> {script}", 'cat "$SKILL_WORD_COUNT/../../instructions.md"'
    asks = [call("load_skill", name="word-count"), *(call("bash", command=each) for each in commands)]
    write(team.workspace, {"notes.txt": "one two three"})
    team.agent("writer", turns(asks, "good"), tools=["bash"], files=skill)
    team.run("--agent", "writer")
    loaded, ran, *refused = team.seen("writer")[1].results
    assert "$SKILL_WORD_COUNT/" in loaded and ran == "exit code 0\n3"
    assert not any(each.startswith("exit code 0") for each in refused)
