description: Does the work of a poster.
limits:
  attempts: 1
