description: Does the work of a eval-grader.
