"""Prints each container's requests as they are advised: python consumer.py BROKER [PREFIX]"""

import json
import sys
import uuid
from contextlib import closing, suppress

from confluent_kafka import Consumer

if len(sys.argv) < 2:
    sys.exit(__doc__)
broker, prefix = sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "kubetide"
# A new group reads from the start, and so learns the standing advice for every workload.
consumer = Consumer({"bootstrap.servers": broker, "group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest"})
consumer.subscribe([f"{prefix}.resources"])
with closing(consumer), suppress(KeyboardInterrupt):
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
            # A null target is no advice. To act on a target, apply the message's `patch`.
            target = json.dumps(container["target"]) if container["target"] else advice["reason"]
            print(advice["id"], container["name"], target, flush=True)
