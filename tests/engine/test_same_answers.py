"""Same events, same final answers: whatever the order, the sweeps in between, and the restarts."""

import itertools
import os
import random

import orjson
import pytest

from streams.demo.simulation import Simulation
from streams.engine.engine import Engine
from streams.settings import Settings
from tests.builders import DAY, HOUR, START
from tests.harness import advise, fed
from tests.scenes import small_cluster

UPSTREAM = {"replicas": {"strategy": "crane"}, "resources": {"strategy": "vpa"}}


def demo(now):
    """Without its bad sample, in order of time, with the usage in short messages."""
    events = []
    for event in list(Simulation(now).history())[:-1]:
        columns = {field: event[field] for field in ("time", "cpu", "memory") if "pod" in event}
        starts = range(0, len(event["time"]) if columns else 1, 100)
        events += [event | {field: column[at : at + 100] for field, column in columns.items()} for at in starts]
    return sorted(events, key=lambda event: event["time"][0] if "pod" in event else event["time"])


SCENES = {
    "small": lambda seed: small_cluster("c", days=1.5, seed=seed, end=START),
    "demo": lambda seed: demo(START + 9 * DAY + seed * (7 * HOUR + 420)),
}


def disordered(events, rng):
    """In order, backwards, shuffled, or as three partitions read far apart; and some of it twice."""
    lag = [rng.uniform(0, len(events) / 2) for _ in range(3)]
    place = rng.choice([lambda i: i, lambda i: -i, lambda _: rng.random(), lambda i: i + rng.choice(lag)])
    events = [events[index] for index in sorted(range(len(events)), key=place)]
    return events + rng.sample(events, 5)


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "3"))))
def test_a_reader_is_left_with_what_analyze_gives(scene, seed):
    rng, events, settings = random.Random(seed), SCENES[scene](seed), UPSTREAM if seed % 3 == 2 else {}
    arriving, topics, stored = disordered(events, rng), {}, {}
    engine = Engine(events[0]["cluster"], Settings(**settings))
    cuts = sorted(
        {
            0,
            len(arriving),
            *rng.sample(range(len(arriving)), 8),
            *rng.sample(range(len(arriving) - 30, len(arriving)), 6),
        }
    )
    for start, end in itertools.pairwise(cuts):
        fed([arriving[start:end]], engine)
        topics |= {item.id: item.value for item in engine.sweep(settled=rng.random() < 0.3)}
        if rng.random() < 0.15:
            stored, engine = stored | engine.save(), Engine(engine.cluster, Settings(**settings))
            for name, part in stored.items():
                if part:
                    engine.load(name, part)
    topics |= {item.id: item.value for item in engine.sweep(settled=True)}
    left = {
        key: message
        for key, value in topics.items()
        if value and (message := orjson.loads(value)).get("status") != "resolved"
    }
    expected = {message["id"]: message for message in advise(events, **settings)}
    assert left.keys() == expected.keys()
    for key, message in expected.items():
        assert left[key] == message
