"""The project's own environment in the sandbox: its Python, its tools, its packages and its settings."""

import json
import os
import shutil
import socket
import subprocess
import sys
import venv

import pytest

from fleet.types.project import Project
from fleet.workspace import open_workspace
from tests.support.files import write
from tests.workspace.places import committed, contents, in_loop


def copy_of(root, sandbox, home=None, **project):
    home = home or root.parent / "home"
    root.mkdir(parents=True, exist_ok=True)
    protected = tuple(home / name for name in ("agents", "evals", "state"))
    settings = Project(**project).for_run(os.environ)
    store = home / "state/runs/1"
    return open_workspace(root, store=store, protected=protected, sandbox=sandbox, project=settings).fork("a")


def environment_at(folder, **files):
    venv.create(folder, symlinks=True)
    write(next(folder.glob("lib/*/site-packages")), files)
    return folder


def programs(folder, scripts):
    for name, script in scripts.items():
        (write(folder, {name: f"#!/bin/sh\n{script}\n"}) / name).chmod(0o755)


@pytest.fixture
def user(tmp_path, monkeypatch):
    """A home folder with keys, and a shell in which nothing is active."""
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("PATH", f"{os.path.dirname(shutil.which('bwrap') or '/bin/sh')}:/usr/bin:/bin")
    return write(tmp_path / "user", {".ssh/id": "hush", ".npmrc": "hush", "notes": "hush"})


@pytest.mark.parametrize("installed_from", ["p", "other-checkout"])
@in_loop
async def test_an_editable_install_in_the_active_environment_tests_the_copy(
    user, monkeypatch, confined, installed_from
):
    for checkout in ("p", "other-checkout"):
        write(user / checkout, {"pyproject.toml": '[project]\nname = "app"', "src/app.py": "N = 1"})
    write(user / "lib", {"pyproject.toml": '[project]\nname = "lib"', "lib.py": "M = 5", ".env": "hush"})
    files = {
        "app.pth": f"{user / installed_from}/src\n",
        "lib.pth": f"{user}/lib\n",
        "dependency.py": "K = 7",
    }
    monkeypatch.setenv("VIRTUAL_ENV", str(environment_at(user / "envs/app", **files)))
    copy = await copy_of(user / "p", confined)
    copy.resolve("src/app.py", write=True).write_text("N = 2")
    script = "import app, lib, dependency; print(app.N, lib.M, dependency.K)"
    output = (await copy.run(f"python3 -c '{script}'; cat {user}/lib/.env {user}/notes")).output
    assert output.startswith("2 5 7\n") and "hush" not in output


@in_loop
async def test_a_package_that_a_finder_maps_is_imported_from_the_copy_and_hides_no_module(user, confined):
    root = write(user / "p", {"lib/app/__init__.py": "N = 1", "lib/app/json.py": "", "lib/app/data/a": ""})
    finder = f"MAPPING = {{'app': '{root}/lib/app'}}\nNAMESPACES = {{'app.data': ['{root}/lib/app/data']}}"
    files = {"__editable___app_finder.py": finder, "app.pth": f"import sys; sys.path.append('{root}/lib')"}
    environment_at(root / ".venv", **files)
    copy = await copy_of(root, confined)
    copy.resolve("lib/app/__init__.py", write=True).write_text("N = 2")
    assert (await copy.run("python -c 'import app, json; print(json.dumps(app.N))'")).output == "2\n"


@in_loop
async def test_the_python_on_path_is_used_if_it_has_pytest_and_hides_no_tool(user, monkeypatch, confined):
    real = ".pyenv/versions/3"
    programs(
        user, {f"{real}/bin/python3": "printf 1", f"{real}/bin/pytest": "", f"{real}/bin/node": "printf old"}
    )
    programs(user, {".pyenv/shims/python3": f"echo {user}/{real}/bin/python3", ".pyenv/shims/pytest": ""})
    programs(user, {".nvm/versions/node/v22/bin/node": "printf 2"})
    monkeypatch.setenv("PATH", f"{user}/.nvm/versions/node/v22/bin:{user}/.pyenv/shims:{os.environ['PATH']}")
    assert (await (await copy_of(user / "p", confined)).run("python; node")).output == "12"


