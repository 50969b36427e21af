"""What Fleet stores about runs: the journal and its steps, budgets, approvals and the parked list."""
