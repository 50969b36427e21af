"""Running a graph agent: its schedule, its state, and what each kind of node does."""
