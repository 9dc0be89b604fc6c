"""The demo's advice as of now, and variations on it, for the tests of what reads the outputs."""

import functools
import time

import orjson

from streams.demo.simulation import Simulation
from streams.events.base import message_id
from streams.report.board import Board
from tests.builders import DAY, HOUR, START, stamp
from tests.harness import advise

DEMO = Simulation(START + 9 * DAY + 18 * HOUR + 1800)
HOSTILE = "</script><img/src=x/onerror=window.hit=1>[bold]$(id)\"'&amp;\x1b[2J\u202e"
SPELLED = "</script><img/src=x/onerror=window.hit=1>[bold]$(id)\"'&amp;"
"""How it starts wherever it is shown as text."""


@functools.cache
def advice():
    """Always the same, but for being fresh. Shared between tests, so never changed."""
    fresh = {"time": hours_ago(0), "valid_until": hours_ago(-2)}
    return [it | {field: fresh[field] for field in fresh if field in it} for it in advise(DEMO.history())]


def one(kind, name=None, /, **changes):
    """The demo's first message of a type, or that for a workload, with some fields replaced."""
    found = (m for m in advice() if m["type"] == kind and name in (None, m.get("workload", {}).get("name")))
    return next(found) | changes


def renamed(name, cluster="demo", namespace="shop", **changes):
    """The storefront's two messages, for another workload."""
    workload = {"namespace": namespace, "kind": "Deployment", "name": name}
    return [
        one(kind, "storefront", id=message_id(kind, cluster, *workload.values()), cluster=cluster, workload=workload)
        | changes
        for kind in ("replicas", "resources")
    ]


def hours_ago(hours):
    return stamp(time.time() - hours * HOUR)


def hostile():
    """A cluster in which every name and reason is `HOSTILE`."""

    def spoiled(value, key=None):
        if isinstance(value, dict):
            return {inner: spoiled(item, inner) for inner, item in value.items()}
        if isinstance(value, list):
            return [spoiled(item, key) for item in value]
        texts = "cluster reason name namespace node group zone destination remove price_source topic workload rule"
        return HOSTILE if isinstance(value, str) and key in texts.split() else value

    kept = [m for m in advice() if m["type"] not in ("replicas", "resources", "cost") or m.get("final") is False]
    kept += [one("replicas", "storefront"), one("resources", "storefront")]
    spoilt = [spoiled(m) | {"id": f"{m['id']}/hostile"} for m in kept]
    return [
        m | {"workload": m["workload"] | {"namespace": "a", "name": "<img src=x onerror=hit=1>"}}
        if "workload" in m
        else m
        for m in spoilt
    ]


def board(messages):
    filled = Board()
    for message in messages:
        filled.put(message["id"], orjson.dumps(message))
    return filled
