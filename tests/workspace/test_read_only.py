"""Nothing that an agent writes changes a later run of Fleet."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.parsing.find_home import home_in, makes_home
from fleet.types.errors import ToolError
from tests.support.files import write
from tests.workspace.places import committed, edited, git, in_loop, opened, shell


async def landing(workspace, script):
    """The paths that a script's patch holds, and those that are dropped."""
    copy, patch = await edited(workspace, "a", script)
    return [change.path for change in patch], [each.path for each in copy.dropped]


@pytest.mark.parametrize(
    "path",
    [
        ".fleet/agents/x/policy.yaml",
        ".fleet/agents/notes.txt",
        ".FLEET/Agents/x",
        ".fleet/state/parked.json",
        "src/agents/fleet.yaml",
        "src/Agents/Fleet.YML",
        "src/agents/x/instructions.md",
        "src/agentſ/x/agent.yaml/inner",
        "src/agents/x/evals/adapter.yaml",
        "other/agents/a/tools/own.py",
        "other/AGENTS/a/tools/own.py",
        "other/state/parked.json",
        "other/evals/baseline.json",
        "src/sitecustomize.py",
        "usercustomize/__init__.py",
    ],
)
@in_loop
async def test_no_file_makes_or_changes_a_home_or_starts_with_python(tmp_path, path):
    workspace = opened(write(tmp_path / "p", {"other/agents/a/instructions.md": "x", "src/a.py": "x"}))
    with pytest.raises(ToolError, match="read-only"):
        (await workspace.fork("b")).resolve(path, write=True)
    script = f"mkdir -p '{os.path.dirname(path)}'; echo x > '{path}'; echo y > src/a.py"
    assert await landing(workspace, script) == (["src/a.py"], [path])


@in_loop
async def test_an_agents_folder_with_another_use_stays_open_and_another_home_readable(tmp_path):
    root = write(tmp_path / "p", {"other/agents/a/instructions.md": "x", "src/agents/a/bot.py": "x"})
    script = "cp other/agents/a/instructions.md src/agents/a/bot.md; mkdir src/state; echo x > src/state/s.js"
    assert await landing(opened(root), script) == (["src/agents/a/bot.md", "src/state/s.js"], [])


@pytest.mark.parametrize(
    ("before", "script", "dropped"),
    [
        (":", "ln -s kit .fleet", [".fleet"]),
        (":", "ln -s kit agents", ["agents"]),
        (":", "mkdir agents; ln -s ../kit agents/a", ["agents/a"]),
        ("ln -s kit agents", "mkdir kit/a; : > kit/a/agent.yaml", ["kit/a/agent.yaml"]),
        ("ln -s kit agents; ln -s ../b kit/a", "mkdir b; : > b/agent.yaml", ["b/agent.yaml"]),
        ("ln -s later/on agents", "ln -s kit later", ["later"]),
        ("mkdir -p o/agents; : > o/agents/fleet.yaml", "rm -r o; ln -s kit o", ["o", "o/agents/fleet.yaml"]),
        ("mkdir -p o/agents; : > o/agents/fleet.yaml", "rm -r o; : > o", ["o", "o/agents/fleet.yaml"]),
    ],
)
@in_loop
async def test_no_link_makes_a_home(tmp_path, before, script, dropped):
    shell(root := write(tmp_path / "p", {"kit/readme": "x"}), before)
    assert await landing(opened(root), script) == ([], dropped)


@in_loop
async def test_a_workspace_named_agents_cannot_make_a_home_of_its_parent(tmp_path):
    workspace = opened(tmp_path / "p/agents", home=tmp_path)
    assert await landing(workspace, ": > fleet.yaml; : > bot.py") == (["bot.py"], ["fleet.yaml"])


@in_loop
async def test_what_agents_and_git_link_to_or_include_is_read_only(tmp_path):
    used = ["hook.sh", "lib/own.py", "policy.yaml", "real/SKILL.md"]
    root = committed(write(tmp_path / "p", dict.fromkeys([*used, "free", "agents/a/instructions.md"], "x")))
    shell(root, "ln -s real skill; ln -s ../../hook.sh .git/hooks/pre-commit; mkdir agents/a/skills")
    shell(root / "agents/a", "ln -s ../../policy.yaml; ln -s ../../lib tools; ln -s ../../../skill skills/s")
    git(root, "config", "include.path", "../team.gitconfig")
    script = f"echo y | tee {' '.join(used)} lib/new.py team.gitconfig free; ln -sfn lib skill"
    dropped = sorted([*used, "lib/new.py", "skill", "team.gitconfig"])
    assert await landing(opened(root, home=root), script) == (["free"], dropped)


@in_loop
async def test_nothing_replaces_a_module_or_a_program_that_fleet_uses(tmp_path, monkeypatch):
    root = write(tmp_path / "p", {"src/mine.py": "x", "bin/tool": "x"})
    monkeypatch.syspath_prepend(root / "src")
    monkeypatch.setenv("PATH", f"{root}/bin:{os.environ['PATH']}")
    free, fixed = (
        ["bin/tool", "src/mine.py", "src/novel.py"],
        ["bin/git", "bin/ls", "src/a.pth", "src/yaml.py"],
    )
    assert await landing(opened(root), f"echo y | tee {' '.join(free + fixed)}") == (free, fixed)


NAMES = [".fleet", "agents", "Agents", "a", "evals", "fleet.yml", "adapter.yaml", "Agent.yaml"]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(NAMES), min_size=1, max_size=5))
def test_the_rule_covers_all_that_is_found_as_a_home(tmp_path_factory, names):
    top = tmp_path_factory.mktemp("p")
    place = write(top, {"/".join(names): ""}).joinpath(*names)
    assert makes_home(place, False) or not any(home_in(top.joinpath(*names[:at])) for at in range(len(names)))
