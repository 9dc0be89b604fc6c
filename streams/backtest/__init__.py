"""Scores sizing advice against the usage that followed it."""
