"""`improve-1/` is a home as `fleet improve` left it, on a scripted model. Never write it again."""

import json
import shutil
from pathlib import Path

from tests.support.server import Http


def test_a_stored_improvement_is_applied_with_no_model_call(tmp_path, serve, fleet):
    home, server = (
        shutil.copytree(Path(__file__).with_name("improve-1"), tmp_path / "home"),
        serve(lambda _: Http(401)),
    )
    model = {"name": "scripted", "base_url": server.url}
    (home / "agents/fleet.yaml").write_text(json.dumps({"models": {"default": model}}))

    report = fleet("improve", "labeller", "--apply", "--json", cwd=home).json

    assert (report["kept"], report["before"]["passed"], server.seen) == (True, 0, [])
    assert (home / "agents/labeller/instructions.md").read_text() == "Label the number as odd or even.\n"
