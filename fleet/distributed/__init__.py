"""Running attempts and eval cases on other machines.

Temporal only finds a worker for each job. The job's data travels on a direct connection between that worker
and the starting command, which is the process that runs the goal or the scorecard.
"""
