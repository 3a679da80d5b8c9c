"""Findings in words, for the terminal and the pages."""
