"""Joins the advisors for one cluster: batches in, messages out, with no I/O and no clock."""
