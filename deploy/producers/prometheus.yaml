# Add to the configuration of a Prometheus that scrapes the kubelets' cAdvisor. Run prometheus-kafka-adapter with
# KAFKA_BROKER_LIST set to your broker and KAFKA_TOPIC=kubetide.metrics. It sends no objects: run `kubetide collect` too.
global:
  external_labels: {cluster: eu1}

remote_write:
  - url: http://prometheus-kafka-adapter:8080/receive
    # kubetide would skip the other series, but Kafka would have to carry them.
    write_relabel_configs:
      - source_labels: [__name__, container]
        regex: (container_cpu_usage_seconds_total|container_memory_working_set_bytes);.+
        action: keep
