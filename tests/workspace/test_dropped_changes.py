"""Each change that no patch carries is named."""

import pytest

from fleet.types.errors import ToolError
from tests.support.files import write
from tests.workspace.places import committed, edited, in_loop, opened


@pytest.fixture
def root(tmp_path):
    files = {"a": "x", "src/b": "x", ".gitignore": "*.log\nbuild/\n", ".env.example": "A=1\n", ".env.ci": "x"}
    root = committed(write(tmp_path / "p", files))
    (root / "empty").mkdir()
    return write(root, {"node_modules/m/i.js": "x", ".env.sample": "A=1\n", "agents/a/agent.yaml": ""})


@pytest.mark.parametrize(
    ("command", "path", "why"),
    [
        ("echo x > run.log", "run.log", "ignored"),
        ("mkdir build; echo x > build/out", "build", "ignored"),
        ("echo x > .env", ".env", "protected"),
        ("echo x > .env.sample", ".env.sample", "protected"),
        ("git init -q src", "src/.git", "protected"),
        ("mkdir -p src/node_modules/n; : > src/node_modules/n/i.js", "src/node_modules", "installed"),
        ("mkfifo pipe", "pipe", "pipe"),
        ("mkdir -p new/deep", "new/deep", "empty folder"),
        ("rmdir empty", "empty", "only files"),
        ("chmod 600 a", "a", "permissions"),
        ("chmod 700 src", "src", "permissions"),
        ("git commit -q --allow-empty -m x", ".git", "commits"),
        ("git tag v1", ".git", "tags"),
    ],
)
@in_loop
async def test_a_change_that_cannot_land_is_named(root, command, path, why):
    copy = await opened(root, home=root).fork("a")
    assert (await copy.run(command)).exit_code == 0
    assert await copy.changes() == ()
    assert [(each.path, why in each.why) for each in copy.dropped] == [(path, True)]


@in_loop
async def test_ordinary_work_drops_nothing(root):
    copy = await opened(root, home=root).fork("a")
    await copy.run("git status; chmod u+x a; rm src/b; mkdir __pycache__; : > __pycache__/c; ls node_modules")
    assert [change.path for change in await copy.changes()] == ["a", "src/b"]
    assert copy.dropped == ()


@in_loop
async def test_only_a_template_that_git_tracks_is_an_ordinary_file(root):
    workspace = opened(root)
    copy, patch = await edited(workspace, "a", "echo B=2 >> .env.example")
    assert [(change.path, copy.read(change.after)) for change in patch] == [(".env.example", b"A=1\nB=2\n")]
    for place in (workspace, copy):
        assert place.resolve(".env.example", write=True) == place.root / ".env.example"
        for name in (".env.sample", ".env.ci"):
            with pytest.raises(ToolError, match="protected"):
                place.resolve(name)
