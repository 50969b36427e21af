"""Asking pip and npm for a package's releases, out of reach of the workspace's code and settings."""

import asyncio
import importlib.util
import json
import os
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

SECONDS = 45


class Unknown(Exception):
    """A dependency could not be judged. The message says why."""


@dataclass(frozen=True)
class Releases:
    """`latest` is the registry's own choice, where it makes one."""

    versions: list[str]
    latest: str | None = None


async def releases(client: str, name: str, workspace: Path) -> Releases:
    # A project's node_modules/.bin or .venv may be on the PATH, with programs of its own.
    folders = [each for each in os.get_exec_path() if os.path.isabs(each)]
    if workspace not in (Path.home(), *Path.home().parents):
        folders = [each for each in folders if not Path(each).resolve().is_relative_to(workspace)]
    return await (_pip if client == "pip" else _npm)(name, os.pathsep.join(folders))


async def _pip(name: str, path: str) -> Releases:
    if importlib.util.find_spec("pip"):
        pip = [sys.executable, "-P", "-m", "pip"]
    elif program := shutil.which("pip3", path=path) or shutil.which("pip", path=path):
        pip = [program]
    else:
        raise Unknown("pip is not installed; install it with `python -m ensurepip`")
    options = [
        "--pre",
        "--ignore-requires-python",
        "--no-input",
        "--disable-pip-version-check",
        "--retries=1",
    ]
    output = await _run([*pip, "index", "versions", *options, "--", name], path)
    if not (found := re.search(r"^Available versions: (.+)", output, re.MULTILINE)):
        raise Unknown("pip found no release: the name is unknown, or the index is out of reach")
    return Releases(found[1].strip().split(", "))


async def _npm(name: str, path: str) -> Releases:
    if not (npm := shutil.which("npm", path=path)):
        raise Unknown("npm is not installed; install Node.js, which includes it")
    options = ["--json", "--workspaces=false", "--no-update-notifier", "--fetch-retries=0"]
    output = await _run([npm, "view", *options, "--", f"{name}@latest", "version", "versions"], path)
    try:
        answer = json.loads(output)
    except ValueError:
        answer = None
    match answer[0] if isinstance(answer, list) and answer else answer:
        case {"version": str(latest), "versions": versions}:
            return Releases(versions if isinstance(versions, list) else [versions], latest)
        case {"error": {"code": code}}:
            raise Unknown(f"npm answered {code}")
    raise Unknown("npm found no release")


async def _run(command: list[str], path: str) -> str:
    """A client's output. Its errors are dropped, since they can hold a registry's password."""
    with tempfile.TemporaryDirectory() as empty:
        # This ends npm's search upward for a project and its .npmrc.
        Path(empty, "package.json").write_text("{}")
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=empty,
            env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"PATH": path},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
        )
        try:
            output, _ = await asyncio.wait_for(process.communicate(), SECONDS)
        except TimeoutError:
            raise Unknown(f"the lookup took over {SECONDS} s") from None
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
    return output.decode(errors="replace")
