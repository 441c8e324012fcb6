"""Comparing runs, and writing them out for people and for other tools."""
