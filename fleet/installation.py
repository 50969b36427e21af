"""How this Fleet was installed, for messages that say how to add an extra.

Fleet is on no package index, so `pip install` with its bare name would find nothing.
"""

import json
import shlex
import sys
from pathlib import Path

NAME = "fleet-agents"


def install_command(extra: str) -> str:
    """Return the shell command that adds an extra to the running environment."""
    source, editable, installer = _origin()
    pip = [sys.executable, "-m", "pip", "install"]
    if installer == "uv":
        pip = ["uv", "pip", "install", "--python", sys.executable]
    wanted = ["--editable", f"{editable}[{extra}]"] if editable else [f"{NAME}[{extra}]{source}"]
    return shlex.join([*pip, *wanted])


def requirement() -> str:
    """Return a line for a requirements file that installs this same Fleet."""
    return NAME + _origin()[0]


def _origin() -> tuple[str, Path | None, str]:
    """Return what follows the name in a requirement, the folder of an editable install, and the installer."""
    from importlib import metadata
    from urllib.parse import unquote, urlsplit

    try:
        installed = metadata.distribution(NAME)
    except metadata.PackageNotFoundError:
        checkout = Path(__file__).parent.parent
        return f" @ {checkout.as_uri()}", checkout, "pip"
    installer = (installed.read_text("INSTALLER") or "").strip()
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    url = origin.get("url", "")
    path = Path(unquote(urlsplit(url).path))
    if not url or (url.startswith("file:") and not path.exists()):
        # With its source gone, the installed copy satisfies this, and only the extra is fetched.
        return f"=={installed.version}", None, installer
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return f" @ {url}", path if origin.get("dir_info", {}).get("editable") else None, installer
