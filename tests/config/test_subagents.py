"""Adding a subagent changes nothing else in the parent's file."""

import pytest

from fleet.config.subagents import with_subagent
from fleet.parsing.source import SourceFile
from fleet.types.errors import FleetError


def edited(folder, content):
    (folder / "agent.yaml").write_bytes(content)
    return with_subagent(SourceFile(folder / "agent.yaml", folder, folder, []), "new")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("subagents: [a, b]  # é\n", "subagents: [a, b, new]  # é\n"),
        (
            "subagents:\n   - a # x\n\n# y\nmodel: 1.10\n",
            "subagents:\n   - a # x\n   - new\n\n# y\nmodel: 1.10\n",
        ),
        ("subagents:\n- a", "subagents:\n- a\n- new\n"),
        ("subagents: [] # x\n", "subagents: [new] # x\n"),
        ("subagents:\nmodel: local\n", "subagents: [new]\nmodel: local\n"),
        ("Subagents: a, b\n", "Subagents: [a, b, new]\n"),
        ("# only this", "# only this\nsubagents: [new]\n"),
        ("subagents: [New]\n", "subagents: [New]\n"),
        ("subagents:\r\n  - a\r\n", "subagents:\r\n  - a\r\n  - new\r\n"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_comments_layout_and_encoding_are_kept(tmp_path, before, after, encoding):
    assert edited(tmp_path, before.encode(encoding)) == after.encode(encoding)


def test_an_edit_that_would_change_anything_else_is_refused(tmp_path):
    with pytest.raises(FleetError, match="make it a plain list"):
        edited(tmp_path, b"subagents: &team [a]\nfallback: *team\n")
