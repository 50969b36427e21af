"""Many machines: Temporal finds a worker for each job, and the job itself travels on a direct line."""
