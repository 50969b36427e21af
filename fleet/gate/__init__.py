"""The gate that every result must pass: first the checks, then the grader, within a number of attempts."""
