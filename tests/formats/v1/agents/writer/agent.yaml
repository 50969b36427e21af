description: Does the work of a writer.
limits:
  attempts: 1
