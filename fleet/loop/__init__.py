"""One agent's conversation with its model and tools."""