@in_loop
async def test_which_python_is_the_projects(user, monkeypatch):
    async def chosen():
        return (await copy_of(user / "p", "none")).context.environment.python.parent.parent

    own, active, conda = (environment_at(user / name) for name in ("p/.venv", "active", "conda"))
    (conda / "condabin").mkdir()
    for name, prefix, expected in (
        ("CONDA_PREFIX", conda, own),
        ("VIRTUAL_ENV", sys.prefix, own),
        ("VIRTUAL_ENV", user / "deleted", own),
        ("CONDA_PREFIX", active, active),
        ("PATH", active / "bin", active),
    ):
        with monkeypatch.context() as patch:
            patch.setenv(name, str(prefix))
            assert await chosen() == expected, (name, prefix)
    shutil.rmtree(own)
    monkeypatch.setenv("CONDA_PREFIX", str(conda))
    assert await chosen() == conda


@in_loop
async def test_tools_on_path_run_and_open_nothing_else(user, tmp_path, monkeypatch, confined):
    package = ".npm-global/lib/node_modules/pnpm"
    programs(user, {f"{package}/bin/pnpm": 'cat "$(dirname "$(realpath "$0")")/../version"'})
    programs(user, {".local/bin/pdm": "printf 2", "bin/check": "printf 3", "just": "printf 4"})
    programs(user, {".local/bin/deploy": "# hush", "bin/deploy": "# hush"})
    programs(tmp_path, {"shared/bin/anything": "printf 5"})
    write(user, {f"{package}/version": "1", ".npm-global/etc/npmrc": "hush", ".local/share/key": "hush"})
    write(tmp_path, {"shared/bin/.env": "hush", "shared/key": "hush"})
    (user / ".npm-global/bin").mkdir()
    (user / ".npm-global/bin/pnpm").symlink_to("../lib/node_modules/pnpm/bin/pnpm")
    (tmp_path / "alias").mkdir()
    (tmp_path / "alias/bin").symlink_to(user)
    folders = [user / ".npm-global/bin", user / ".local/bin", user / "bin", user, user / ".ssh"]
    folders += [tmp_path, tmp_path / "shared/bin", tmp_path / "alias/bin", "."]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    keys = " ".join(
        str(path) for path in tmp_path.rglob("*") if path.is_file() and "hush" in path.read_text()
    )
    copy = await copy_of(user / "p", confined, test="check --all")
    output = (
        await copy.run(f"pnpm; pdm; check; just; anything; cat {keys} {tmp_path}/alias/bin/notes")
    ).output
    assert output.startswith("12345") and "hush" not in output


@in_loop
async def test_xcode_is_found_wherever_it_is(user, monkeypatch, confined):
    developer = user / "Xcode-beta.app/Contents/Developer"
    programs(developer, {"usr/bin/git": "cat $DEVELOPER_DIR/../Info.plist"})
    write(developer.parent, {"Info.plist": "beta"})
    monkeypatch.setenv("DEVELOPER_DIR", str(developer))
    monkeypatch.setenv("PATH", f"/usr/bin:{os.environ['PATH']}")
    assert (await (await copy_of(user / "p", confined)).run("git")).output == "beta"


