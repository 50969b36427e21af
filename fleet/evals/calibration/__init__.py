"""Measuring the grader against labelled examples."""
