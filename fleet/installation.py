"""Where this Fleet was installed from. It is on no package index, so its bare name installs nothing."""

import json
import shlex
import sys
from pathlib import Path

NAME = "fleet-agents"


def install_command(extra: str) -> str:
    """The shell command that adds an extra to the environment that is running."""
    source, editable, installer = _origin()
    pip = [sys.executable, "-m", "pip", "install"]
    if installer == "uv":
        pip = ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*pip, *["--editable"] * editable, f"{NAME}[{extra}]{source}"])


def requirement() -> str:
    """This very Fleet, as a line of a requirements file."""
    return NAME + _origin()[0]


def _origin() -> tuple[str, bool, str]:
    """What follows the name in a requirement, whether the install is editable, and what made it."""
    from importlib import metadata
    from urllib.parse import unquote, urlsplit

    try:
        installed = metadata.distribution(NAME)
    except metadata.PackageNotFoundError:
        return f" @ {Path(__file__).parent.parent.as_uri()}", True, "pip"
    installer = (installed.read_text("INSTALLER") or "").strip()
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    url = origin.get("url", "")
    if not url or (url.startswith("file:") and not Path(unquote(urlsplit(url).path)).exists()):
        # With its source gone, the installed copy satisfies this, and only the extra is fetched.
        return f"=={installed.version}", False, installer
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return f" @ {url}", origin.get("dir_info", {}).get("editable", False), installer
