"""Writing a proposal into an instructions file as people really save it."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.config import read_home
from fleet.evals.improve.instructions_file import InstructionsFile
from fleet.store.secrets import Secrets
from tests.support.files import write

FRONT = "---\ntitle: Café\n---\n\n"


def opened(home):
    loaded = read_home(home, {}).home
    return InstructionsFile.of(loaded.agents["my agent"], loaded), loaded.agents["my agent"], loaded


@pytest.mark.parametrize(
    ("mark", "encoding", "line_end"),
    [
        ("", "utf-8", "\n"),
        ("\ufeff", "utf-8", "\r\n"),
        ("\ufeff", "utf-16-le", "\r\n"),
        ("\ufeff", "utf-16-be", "\n"),
    ],
)
def test_the_patch_and_the_write_keep_front_matter_encoding_and_line_ends(tmp_path, mark, encoding, line_end):
    def saved(text):
        return (mark + FRONT + text).replace("\n", line_end).encode(encoding)

    home, new = tmp_path / ".fleet", "Be brief.\nSay {{ café }}."
    write(home, {"agents/my agent/rubric.yaml": "checks: [{max_words: 3}]"})
    (path := home / "agents/my agent/instructions.md").write_bytes(saved("Be brief.\n"))
    path.chmod(0o640)
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    file, agent, loaded = opened(home)
    assert file.text == "Be brief."

    assert file.write(new)

    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (saved(f"{new}\n"), 0o640)
    assert opened(home)[1] == file.agent_with(new, agent, loaded)
    assert not file.write("It has been edited since it was read.")
    path.write_bytes(file.content)
    subprocess.run(["git", "apply"], input=file.patch(new, home, Secrets()), cwd=tmp_path, check=True)
    assert path.read_bytes() == saved(f"{new}\n")


def test_no_text_becomes_template_code(tmp_path):
    template = "{% if true %}Be brief.{% endif %}!"
    files = {"instructions.md.j2": template, "rubric.yaml": "checks: [{max_words: 3}]"}
    write(tmp_path / "agents/my agent", files)
    file, agent, home = opened(tmp_path)
    pieces = st.sampled_from(
        ["{", "}", "%", "#", "-", '"', "\n", " ", "{{ 1 }}", "{% raw %}", "{% endraw %}"]
    )

    @given(st.lists(pieces).map(lambda each: f"a{''.join(each)}".strip()))
    def stays_text(text):
        assert file.agent_with(text, agent, home).instructions == f"Be brief.!\n\n{text}"

    stays_text()