@pytest.mark.parametrize("settle", [committed, lambda folder: folder], ids=["repository", "folder"])
@in_loop
async def test_a_package_of_a_monorepo_finds_what_is_hoisted_and_may_write_caches(user, confined, settle):
    files = {"package.json": '{"workspaces": ["packages/*"]}', ".gitignore": "node_modules", ".npmrc": "hush"}
    files |= {"tsconfig.json": "1", "node_modules/dep/index.js": "2", "packages/b/index.js": "3"}
    files |= {f"packages/{name}/package.json": "{}" for name in "ab"}
    files |= {"packages/a/index.js": "old", "packages/a/node_modules/near/index.js": "5"}
    files |= {"packages/b/.env": "hush", "docs/private": "hush", "node_modules/.cache/stale": "x"}
    top = write(user / "repo", files)
    programs(top, {"node_modules/dep/cli": "printf 6"})
    for link, target in {
        "@s/a": "../../packages/a",
        "@s/b": "../../packages/b",
        ".bin/dep": "../dep/cli",
    }.items():
        (top / "node_modules" / link).parent.mkdir(exist_ok=True)
        (top / "node_modules" / link).symlink_to(target)
    before = contents(settle(top))
    copy = await copy_of(top / "packages/a", confined, user / "home")
    ran = await copy.run(
        "printf 4 > index.js; up=../../node_modules; cat ../../tsconfig.json $up/{dep,@s/b,@s/a}/index.js "
        "node_modules/near/index.js; dep; mkdir $up/.cache node_modules/.vite-temp && printf 7; "
        f"echo x > $up/dep/index.js; echo x > ../b/index.js; "
        f"cat {{../..,{top}}}/{{.npmrc,docs/*,packages/b/.env}}"
    )
    assert ran.output.startswith("1234567") and "hush" not in ran.output
    assert contents(top) == before
    assert [change.path for change in await copy.changes()] == ["index.js"] and not copy.dropped


@in_loop
async def test_the_settings_add_paths_and_variables_but_no_keys(user, monkeypatch, confined):
    root = write(user / "code/p", {".gitignore": "data/*.csv\nbuild/", "data/a.csv": "1", "data/kept": "old"})
    write(user, {"code/p/build/gen/b": "2", "code/shared/c": "3", "sets/d": "4", "sets/.env": "hush"})
    write(user, {"code/home/agents/policy": "hush", "code/home/.env": "hush", "code/p/.env": "hush"})
    (user / "alias").symlink_to(user / "code/home")
    monkeypatch.setenv("PASSED", "5")
    monkeypatch.setenv("OTHER", "hush")
    read = ("data", "build/gen", "..", "~/sets", "~/.ssh", "~/alias", ".env", "../home/agents", "missing")
    copy = await copy_of(root, confined, read=read, env={"PASSED": None, "SET": "6", "UNSET": None})
    ran = await copy.run(
        'cat data/a.csv build/gen/b ../shared/c ~/sets/d; printf "$PASSED$SET${UNSET-7}"; '
        "printf new > data/kept; "
        f"env; echo x > data/a.csv; cat .env ~/.ssh/id; cd {user}; "
        "cat .ssh/id sets/.env code/p/.env {code/home,alias}/{.env,agents/policy}"
    )
    assert ran.output.startswith("1234567") and "hush" not in ran.output
    assert [change.path for change in await copy.changes()] == ["data/kept"]
    assert (root / "data/a.csv").read_text() == "1"


@in_loop
async def test_the_loaders_variables_reach_the_command_and_not_what_confines_it(user, confined):
    copy = await copy_of(user / "p", confined, env={"LD_PRELOAD": "/no/such.so"})
    output = (await copy.run("echo $LD_PRELOAD")).output
    assert output.count("cannot be preloaded") == 1 and output.endswith("/no/such.so\n")


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("import socket; socket.create_server(('127.0.0.1', 0))", "refused a socket"),
        ("import pty; pty.openpty()", "refused a pseudo-terminal"),
        ("import tempfile; tempfile.TemporaryFile(dir='/tmp')", "refused a path in /tmp"),
    ],
)
@in_loop
async def test_what_only_landlock_refuses_is_named(user, confined, program, cause):
    ran = await (await copy_of(user / "p", confined)).run(f'python -c "{program}"')
    notes = [line for line in ran.output.splitlines() if line.startswith("[sandbox]")]
    assert (ran.exit_code, [cause in note for note in notes]) == (
        (1, [True]) if confined == "landlock" else (0, [])
    )


