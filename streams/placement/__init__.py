"""Drains and scale-ups, on one model of the scheduler."""
