import asyncio
import re
from pathlib import Path

from fleet.config import read_home
from fleet.tools.toolbox import Toolbox
from fleet.types.messages import ToolCall
from fleet.workspace import open_workspace
from tests.support.files import write


def test_the_own_tool_in_the_manual_loads_from_a_folder_and_runs(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/tools.md").read_text(encoding="utf-8")
    files = {
        "agents/scout/instructions.md": "Count.",
        "agents/scout/agent.yaml": "description: Counts words.",
        "agents/scout/policy.yaml": "tools: [count_words]",
        "agents/scout/tools/words.py": re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1],
        "a.txt": "one two three",
    }
    home = read_home(write(tmp_path, files), {}).home
    workspace = open_workspace(tmp_path, store=home.state / "run", protected=home.protected, sandbox="auto")
    toolbox = Toolbox(home.agents["scout"], home, workspace)
    invocation = toolbox.vet(ToolCall("id", "count_words", {"path": "a.txt"}))
    assert not invocation.needs_approval
    assert asyncio.run(toolbox.run(invocation)).content == '{"words":3}'
