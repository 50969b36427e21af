"""Running attempts and eval cases on other machines, as Temporal workflows.

The starting command is the process that runs the goal or the scorecard. It and the workers connect only to
Temporal and to storage. A job's history holds its request, each finished step and its result, in that order.
"""
