"""The command that adds an extra fits the way in which Fleet was installed."""

import json
import shlex
import sys

import pytest

from fleet.installation import install_command
from tests.support.files import write

GIT = {"url": "https://example.com/fleet.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
PIP, UV = [sys.executable, "-m", "pip", "install"], ["uv", "pip", "install", "--python", sys.executable]


@pytest.mark.parametrize(
    ("installer", "origin", "words"),
    [
        ("pip", GIT, [*PIP, "fleet-agents[mcp] @ git+https://example.com/fleet.git@abc"]),
        ("uv", {"url": "file:///", "dir_info": {}}, [*UV, "fleet-agents[mcp] @ file:///"]),
        (
            "pip",
            {"url": "file:///", "dir_info": {"editable": True}},
            [*PIP, "--editable", "/[mcp]"],
        ),
        ("pip", {"url": "file:///gone/fleet.whl", "archive_info": {}}, [*PIP, "fleet-agents[mcp]==7"]),
        ("uv", {}, [*UV, "fleet-agents[mcp]==7"]),
    ],
)
def test_the_command_names_the_installer_and_the_source(tmp_path, monkeypatch, installer, origin, words):
    metadata = "Metadata-Version: 2.1\nName: fleet-agents\nVersion: 7\n"
    files = {"METADATA": metadata, "INSTALLER": f"{installer}\n", "direct_url.json": json.dumps(origin)}
    write(tmp_path / "fleet_agents-7.dist-info", files)
    monkeypatch.syspath_prepend(tmp_path)
    assert shlex.split(install_command("mcp")) == words
