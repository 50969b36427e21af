"""Evals: running agents' test cases, and comparing the resulting scorecards.

A `Suite` chooses the cases, a `CaseRunner` scores each from one or more `trials`, and the results make up a
`scorecard`. `adapters` read the results of other eval tools, and `calibration` measures the grader.
"""
