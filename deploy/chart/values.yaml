# Kafka, as host:port; several with commas. Required.
broker: ""
# Starts every topic's name.
prefix: kubetide
# The settings file, for every part.
settings: {}

kafka:
  # A Secret whose key `password` is the SASL password.
  passwordSecret: ""
  # A Secret mounted at /etc/kubetide/tls, for settings.kafka.ca_file, cert_file and key_file.
  tlsSecret: ""

image:
  # Where you pushed the image built from the Dockerfile. Required.
  repository: ""
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# For every pod.
podAnnotations: {}
nodeSelector: {}
tolerations: []

worker:
  enabled: true
  # A cluster lives on one worker, so more than one helps only a fleet.
  replicas: 1
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 4Gi}

collector:
  enabled: true
  # This cluster's name in the advice. Without a worker in this release, it must be changed.
  cluster: default
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}

page:
  enabled: true
  replicas: 2
  # A Secret whose key `token` is the bearer token. If empty, the chart makes one and keeps it across upgrades.
  tokenSecret: ""
  # The address of every Alertmanager member, such as http://alertmanager-0.alertmanager.monitoring:9093.
  alertmanagers: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
