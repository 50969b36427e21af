"""Comparing models: the same cases with each as the default model, judged by one grader."""
