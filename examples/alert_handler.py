"""Acts once when an alert fires and once when it resolves: python alert_handler.py BROKER [PREFIX]"""

import json
import sys
from contextlib import closing, suppress

from confluent_kafka import Consumer

if len(sys.argv) < 2:
    sys.exit(__doc__)
broker, prefix = sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "kubetide"
# A lasting group goes on where it stopped.
consumer = Consumer({"bootstrap.servers": broker, "group.id": f"{prefix}-handler", "auto.offset.reset": "earliest"})
consumer.subscribe([f"{prefix}.alerts"])
statuses = {}
with closing(consumer), suppress(KeyboardInterrupt):
    while True:
        if (record := consumer.poll(1)) is None:
            continue
        if record.error():
            sys.exit(record.error().str())
        # A firing alert can be published again, so only a change of status is news.
        if record.value() and statuses.get((alert := json.loads(record.value()))["id"]) != alert["status"]:
            statuses[alert["id"]] = alert["status"]
            print(alert["status"], alert["severity"], alert["name"], alert["reason"], flush=True)
