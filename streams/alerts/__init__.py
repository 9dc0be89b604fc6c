"""Conditions that somebody should act on."""
