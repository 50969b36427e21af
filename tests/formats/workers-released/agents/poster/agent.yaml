description: Does the work of a poster.
