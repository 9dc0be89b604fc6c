"""When a cluster is swept and what it then publishes, on a clock of the test's own."""

from collections import Counter
from types import SimpleNamespace

import pytest

from streams.agents import tenant as module
from streams.agents.formats import Parcel
from streams.costs.statement import Statement
from streams.decoding.batch import Origin
from streams.decoding.decoder import Decoder
from streams.settings import Settings
from tests.builders import DAY, GIB, MINUTE, START, at, container, deployment, node, pod, usage


class Driven:
    def __init__(self, monkeypatch):
        self.now = START + 5 * MINUTE
        monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: self.now, monotonic=lambda: self.now))
        self.tenant = module.Tenant("default", Settings())
        self.add(*at(self.now, node("n1"), *deployment("cart", 2)))
        self.add(*(usage(f"cart-{i}", 2 * 1440, 0.5, GIB / 2, self.now - 2 * DAY) for i in range(2)))

    def add(self, *events):
        decoder = Decoder()
        decoder.add(list(events), Origin("test"))
        self.tenant.add(Parcel(decoder.finish().batches[0], self.now))

    def wait(self, seconds):
        published = Counter()
        for _ in range(round(seconds / 0.5)):
            self.now += 0.5
            published.update(item.type for item in (self.tenant.sweep(self.now) if self.tenant.due(self.now) else ()))
        return published

    def scrape(self):
        """One round a minute, in two parts."""
        published = Counter()
        for number, seconds in ((0, 4), (1, 56)):
            self.add(usage(f"cart-{number}", 1, 0.5, GIB / 2, self.now))
            published += self.wait(seconds)
        return published


@pytest.fixture
def driven(monkeypatch):
    return Driven(monkeypatch)


def test_a_live_collector_is_quiet_and_its_end_is_a_pause(driven):
    assert (driven.scrape() + driven.scrape())["resources"]
    assert not sum((driven.scrape() for _ in range(8)), Counter())
    assert driven.wait(30)["resources"] == 1


def test_a_stream_of_refused_pods_starves_no_other_advice(driven):
    published = Counter()
    for number in range(60):
        driven.add(*at(driven.now, pod(f"big-{number}", "Job/big", None, [container(cpu="3")])))
        published += driven.wait(0.5)
    assert published["scale_up"] > 10
    assert published["replicas"]


def test_an_error_while_messages_are_made_loses_none(driven, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(Statement, "items", lambda _: 1 / 0)
        before = driven.wait(5)
    after = driven.wait(40)
    assert (before["replicas"], before["cost"], after["replicas"], after["cost"] > 0) == (1, 0, 0, True)


def test_a_restored_cluster_answers_autoscalers_first_and_withdraws_nothing(driven):
    driven.wait(5)
    parts, driven.tenant = driven.tenant.save(), module.Tenant("default", Settings())
    for name, part in parts.items():
        if part:
            driven.tenant.load(name, part)
    driven.add(*(usage(f"cart-{i}", 1, 5, GIB / 2, driven.now) for i in range(2)))
    first, rest = driven.tenant.sweep(driven.now), driven.tenant.sweep(driven.now + 60)
    assert first[0].message.live_target > 2
    assert {item.type for item in first} <= {"replicas", "resources"} and "cost" in {item.type for item in rest}
    assert all(item.value for item in first + rest)
