"""Comparison of runs: statistics, plots, and HTML and CSV reports."""
