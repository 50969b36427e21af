import asyncio
import fcntl
import os
import socket
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

from fleet.types.errors import ToolError
from fleet.workspace.sandbox import seatbelt
from fleet.workspace.sandbox.backends import NoSandbox, sandbox_name
from fleet.workspace.sandbox.policy import PathRule, SandboxPolicy
from tests.support.files import write
from tests.workspace.places import committed, contents, git, in_loop, opened

CONFINING = ["bubblewrap", "landlock"]
confining = pytest.mark.parametrize("sandbox", CONFINING, indirect=True)
every = pytest.mark.parametrize("sandbox", [*CONFINING, "none"], indirect=True)


@pytest.fixture
def sandbox(request):
    try:
        sandbox_name(request.param)
    except NoSandbox:
        pytest.skip(f"this machine has no {request.param}")
    return request.param


@confining
@pytest.mark.parametrize("home", ["user/p", "user/p/.fleet", "user", "elsewhere"])
@in_loop
async def test_a_command_reads_no_key_and_nothing_protected(tmp_path, monkeypatch, sandbox, home):
    root, home = tmp_path / "user/p", tmp_path / home
    secrets = [
        home / "agents/a/policy.yaml",
        home / "evals/a",
        home / "state/a",
        home / ".env",
        root / ".env",
    ]
    secrets += [root / "a/.env.local", root / "node_modules/m/.env", tmp_path / "user/.ssh/id"]
    write(tmp_path, dict.fromkeys(secrets, "hush") | {root / "node_modules/m/a": "open", root / "b": "open"})
    committed(root)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("SOME_KEY", "hush")
    names = " ".join(f"{path} {os.path.relpath(path, root)}" for path in secrets)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as holder:
        script = f"cat b node_modules/m/a {names} /proc/{holder.pid}/environ"
        script += f"; env; git log -p; grep -r hush {tmp_path}"
        workspace = opened(root, home, sandbox)
        for place in (workspace, await workspace.fork("a")):
            output = (await place.run(script)).output
            assert output.startswith("openopen")
            assert "hush" not in output


@confining
@in_loop
async def test_a_command_writes_only_to_its_copy(tmp_path, sandbox):
    root = committed(write(tmp_path / "p", {"a": "x", "agents/a": "x"}))
    write(tmp_path, {"outside": "x", "p/node_modules/m": "x", "p/state/a": "x"})
    workspace = opened(root, root, sandbox)
    copy = await workspace.fork("a")
    assert (await workspace.run("echo y > a")).exit_code != 0
    for name in ("agents/a", "state/a", "node_modules/m", ".git/hooks/pre-commit", ".git/config"):
        assert (await copy.run(f"echo y > {name}")).exit_code != 0
    await copy.run(f"echo y > a; echo y > {tmp_path}/outside; echo y > {root}/a; echo y > .env")
    assert [change.path for change in await copy.changes()] == ["a"]
    assert {(root / name).read_text() for name in ("a", "../outside", "agents/a", "node_modules/m")} == {"x"}


@confining
@in_loop
async def test_a_link_left_by_one_command_opens_nothing_to_the_next(tmp_path, sandbox):
    outside = write(tmp_path / "outside", {"a": "hush"})
    copy = await opened(write(tmp_path / "p", {"web/node_modules/m": "x"}), sandbox=sandbox).fork("a")
    assert (await copy.run(f"mv web was && ln -s {outside} web")).exit_code == 0
    assert (await copy.run("cat web/a 2>/dev/null; echo ran")).output == "ran\n"
    assert list(contents(outside)) == ["a"]


@confining
@in_loop
async def test_the_network_needs_a_grant(tmp_path, sandbox):
    copy = await opened(tmp_path / "p", sandbox=sandbox).fork("a")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.settimeout(10)
        script = f"echo $WORD > /dev/udp/127.0.0.1/{udp.getsockname()[1]}"
        script += f"; : > /dev/tcp/127.0.0.1/{tcp.getsockname()[1]}"
        assert (await copy.run(script, env={"WORD": "denied"})).exit_code != 0
        assert (await copy.run(script, env={"WORD": "granted"}, network=True)).exit_code == 0
        assert udp.recv(100) == b"granted\n"


@every
@in_loop
async def test_an_editable_install_and_a_submodule_test_the_copy(tmp_path, sandbox):
    library = committed(write(tmp_path / "library", {"one.py": "ONE = 1"}))
    root = committed(
        write(tmp_path / "p", {".gitignore": ".venv", "src/app.py": "from one import *\nN = ONE"})
    )
    git(root, "submodule", "add", library, "lib")
    venv.create(root / ".venv", symlinks=True)
    write(next(root.glob(".venv/lib/*/site-packages")), {"app.pth": f"{root}/src\n{root}/lib\n"})
    copy = await opened(root, sandbox=sandbox).fork("a")
    assert copy.files() == [".gitignore", ".gitmodules", "src/app.py"]
    copy.resolve("src/app.py", write=True).write_text("from one import *\nN = ONE + 1")
    ran = await copy.run(
        "python -c 'import app; print(app.N)'; git status --short; git diff | tail -2 | head -1"
    )
    assert ran.output == "2\n M src/app.py\n+N = ONE + 1\n"
    assert [change.path for change in await copy.changes()] == ["src/app.py"]
    assert copy.resolve("lib/one.py").read_text() == "ONE = 1"
    with pytest.raises(ToolError, match="read-only"):
        copy.resolve("lib/one.py", write=True)


