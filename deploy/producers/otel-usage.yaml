# An OpenTelemetry Collector on every node (a DaemonSet), which sends its containers' usage.
# Set KAFKA_BROKER and CLUSTER_NAME, and NODE_IP from `status.hostIP`. Its account needs `get` on `nodes/stats`.
receivers:
  kubeletstats:
    auth_type: serviceAccount
    endpoint: https://${env:NODE_IP}:10250
    collection_interval: 15s
    metric_groups: [container]

processors:
  resource:
    attributes:
      - {key: k8s.cluster.name, value: "${env:CLUSTER_NAME}", action: upsert}

exporters:
  kafka:
    brokers: ["${env:KAFKA_BROKER}"]
    metrics: {topic: kubetide.metrics, encoding: otlp_proto}
    producer: {compression: zstd, required_acks: -1}

service:
  pipelines:
    metrics: {receivers: [kubeletstats], processors: [resource], exporters: [kafka]}
