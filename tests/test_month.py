"""The closed loop of bench/month, on a few made-up services."""

import numpy as np

from bench.month import report, simulation
from bench.month import services as month_services
from bench.month.cluster import Cluster
from bench.month.objects import GROUPS
from bench.month.operator import Operator
from bench.month.services import SAMPLES_A_DAY
from tests.builders import MINUTE

DAYS = 4


def services(count):
    rng, turns = np.random.default_rng(0), np.arange(7 * SAMPLES_A_DAY) / SAMPLES_A_DAY
    waves = [2 + np.sin(2 * np.pi * (turns + rng.random())) + rng.normal(0, 0.05, len(turns)) for _ in range(count)]
    return month_services.services([(wave, wave) for wave in waves], DAYS, rng)


def test_following_the_advice_lowers_the_bill_and_then_leaves_the_cluster_in_peace():
    alone, advised = (report.figures(simulation.run(services(8), DAYS, 0, each)[3:]) for each in (None, Operator))
    assert advised["bill, USD"] < 0.9 * alone["bill, USD"]
    assert advised["CPU demand unserved, %"] < 0.01
    for harm in ("OOM kills", "pods pending for 15 minutes", "nodes added within an hour of a drain"):
        assert harm not in advised
    assert advised.get("evictions by drains", 0) < advised["pods"] / 2
    assert advised.keys().isdisjoint({"request patches", "raises cut again within a day"})


def test_a_limit_below_use_kills_every_pod_and_demand_waits_for_their_restart():
    (service,) = services(1)
    cluster = Cluster([service], GROUPS["n2-standard-8"], 16, advised=False)
    assert cluster.serve(0)[1]["unserved"] < 1e-6
    for pod in cluster.deployments[service.name].pods:
        pod.template = pod.template._replace(limit_bytes=1)
    cluster.hold_memory(0)
    assert sum(day["OOM kills"] for day in cluster.days.values()) == service.replicas
    assert cluster.serve(0)[1]["unserved"] == service.demand_millicores[0]
    cluster.tick(cluster.now + service.start_minutes * MINUTE)
    assert cluster.serve(0)[1]["unserved"] < 1e-6
