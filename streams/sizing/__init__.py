"""Replica counts and container requests."""
