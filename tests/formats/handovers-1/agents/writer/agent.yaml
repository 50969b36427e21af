description: Does the work of a writer.
