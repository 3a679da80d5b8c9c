"""Occurrence files as one table, in which every row has a fate."""
