"""Rendering runs and scorecards as self-contained HTML pages."""
