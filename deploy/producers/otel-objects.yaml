# One OpenTelemetry Collector for the cluster (a Deployment), which sends its objects.
# Set KAFKA_BROKER and CLUSTER_NAME, and run it under the account of ../rbac.yaml.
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
  # Cuts the fields that tend to hold secrets.
  transform/secrets:
    error_mode: propagate  # what cannot be cut is not sent
    log_statements:
      # A watch wraps the object in an event, and a pull does not.
      - set(log.cache["object"], log.body) where log.body["object"] == nil
      - set(log.cache["object"], log.body["object"]) where log.body["object"] != nil
      # Only the annotations that advice reads. Others, such as last-applied-configuration, copy the whole manifest.
      - >-
        keep_matching_keys(log.cache["object"]["metadata"]["annotations"],
        "^(kubetide.io/|autoscaling.alpha.kubernetes.io/metrics|cluster-autoscaler.kubernetes.io/|cluster-autoscaler/gce/|controller.kubernetes.io/pod-deletion-cost|descheduler.alpha.kubernetes.io/|karpenter.sh/do-not-|kubernetes.io/config.mirror|kubernetes.io/config.source)")
        where log.cache["object"]["metadata"]["annotations"] != nil
      - >-
        keep_matching_keys(log.cache["object"]["spec"]["template"]["metadata"]["annotations"], "^kubetide.io/")
        where log.cache["object"]["spec"]["template"]["metadata"]["annotations"] != nil
      - >-
        keep_matching_keys(log.cache["object"]["spec"]["jobTemplate"]["spec"]["template"]["metadata"]["annotations"], "^kubetide.io/")
        where log.cache["object"]["spec"]["jobTemplate"]["spec"]["template"]["metadata"]["annotations"] != nil
      # Statements cannot loop over containers, so these arrays are emptied in the JSON text, at any depth.
      # An array runs to the first ] outside a string.
      - set(log.cache["text"], String(log.cache["object"]))
      - >-
        replace_pattern(log.cache["text"],
        "(\"(?:env|command|args|httpHeaders)\":)\\[(?:\"(?:[^\"\\\\]|\\\\.)*\"|[^\"\\]])*\\]", "$$1[]")
      - set(log.body, ParseJSON(log.cache["text"])) where log.body["object"] == nil
      - set(log.body["object"], ParseJSON(log.cache["text"])) where log.body["object"] != nil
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
    logs:
      receivers: [k8sobjects/watch, k8sobjects/pull]
      processors: [transform/secrets, resource, batch]
      exporters: [kafka]
