import pytest

from fleet.types.errors import FleetError, ToolError
from fleet.workspace import open_workspace
from tests.support.files import write
from tests.workspace.places import committed, git, in_loop, opened, shell

SECRET = ["agents/a/policy.yaml", "evals/case.yaml", "state/parked.json", ".env", "deep/er/.env.local"]


@pytest.fixture
def root(tmp_path):
    root = write(tmp_path / "project", dict.fromkeys([*SECRET, "src/app.py", "src/agents/mine.py"], "x"))
    write(tmp_path, {"outside.txt": "x", "project-2/a": "x"})
    shell(
        root, "ln -s .. up; ln -s .env keys; ln -s agents/a team; ln -s loop loop; ln -s ../nothing dangling"
    )
    return committed(root)


@pytest.mark.parametrize("in_copy", [False, True])
@in_loop
async def test_no_path_reaches_outside_or_a_protected_place(root, in_copy):
    workspace = opened(root, home=root)
    workspace = await workspace.fork("a") if in_copy else workspace
    escapes = ["../outside.txt", "../project-2/a", "/etc/passwd", "up/outside.txt", "dangling", "a\0b"]
    escapes += ["loop/../up/outside.txt", "src/../../outside.txt"]
    protected = [
        *SECRET,
        "keys",
        "team/new",
        ".git/config",
        ".git/hooks/pre-commit",
        "src/.git/config",
        ".ENV",
    ]
    for path in [*escapes, *protected, "src/../agents", str(root / ".env")]:
        for writing in (False, True):
            with pytest.raises(ToolError):
                workspace.resolve(path, write=writing)
    for path in ("src/agents/mine.py", "new/file.txt", ".envrc", ".gitignore", "agents.md"):
        assert workspace.resolve(path, write=True) == workspace.root / path
    assert workspace.resolve(".") == workspace.root
    assert not set(SECRET) & set(workspace.files())


@in_loop
async def test_the_origins_path_means_the_copy(root):
    (root / "absolute").symlink_to(root / "src")
    copy = await opened(root, home=root).fork("a")
    for path in (str(root / "src/app.py"), "absolute/app.py"):
        assert copy.resolve(path, write=True) == copy.root / "src/app.py"


@pytest.mark.parametrize(
    ("home", "expected"),
    [
        ("project", [".fleet/agents/a"]),
        ("project/.fleet", ["agents/a"]),
        (".", [".fleet/agents/a", "agents/a"]),
        ("elsewhere", [".fleet/agents/a", "agents/a"]),
    ],
)
@in_loop
async def test_only_the_homes_own_folders_are_protected(tmp_path, home, expected):
    root = write(tmp_path / "project", {"agents/a": "x", ".fleet/agents/a": "x"})
    workspace = opened(root, home=tmp_path / home)
    assert (await workspace.fork("a")).files() == workspace.files() == expected


def test_a_workspace_inside_a_protected_folder_is_closed(root):
    workspace = opened(root / "agents/a", home=root)
    assert workspace.files() == []
    with pytest.raises(ToolError, match="protected"):
        workspace.resolve("policy.yaml")


def test_what_protected_places_link_to_is_protected(tmp_path):
    root = write(
        tmp_path / "p", {"keys.txt": "x", "shared/b/policy.yaml": "x", "hooks/pre-commit": "x", "a": "x"}
    )
    shell(root, "mkdir agents; ln -s ../shared/b agents/b; ln -s keys.txt .env")
    git(committed(root), "config", "core.hooksPath", "hooks")
    assert opened(root, home=root).files() == ["a"]


def test_a_missing_workspace_is_a_clear_error(tmp_path):
    with pytest.raises(FleetError, match="is not a folder"):
        open_workspace(tmp_path / "nothing", store=tmp_path, protected=(), sandbox="auto")
