"""A node with round prices, and what was billed for it."""

from tests.builders import HOUR, START, at, manifest, node, stamp
from tests.harness import advise

# A default node has 4 cores and 16 GiB, so it costs 5.6 an hour. A default pod costs 1.1.
PRICES = {"hardware": [{"core_per_hour": 1, "gib_per_hour": 0.1, "gpu_per_hour": 10}], "storage_classes": {"*": 7.3}}
NODE = node("n1")


def clock(hours):
    """An event that only moves time on."""
    return at(START + hours * HOUR, manifest("Namespace", "clock", None))


def bills(events, hour=0, **settings):
    """One hour's messages by `scope name`, or by scope alone for the cluster and idle."""
    found = advise(events, "cost", **{"prices": PRICES} | settings)
    return {
        each["scope"] if each["scope"] in ("cluster", "idle") else f"{each['scope']} {each['name']}": each
        for each in found
        if each["start"] == stamp(START + hour * HOUR)
    }


def amounts(events, hour=0, field="amount", **settings):
    return {name: each[field] for name, each in bills(events, hour, **settings).items()}


def claim(name, size="100Gi", volume="pv-1", **rest):
    spec = {"volumeName": volume, "resources": {"requests": {"storage": size}}}
    return manifest("PersistentVolumeClaim", name, spec=spec, **rest)


def volume(name="pv-1", size="100Gi"):
    return manifest("PersistentVolume", name, None, spec={"capacity": {"storage": size}})


def mounting(name):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}
