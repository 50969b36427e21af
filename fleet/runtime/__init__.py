"""A run as a whole: starting and resuming it, its report, and what is checked before it spends."""
