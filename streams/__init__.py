"""kubetide: sizing, placement and cost advice for Kubernetes, streamed on Kafka."""
