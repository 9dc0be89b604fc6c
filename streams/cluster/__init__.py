"""Kubernetes objects, and what is known of one cluster from them."""
