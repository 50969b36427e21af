description: Does the work of a coder.
