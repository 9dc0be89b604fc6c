apiVersion: v2
name: kubetide
description: Replica counts, requests, drains, scale-ups and costs for Kubernetes, streamed on Kafka
type: application
version: 0.1.0
appVersion: 0.1.0
