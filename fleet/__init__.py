"""Fleet: a runtime for a team of AI agents that live in folders."""
