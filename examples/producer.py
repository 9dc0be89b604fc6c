"""Sends one container's usage over the last two days: python producer.py BROKER [PREFIX]"""

import json
import sys
import time

from confluent_kafka import Producer

if len(sys.argv) < 2:
    sys.exit(__doc__)
broker, prefix = sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "kubetide"
now = int(time.time())
times = list(range(now - 2 * 86_400, now + 1, 60))
container = {"name": "app", "resources": {"requests": {"cpu": "2", "memory": "2Gi"}}}
spec = {"replicas": 1, "template": {"spec": {"containers": [container]}}}
owner = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "shop", "name": "cart"}, "spec": spec}
# Any field may be a column; the others apply to every row.
usage = {"namespace": "shop", "pod": "cart-0", "container": "app", "workload": "Deployment/cart", "time": times}


def check(error, record):
    if error:
        sys.exit(f"{record.topic()} did not take the message: {error.str()}")


producer = Producer({"bootstrap.servers": broker, "message.timeout.ms": 30_000, "on_delivery": check})
producer.produce(f"{prefix}.objects", json.dumps(owner))
producer.produce(f"{prefix}.metrics", json.dumps(usage | {"cpu": "250m", "memory": "300Mi"}))
producer.flush()
print(f"Sent. With a worker running, see: kubetide tail --once --broker {broker} --prefix {prefix}")
