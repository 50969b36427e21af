"""What a run keeps on disk: steps and their journal, budgets, approvals and the parked list."""
