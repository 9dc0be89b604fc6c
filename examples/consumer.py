"""Prints each container's requests as they are advised: python consumer.py BROKER [PREFIX]"""

import json
import sys
import uuid

from confluent_kafka import Consumer

broker, prefix = sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "kubetide"
# A new group reads from the start, and so learns the standing advice for every workload.
consumer = Consumer({"bootstrap.servers": broker, "group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest"})
consumer.subscribe([f"{prefix}.resources"])
while True:
    if (record := consumer.poll(1)) is None:
        continue
    if record.error():
        sys.exit(record.error().str())
    if record.value() is None:
        print(record.key().decode(), "withdrawn", flush=True)
        continue
    advice = json.loads(record.value())
    for container in advice["containers"]:
        print(advice["id"], container["name"], json.dumps(container["target"]), flush=True)
