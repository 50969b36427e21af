"""What a result must pass: checks, then the grader, within a number of attempts."""
