"""The days, minute by minute: demand, deploys, node failures and autoscalers."""

import math
from collections import defaultdict

import numpy as np

from bench.month.cluster import Cluster
from bench.month.objects import GROUPS, MOST_REPLICAS
from bench.month.services import HPA_UTILIZATION, SAMPLE_SECONDS
from tests.builders import DAY, HOUR, MINUTE, START

_FIRST_GROUP = GROUPS["n2-standard-8"]
_REQUESTED_SHARE = 0.8
_DAYS_BETWEEN_DEPLOYS, _DAYS_BETWEEN_FAILURES = 7, 4
_SWEEP_SECONDS = 15 * MINUTE


def run(services, days, seed, operator_of=None):
    """What happened on each day. The seed alone decides the deploys and the failures.

    `operator_of` makes the cluster's operator. Without one, it is left alone.
    """
    requested = sum(each.replicas * each.template.millicores for each in services)
    nodes = math.ceil(requested / _REQUESTED_SHARE / _FIRST_GROUP.millicores)
    cluster = Cluster(services, _FIRST_GROUP, nodes, advised=bool(operator_of))
    operator = operator_of and operator_of(cluster)
    deploys, failures = _calendar(list(cluster.deployments.values()), days, np.random.default_rng(seed))
    for now in range(START, START + days * DAY, MINUTE):
        sample, into = divmod(now - START, SAMPLE_SECONDS)
        cluster.tick(now)
        for deployment in deploys.get(now, ()):
            cluster.update(deployment, template=deployment.template._replace(release=deployment.template.release + 1))
        if now in failures:
            _fail(cluster, failures[now], replace=not operator)
        if not into:
            cluster.hold_memory(sample)
        if cluster.changed or not into:
            served, totals = cluster.serve(sample)
        for name, millicores in totals.items():
            cluster.count(name, millicores)
        if operator:
            operator.watch()
            if not into:
                operator.observe(served, sample)
        cluster.changed.clear()
        if not into:
            _autoscale(cluster, served)
        if operator:
            operator.act(sweep=now % _SWEEP_SECONDS == 0)
    return [cluster.days[day] for day in range(days)]


def _calendar(deployments, days, rng):
    """By time: the deployments with a new release, in working hours, and which node fails, as a share of the list."""
    deploys = defaultdict(list)
    for day, number in np.argwhere(rng.random((days, len(deployments))) < 1 / _DAYS_BETWEEN_DEPLOYS).tolist():
        deploys[START + day * DAY + 9 * HOUR + int(rng.integers(8 * 60)) * MINUTE].append(deployments[number])
    minutes = rng.integers(days * DAY // MINUTE, size=math.ceil(days / _DAYS_BETWEEN_FAILURES)).tolist()
    return deploys, {START + minute * MINUTE: rng.random() for minute in minutes}


def _fail(cluster, which, replace):
    node = list(cluster.nodes.values())[int(which * len(cluster.nodes))]
    cluster.remove_node(node)
    if replace:
        cluster.add_node(node.group)


def _autoscale(cluster, served):
    """An ordinary HPA, with its tolerance of 10%. One sample lasts as long as its scale-down window."""
    for deployment in cluster.deployments.values():
        if deployment.service.scaling == "hpa" and (ready := [pod for pod in deployment.pods if pod in served]):
            load = sum(map(served.get, ready)) / sum(pod.template.millicores for pod in ready) / HPA_UTILIZATION
            count = min(max(math.ceil(load * len(ready)), 2), MOST_REPLICAS)
            if abs(load - 1) > 0.1 and (count > deployment.replicas) == (load > 1):
                cluster.update(deployment, replicas=count)
