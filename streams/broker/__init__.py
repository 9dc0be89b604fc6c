"""Kafka as every command meets it: connections, topics, and reading and writing them."""
