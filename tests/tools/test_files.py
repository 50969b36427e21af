import asyncio
import codecs
import os

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from fleet.tools.built_in.files import replace_once
from fleet.tools.decoding import MAX_READ_BYTES, decode, guess_note
from fleet.types.agent import Grant
from fleet.types.errors import ToolError
from fleet.types.numbered import unnumbered
from fleet.types.work import Source
from tests.support.files import write

FILE_TOOLS = ["read_file", "write_file", "edit_file", "glob", "grep"]
SAVED = [
    (b"", "utf-8"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (b"", "utf-16-le"),
    (b"", "cp1252"),
]


def test_read_file_gives_numbered_lines_and_a_source_named_by_its_relative_path(bench):
    agent = bench(FILE_TOOLS, {"docs/a.md": "one\ntwo\nthree"})
    outcome = agent("read_file", path=str(agent.root / "docs/../docs/a.md"))
    assert outcome.content == "1\tone\n2\ttwo\n3\tthree"
    assert outcome.evidence.sources == (Source("docs/a.md", "one\ntwo\nthree"),)
    assert outcome.evidence.tools == ("read_file",)
    part = agent("read_file", path="docs/a.md", start_line=2, end_line=2)
    assert part.evidence.sources == (Source("docs/a.md", "two\n"),)
    assert "lines 1 to 3" in agent.error("read_file", path="docs/a.md", start_line=9)


def test_what_is_not_a_text_file_is_named_for_what_it_is(bench):
    agent = bench(FILE_TOOLS, {"docs/guide.md": "", "logo.ico": b"\0\0\1\0PNG\r\n\0\0\0\r"})
    os.mkfifo(agent.root / "pipe")
    (agent.root / "huge.log").touch()
    os.truncate(agent.root / "huge.log", MAX_READ_BYTES + 1)
    said = {
        "logo.ico": "binary",
        "docs": "folder",
        "pipe": "pipe",
        "huge.log": "too large",
        "Giude.md": 'did you mean "docs/guide.md"',
    }
    for path, words in said.items():
        assert words in agent.error("read_file", path=path)
        assert words in agent.error("edit_file", path=path, old="x", new="y")
    assert "special file" in agent.error("write_file", path="pipe", content="")
    assert agent("grep", pattern="x|PNG").content.endswith("bytes: huge.log]")


@pytest.mark.parametrize(("mark", "encoding"), SAVED)
def test_a_file_is_read_searched_and_edited_as_it_was_saved(bench, mark, encoding):
    agent = bench(FILE_TOOLS, {"a.txt": mark + "café “one”\r\ntwo\r\n".encode(encoding)})
    file = agent.root / "a.txt"
    file.chmod(0o750)
    note = "" if mark or encoding == "utf-8" else guess_note({"a.txt": encoding})
    assert agent("read_file", path="a.txt").content == f"{note}\n1\tcafé “one”\r\n2\ttwo\r\n".lstrip()
    assert agent("grep", pattern="^café.*”$").content == f"a.txt:1:café “one”\n{note}".rstrip()
    assert not agent("edit_file", path="a.txt", old="”\ntwo", new="”\n2\n3").is_error
    assert file.read_bytes() == mark + "café “one”\r\n2\r\n3\r\n".encode(encoding)
    assert not agent("write_file", path="a.txt", content="thé\nfour\n").is_error
    assert file.read_bytes() == mark + "thé\r\nfour\r\n".encode(encoding)
    assert file.stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize(
    ("encoding", "comment"),
    [
        ("gbk", "计算两个数的和"),
        ("big5", "這個函數用於計算兩個數的和"),
        ("shift_jis", "二つの数を足します"),
        ("cp949", "두 수를 더합니다"),
        ("cp1251", "Складывает два числа"),
        ("cp1252", "Größe für Müller"),
    ],
)
def test_one_comment_in_a_legacy_encoding_is_read_truly_and_called_a_guess(bench, encoding, comment):
    text = f"# {comment}\n" + "def add(a, b):\n    return a + b\n" * 100
    agent = bench(FILE_TOOLS, {"a.py": text.encode(encoding)})
    read, found = agent("read_file", path="a.py").content, agent("grep", pattern=comment).content
    assert unnumbered(read) == text and found.startswith(f"a.py:1:# {comment}\n")
    assert "is a guess" in read and "is a guess" in found
    agent("write_file", path="a.py", content=text + "# end\n")
    assert (agent.root / "a.py").read_bytes() == (text + "# end\n").encode(encoding)


def test_write_file_keeps_mixed_line_endings_and_bare_carriage_returns(bench):
    agent = bench(FILE_TOOLS, {"a": b"one\r\ntwo\nthree\r\n", "b": b"one\rtwo\r"})
    agent("write_file", path="b", content="one\n2\n")
    assert (agent.root / "b").read_bytes() == b"one\r2\r"
    agent("write_file", path="a", content="one\ntwo\nnew\nthree\nend")
    assert (agent.root / "a").read_bytes() == b"one\r\ntwo\nnew\r\nthree\r\nend"


@given(st.sampled_from([mark for mark, _ in SAVED]), st.binary() | st.text().map(str.encode))
def test_whatever_decodes_encodes_back_to_the_same_bytes(mark, data):
    decoded = decode(mark + data)
    assert decoded is None or decoded.mark + decoded.text.encode(decoded.encoding) == mark + data


LINES = st.lists(st.sampled_from(["a", "b", " ", "\n", "\r\n"])).map("".join)


@given(LINES, LINES, LINES)
def test_an_edit_leaves_every_other_byte_alone_whatever_the_line_endings(before, inside, after):
    assume(inside)
    assert (
        replace_once(f"{before}<{inside}>{after}", f"<{inside}>".replace("\r", ""), "X")
        == f"{before}X{after}"
    )


@pytest.mark.parametrize(
    ("old", "said"), [("aa", "more than once"), ("", "empty"), ("x", "the same"), ("return  1", "\treturn 1")]
)
def test_an_edit_needs_one_match(old, said):
    with pytest.raises(ToolError, match=said):
        replace_once("aaa\n\treturn 1\n", old, "x")


def test_a_write_that_cannot_be_made_changes_nothing(bench):
    agent = bench(FILE_TOOLS, {"old.txt": b"caf\xe9"})
    assert "cp1252" in agent.error("edit_file", path="old.txt", old="caf", new="茶")
    assert agent("write_file", path="old.txt/x", content="").is_error
    assert asyncio.run(agent.workspace.changes()) == ()


def test_write_file_makes_folders_and_writes_the_text_exactly(bench):
    agent = bench(FILE_TOOLS)
    assert agent("write_file", path="a/b/c.txt", content="é\r\n\n").content == "Wrote a/b/c.txt."
    assert (agent.root / "a/b/c.txt").read_bytes() == "é\r\n\n".encode()


def test_edits_of_one_file_at_the_same_time_all_land(bench):
    agent = bench(FILE_TOOLS, {"a": "".join(f"<{n}>" for n in range(30))})

    async def edit_all():
        calls = [agent.vet("edit_file", path="a", old=f"<{n}>", new="x") for n in range(30)]
        await asyncio.gather(*map(agent.toolbox.run, calls))

    asyncio.run(edit_all())
    assert (agent.root / "a").read_text() == "x" * 30


def test_no_file_tool_reaches_outside_the_workspace_or_into_what_is_protected(bench, tmp_path):
    write(tmp_path, {"beside/a.txt": "private"})
    agent = bench(FILE_TOOLS, {".env": "K=private", "agents/scout/instructions.md": "private"})
    (agent.root / "link").symlink_to(tmp_path / "beside/a.txt")
    (agent.root / "door").symlink_to(tmp_path / "beside")
    outside = (str(tmp_path / "beside/a.txt"), "../a.txt", "link", "door/a.txt")
    for path in (*outside, ".env", "agents/scout/instructions.md"):
        for outcome in (
            agent("read_file", path=path),
            agent("grep", pattern=".", path=path),
            agent("write_file", path=path, content="x"),
            agent("edit_file", path=path, old="private", new="x"),
        ):
            assert (outcome.is_error, outcome.evidence.tools) == (True, ()), path
    assert agent("glob", pattern="**").content == "README.md"
    assert agent("glob", pattern="../*").is_error
    assert agent("grep", pattern="private").content == "No lines match."
    assert (tmp_path / "beside/a.txt").read_text() == "private"


def test_paths_bind_reads_listings_and_suggestions_after_links_are_resolved(bench):
    agent = bench(
        dict.fromkeys(FILE_TOOLS, Grant(paths=("docs/**",))), {"docs/a.md": "word", "pay.md": "word"}
    )
    (agent.root / "docs/link.md").symlink_to("../pay.md")
    for path in ("pay.md", "docs/link.md", "docs/../pay.md"):
        assert "outside the paths" in agent.error("read_file", path=path)
        assert "outside the paths" in agent.error("write_file", path=path, content="")
        assert agent("grep", pattern="word", path=path).is_error
    assert agent("glob", pattern="**/*.md").content == "docs/a.md"
    assert agent("grep", pattern="word").content == "docs/a.md:1:word"
    assert "did you mean" not in agent.error("read_file", path="docs/pay.txt")


def test_write_paths_on_one_tool_bind_the_other(bench):
    agent = bench({"write_file": Grant(paths=("src/**",)), "edit_file": Grant()})
    assert "src/**" in agent.error("edit_file", path="README.md", old="hello", new="x")


def test_glob_and_grep_take_paths_as_models_write_them(bench):
    agent = bench(FILE_TOOLS, {"src/a.py": "word", "src/b.md": "word", "src2/c.py": "word"})
    for pattern in ("src/*.py", "./src/*.py", f"{agent.root}/src/*.py", "src/a.py"):
        assert agent("glob", pattern=pattern).content == "src/a.py"
        assert agent("grep", pattern="word", path=pattern).content == "src/a.py:1:word"
    assert agent("grep", pattern="(?i)WORD", path="src/").content == "src/a.py:1:word\nsrc/b.md:1:word"
    assert "does not exist" in agent.error("grep", pattern="word", path="lib")


def test_matched_lines_are_a_source_that_keeps_its_gaps(bench):
    outcome = bench(FILE_TOOLS, {"a": "x1\nx2\nno\nx4\n"})("grep", pattern="x")
    assert outcome.evidence.sources == (Source("a", "x1\nx2\n[line 4]\nx4"),)


@pytest.mark.parametrize("pattern", ["^two$", r"\Atwo\Z", r"(?<!\s)two(?!\s)", r"two\s*+$"])
def test_a_pattern_sees_one_line_at_a_time(bench, pattern):
    agent = bench(FILE_TOOLS, {"a": "one\ntwo\nthree\n"})
    assert agent("grep", pattern=pattern).content == "a:2:two"
    assert agent("grep", pattern=r"one\stwo").content == "No lines match."


def test_grep_marks_what_it_leaves_out(bench):
    agent = bench(FILE_TOOLS, {"many": "x\n" * 500, "wide": "." * 9000 + "needle" + "." * 9000})
    assert "more than 200 lines" in agent("grep", pattern="x").content
    line = agent("grep", pattern="needle").content
    assert line.startswith("wide:1:…") and "needle" in line and len(line) < 600


@pytest.mark.parametrize(
    ("pattern", "said"),
    [
        ("(a|aa)+$", "takes too long on a:1"),
        ("f(", "not a valid"),
        ("((a{999}){999}){999}", "repeats too often"),
    ],
)
def test_a_bad_or_catastrophic_pattern_is_an_error_and_not_a_hang(bench, pattern, said):
    assert said in bench(FILE_TOOLS, {"a": "a" * 90 + "!"}).error("grep", pattern=pattern)


def test_a_borrowed_dependency_can_be_read_by_name_and_not_written(bench):
    agent = bench(FILE_TOOLS, {".gitignore": "node_modules/\n", "node_modules/x/index.js": "word"})
    name = "node_modules/x/index.js"
    assert agent("read_file", path=name).evidence.sources == (Source(name, "word"),)
    assert agent("grep", pattern="word", path=name).content == f"{name}:1:word"
    assert "ignored" in agent.error("grep", pattern="word", path="node_modules")
    assert "read-only" in agent.error("write_file", path=name, content="")


@pytest.mark.parametrize("comment", ["£5", "naïve", "à la carte", "¿Qué?", "½ cup", "l’été à Paris"])
def test_a_few_accents_are_read_as_windows_1252(comment):
    assert decode(f"# {comment}\nx = 1\n".encode("cp1252")).text == f"# {comment}\nx = 1\n"


def test_bare_carriage_returns_end_lines(bench):
    agent = bench(FILE_TOOLS, {"a": b"one\rtwo\rthree\r"})
    assert agent("read_file", path="a", start_line=2).content == "2\ttwo\n3\tthree\n"
    assert agent("grep", pattern="^two$").content == "a:2:two"
    agent("edit_file", path="a", old="one\ntwo", new="1\n2")
    assert (agent.root / "a").read_bytes() == b"1\r2\rthree\r"
