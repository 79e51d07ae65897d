"""Scores results against what was really spoken."""
