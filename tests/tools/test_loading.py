import sys

import pytest

from fleet.tools.loading import load_function
from fleet.types.errors import Reason, Stop
from tests.support.command import run_command
from tests.support.files import write


@pytest.mark.parametrize(
    "statement",
    [
        "import common",
        "from . import common",
        "import lib.deep; common = lib.deep",
        "from lib import deep as common",
    ],
)
def test_two_agents_each_get_their_own_siblings_and_no_bytecode(tmp_path, monkeypatch, statement):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    for agent in "ab":
        source = f"def who():\n    {statement}\n    return common.NAME\n"
        files = {
            "my-tool.v2.py": source,
            "common.py": f"NAME = {agent!r}",
            "lib/deep.py": "from common import *",
        }
        write(tmp_path / agent, files)
    functions = [load_function(tmp_path / agent / "my-tool.v2.py", "who") for agent in "ab"]
    assert [who() for who in functions] == ["a", "b"]
    assert not list(tmp_path.rglob("__pycache__"))
    assert "common" not in sys.modules


def test_a_file_runs_once_however_it_is_reached(tmp_path):
    files = {
        "checks.py": "from tools.facts import count",
        "tools/facts.py": "import seen\nseen.RUNS.append(1)\ndef count(): return len(seen.RUNS)",
        "tools/seen.py": "RUNS = []",
    }
    write(tmp_path, files)
    first = load_function(tmp_path / "tools/facts.py", "count")
    assert load_function(tmp_path / "tools/../tools/facts.py", "count") is first
    assert load_function(tmp_path / "checks.py", "count") is first
    assert first() == 1


def test_a_file_named_after_a_library_can_import_that_library(tmp_path):
    write(
        tmp_path,
        {"yaml.py": "import yaml, json\ndef f(): return json.dumps(yaml.safe_load('[1]'))", "json.py": ""},
    )
    assert load_function(tmp_path / "yaml.py", "f")() == "[1]"


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("\nimport not_installed", "No module named 'not_installed' (t.py:2)"),
        ("def f(:", "t.py, line 1"),
        ("raise SystemExit(3)", "SystemExit: 3 (t.py:1)"),
        ("f = 1", 'has no function "f"'),
    ],
)
def test_a_file_that_will_not_load_is_an_agent_error_that_says_where(tmp_path, source, said):
    write(tmp_path, {"t.py": source})
    with pytest.raises(Stop) as raised:
        load_function(tmp_path / "t.py", "f")
    assert raised.value.reason is Reason.AGENT_ERROR
    assert said in raised.value.detail


def test_nothing_that_user_code_prints_reaches_stdout_and_a_stuck_call_delays_no_exit(tmp_path):
    noisy = """
        import os, subprocess, sys, threading
        print("import")
        def sync():
            print("sync")
            os.write(1, b"raw\\n")
            subprocess.run(["echo", "child"])
            thread = threading.Thread(target=print, args=["thread"])
            thread.start()
            thread.join()
        async def coroutine():
            print("async")
        def stuck(started):
            started.set()
            threading.Event().wait()
    """
    main = """
        import asyncio, click, pathlib, threading
        from fleet.tools.calling import call_function
        from fleet.tools.loading import load_function
        def load(name):
            return load_function(pathlib.Path("noisy.py"), name)
        async def main():
            print("before")
            await call_function(load("sync"))
            await call_function(load("coroutine"))
            print("between")
            started = threading.Event()
            task = asyncio.create_task(call_function(load("stuck"), started))
            await asyncio.to_thread(started.wait)
            task.cancel()
        asyncio.run(main())
        click.echo("after")
    """
    write(tmp_path, {"noisy.py": noisy, "main.py": main})
    ran = run_command([sys.executable, "main.py"], tmp_path)
    assert ran.out.split() == ["before", "between", "after"]
    assert ran.err.split() == ["import", "sync", "raw", "child", "thread", "async"]


def test_importing_fleet_loads_nothing_and_its_public_names_load_nothing_heavy(tmp_path):
    program = (
        "import sys, fleet; print([m for m in sys.modules if m.startswith('fleet.')]);"
        "from fleet import *; tool, ToolContext, ToolError;"
        "print([m for m in ('aiohttp', 'yarl', 'regex') if m in sys.modules])"
    )
    assert run_command([sys.executable, "-c", program], tmp_path).out.split() == ["[]", "[]"]