@every
@in_loop
async def test_fleets_own_pytest_runs_and_ignores_the_homes_settings(tmp_path, sandbox):
    write(tmp_path, {"pytest.ini": "[pytest]\naddopts = --no-such-flag", "p/test_a.py": "def test_a(): pass"})
    copy = await opened(tmp_path / "p", tmp_path, sandbox).fork("a")
    assert "1 passed" in (await copy.run("pytest -q", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})).output
    assert await copy.changes() == ()


# The child leaves the command's session, and holds a lock for as long as it lives.
DAEMON = "exec 9> lock; flock 9; setsid sleep 600 & touch started; "


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def all_ended(copy):
    with (copy.root / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@every
@pytest.mark.skipif(sys.platform != "linux", reason="needs setsid and flock")
@in_loop
async def test_children_end_with_the_command_and_on_cancellation(tmp_path, sandbox):
    copy = await opened(tmp_path / "p", sandbox=sandbox).fork("a")
    assert (await copy.run(DAEMON + "rm started; exit 3")).exit_code == 3
    assert all_ended(copy)
    running = asyncio.create_task(copy.run(DAEMON + "sleep 600"))
    await asyncio.to_thread(wait_until, (copy.root / "started").exists)
    assert not all_ended(copy)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    wait_until(lambda: all_ended(copy))
    late = await copy.run(DAEMON + "sleep 600", timeout=0.2)
    assert (late.timed_out, late.exit_code) == (True, 124)
    wait_until(lambda: all_ended(copy))


@every
@pytest.mark.skipif(sys.platform != "linux", reason="needs setsid and flock")
def test_children_end_when_fleet_is_killed(tmp_path, sandbox):
    copy = asyncio.run(opened(tmp_path / "p", sandbox=sandbox).fork("a"))
    program = f"""if True:
        import asyncio, pathlib, tests.workspace.places as places
        workspace = places.opened(pathlib.Path({str(copy.origin)!r}), sandbox={sandbox!r})
        asyncio.run(asyncio.run(workspace.fork("a")).run({DAEMON + "sleep 600"!r}))"""
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", program], cwd=Path(__file__).parents[2], env=env) as fleet:
        wait_until((copy.root / "started").exists)
        assert not all_ended(copy)
        fleet.kill()
    wait_until(lambda: all_ended(copy))


@in_loop
async def test_output_is_bounded_and_bad_commands_fail_plainly(tmp_path):
    copy = await opened(tmp_path / "p", sandbox="none").fork("a")
    output = (await copy.run(r"cat; echo first; yes | head -c 12000000; printf '\377last' >&2")).output
    assert output.startswith("first\n") and output.endswith("\ufffdlast")
    assert "bytes of output left out" in output and len(output) < 10 * 2**20 + 100
    for command in ("echo \0", "#" * 3_000_000):
        assert "could not be started" in (await copy.run(command)).output


@in_loop
async def test_with_no_sandbox_nothing_runs(tmp_path, monkeypatch):
    copy = await opened(tmp_path / "p", sandbox="bubblewrap").fork("a")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NoSandbox, match=r"install bubblewrap.*sandbox: none"):
        await copy.run("echo > ran")
    assert copy.files() == []


@pytest.mark.parametrize("sandbox", ["landlock"], indirect=True)
def test_the_fallback_is_automatic_and_labelled(tmp_path, monkeypatch, sandbox):
    (write(tmp_path, {"bwrap": "#!/bin/sh\nexit 1"}) / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert sandbox_name("auto") == "landlock (weaker than bubblewrap)"


def test_a_seatbelt_profile_denies_by_default_and_holds_no_path():
    cell = SandboxPolicy((PathRule("write", Path('/a") (allow default')),), Path("/"), {})
    *_, parameter, _, profile = seatbelt.wrap(cell, network=False)
    assert parameter == 'P0=/a") (allow default'
    assert "(deny default)" in profile and "allow default" not in profile and "network" not in profile
    assert "network-outbound" in seatbelt.wrap(cell, network=True)[-1]


@confining
@in_loop
async def test_toolchains_under_the_users_home_run_without_their_credentials(tmp_path, monkeypatch, sandbox):
    keys = [".cargo/credentials.toml", ".cargo/config.toml", ".npmrc", ".nvm/versions/node/v22/etc/npmrc"]
    keys += ["go/src/other/main.go", "bin/deploy"]
    programs = {
        ".cargo/bin/cargo": "cat ~/.rustup/toolchains/stable",
        ".nvm/versions/node/v22/bin/npm": "cat ${0%/*}/../lib/npm",
        "go/bin/lint": "cat ~/go/pkg/mod/module",
    }
    stores = {
        ".rustup/toolchains/stable": "1",
        ".nvm/versions/node/v22/lib/npm": "2",
        "go/pkg/mod/module": "3",
    }
    user = write(tmp_path / "user", dict.fromkeys(keys, "hush") | stores)
    for name, script in programs.items():
        (write(user, {name: f"#!/bin/sh\n{script}\n"}) / name).chmod(0o755)
    folders = [str((user / name).parent) for name in (*programs, "bin/deploy")]
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("PATH", os.pathsep.join([*folders, os.environ["PATH"]]))
    copy = await opened(user / "p", sandbox=sandbox).fork("a")
    script = f"cargo; npm; lint; echo x > ~/go/pkg/mod/module; cd {user}; cat {' '.join(keys)}"
    output = (await copy.run(script)).output
    assert output.startswith("123") and "hush" not in output
    assert (user / "go/pkg/mod/module").read_text() == "3"
