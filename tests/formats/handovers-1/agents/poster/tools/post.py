import time

from fleet import ToolContext, tool


@tool(effect="external")
def post(ctx: ToolContext, text: str) -> str:
    """Post a text."""
    with open(ctx.key("FLEET_HOME") + "/posts.txt", "a") as file:
        file.write(text + "\n")
    time.sleep(0.03)
    return "posted"
