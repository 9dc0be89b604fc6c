"""Bytes from files and topics into validated, columnar batches."""
