"""Input past a limit is refused and counted, and what was there goes on."""

import asyncio
from collections import Counter

from streams.agents import metrics
from streams.agents.formats import Parcel
from streams.agents.tenants import Tenants
from streams.decoding.batch import Origin
from streams.decoding.decoder import Decoder
from streams.engine.engine import Engine
from streams.settings import Settings
from tests.builders import START, at, node, usage


def batch(*messages):
    decoder = Decoder()
    decoder.add(list(messages), Origin("test"))
    return decoder.finish().batches[0]


def test_further_containers_are_refused():
    engine = Engine("default", Settings(history={"max_containers": 1}))
    engine.add(batch(usage("cart-0", 1, 1)))
    outcomes = engine.add(batch(usage("cart-0", 2, 1), usage("cart-1", 3, 1)))
    assert outcomes == Counter({("sample", "used"): 2, ("sample", "over_limit"): 3})


def test_further_objects_are_refused():
    engine = Engine("default", Settings(history={"max_objects": 1}))
    engine.add(batch(*at(START, node("n1"))))
    outcomes = engine.add(batch(*at(START + 1, node("n1", cpu="8"), node("n2"))))
    assert outcomes == Counter({("object", "used"): 1, ("object", "over_limit"): 1})
    assert list(engine.view().snapshot.nodes) == ["n1"]


def test_further_clusters_are_refused():
    async def saved():
        tenants = Tenants(Settings(worker={"max_clusters": 1}), outlet=None)
        for cluster in ("first", "second"):
            await tenants.add(Parcel(batch(usage("cart-0", 1, 1, cluster=cluster)), time=2**32))
        return list(await tenants.changes())

    def refused():
        return sum(s.value for s in metrics.EVENTS.collect()[0].samples[::2] if s.labels["kind"] == "batch")

    before = refused()
    assert (asyncio.run(saved()), refused() - before) == (["first"], 1)