@in_loop
async def test_a_commands_own_processes_and_sockets_work_and_the_machines_stay_closed(user, confined):
    pool = "import multiprocessing as m\nif __name__ == '__main__':\n"
    pool += "    print(m.get_context('forkserver').Pool(1).map(abs, [-1]))"
    copy = await copy_of(write(user / "p", {"pool.py": pool}), confined)
    assert (await copy.run("grep -c VmRSS /proc/self/status; true")).output == "1\n"
    ran = await copy.run("python pool.py")
    assert ran.output == "[1]\n" or (confined == "landlock" and "refused a socket" in ran.output)
    for address in (f"/dev/shm/fleet-{os.getpid()}", str(user / "s"), f"\0fleet-{os.getpid()}"):
        with socket.socket(socket.AF_UNIX) as service:
            service.bind(address)
            service.listen()
            script = f"import socket; socket.socket(socket.AF_UNIX).connect({address!r})"
            ran = await copy.run(f'python -c "{script}"')
        if address.startswith("/"):
            os.unlink(address)
        assert ran.exit_code == 1, address


@in_loop
async def test_pytest_names_tests_from_the_top_of_the_workspace(user, confined):
    copy = await copy_of(write(user / "p", {"tests/test_a.py": "def test_a(): pass"}), confined)
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ran = await copy.run(f"{sys.executable} -m pytest -q -W error --junitxml=$HOME/r; cat ~/r", env=env)
    assert 'classname="tests.test_a"' in ran.output and "1 passed in" in ran.output


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("java"), reason="needs java")
@in_loop
async def test_java_makes_a_temporary_file(tmp_path, confined):
    main = (
        'public static void main(String[] a) throws Exception { java.io.File.createTempFile("abc", null); }'
    )
    copy = await copy_of(write(tmp_path / "p", {"T.java": f"class T {{ {main} }}"}), confined)
    assert (ran := await copy.run("java T.java")).exit_code == 0, ran.output


@pytest.fixture(scope="module")
def vitest_workspace(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("needs npm")
    needs = {"vitest": "3", "vite": "6", "happy-dom": "17", "@testing-library/jest-dom": "6.6", "b": "*"}
    package = {"name": "a", "type": "module", "scripts": {"test": "vitest run"}, "devDependencies": needs}
    settings = "{environment: 'happy-dom', setupFiles: ['@testing-library/jest-dom/vitest']}"
    files = {
        "package.json": '{"workspaces": ["packages/*"]}',
        "packages/b/package.json": '{"name": "b", "version": "1.0.0", "type": "module"}',
        "packages/b/index.js": "export const one = 1",
        "packages/a/package.json": json.dumps(package),
        "packages/a/vitest.config.js": f"export default {{test: {settings}}}",
        "packages/a/n.js": "import {one} from 'b'; export const n = one",
        "packages/a/n.test.js": "import {test, expect} from 'vitest'; import {n} from './n.js'\n"
        "test('n', () => { expect(n).toBe(2); expect(process.memoryUsage().rss).toBeGreaterThan(0) })",
    }
    top = write(tmp_path_factory.mktemp("vitest"), files)
    subprocess.run(["npm", "install", "--no-audit", "--no-fund"], cwd=top, check=True, capture_output=True)
    return top


@pytest.mark.heavy
@in_loop
async def test_vitest_runs_in_one_package_of_an_npm_workspace(tmp_path, vitest_workspace, confined):
    copy = await copy_of(vitest_workspace / "packages/a", confined, tmp_path)
    ran = await copy.run("sed -i 's/= one/= one + 1/' n.js; npm test")
    assert ran.exit_code == 0 and "1 passed" in ran.output, ran.output
    assert not [*vitest_workspace.rglob(".vite*")]
