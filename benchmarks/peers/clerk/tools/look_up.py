"""The clerk's one tool. It does next to nothing, so that what is measured is the runtime around it."""

from fleet import tool


@tool(effect="read")
def look_up(entry: str) -> str:
    """Return one entry of the ledger."""
    return f"Entry {entry}: " + "paid in full, " * 35
