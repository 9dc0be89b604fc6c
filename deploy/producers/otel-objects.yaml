# One OpenTelemetry Collector for the cluster (a Deployment), which sends its objects.
# Set KAFKA_BROKER and CLUSTER_NAME, and run it under the account of ../rbac.yaml.
# It sends whole objects, environment values included, so limit who may read the topic.
# If the cluster has verticalpodautoscalers or rollouts, add them to both lists.
receivers:
  # Changes as they happen.
  k8sobjects/watch:
    auth_type: serviceAccount
    objects:
      - {name: namespaces, mode: watch}
      - {name: limitranges, mode: watch}
      - {name: persistentvolumeclaims, mode: watch}
      - {name: persistentvolumes, mode: watch}
      - {name: poddisruptionbudgets, group: policy, mode: watch}
      - {name: horizontalpodautoscalers, group: autoscaling, mode: watch}
      - {name: replicationcontrollers, mode: watch}
      - {name: daemonsets, group: apps, mode: watch}
      - {name: deployments, group: apps, mode: watch}
      - {name: replicasets, group: apps, mode: watch}
      - {name: statefulsets, group: apps, mode: watch}
      - {name: cronjobs, group: batch, mode: watch}
      - {name: jobs, group: batch, mode: watch}
      - {name: pods, mode: watch}
      - {name: nodes, mode: watch}
  # Everything at the start and every hour, by which objects whose deletion the watch missed expire.
  k8sobjects/pull:
    auth_type: serviceAccount
    objects:
      - {name: namespaces, mode: pull}
      - {name: limitranges, mode: pull}
      - {name: persistentvolumeclaims, mode: pull}
      - {name: persistentvolumes, mode: pull}
      - {name: poddisruptionbudgets, group: policy, mode: pull}
      - {name: horizontalpodautoscalers, group: autoscaling, mode: pull}
      - {name: replicationcontrollers, mode: pull}
      - {name: daemonsets, group: apps, mode: pull}
      - {name: deployments, group: apps, mode: pull}
      - {name: replicasets, group: apps, mode: pull}
      - {name: statefulsets, group: apps, mode: pull}
      - {name: cronjobs, group: batch, mode: pull}
      - {name: jobs, group: batch, mode: pull}
      - {name: pods, mode: pull}
      - {name: nodes, mode: pull}

processors:
  resource:
    attributes:
      - {key: k8s.cluster.name, value: "${env:CLUSTER_NAME}", action: upsert}
  # A whole list of pods would exceed the broker's limit on one record.
  batch: {send_batch_size: 20, send_batch_max_size: 20}

exporters:
  kafka:
    brokers: ["${env:KAFKA_BROKER}"]
    logs: {topic: kubetide.objects, encoding: otlp_proto}
    producer: {compression: zstd, required_acks: -1}
    sending_queue: {queue_size: 20000}

service:
  pipelines:
    logs: {receivers: [k8sobjects/watch, k8sobjects/pull], processors: [resource, batch], exporters: [kafka]}
