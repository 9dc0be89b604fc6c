"""The kubetide command."""
