"""The outputs over HTTP: a page, a JSON API, Prometheus metrics, KEDA and Alertmanager."""
