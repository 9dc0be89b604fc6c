"""Where input comes from, other than Kafka."""
