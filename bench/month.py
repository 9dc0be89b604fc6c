"""A month in production: one cluster that follows every piece of advice, against the same cluster left alone.

python -m bench.month [--days N] [--services N] [--seed N] [--log]
"""

import argparse
import gc
import math
import sys
import time
from collections import Counter, defaultdict

import numpy as np

from bench import month_services
from bench.month_cluster import Cluster
from bench.month_objects import GROUPS, MOST_REPLICAS
from bench.month_operator import Operator
from bench.month_services import HPA_UTILIZATION, SAMPLE_SECONDS
from tests.builders import DAY, HOUR, MINUTE, START

_FIRST_GROUP = GROUPS["n2-standard-8"]
_REQUESTED_SHARE = 0.8
_DAYS_BETWEEN_DEPLOYS, _DAYS_BETWEEN_FAILURES = 7, 4
_SWEEP_SECONDS = 15 * MINUTE


def run(services, days, seed, advised, log=lambda line: None):
    """What happened on each day. The seed alone decides the deploys and the failures."""
    requested = sum(each.replicas * each.template.millicores for each in services)
    cluster = Cluster(
        services, _FIRST_GROUP, math.ceil(requested / _REQUESTED_SHARE / _FIRST_GROUP.millicores), advised
    )
    operator = Operator(cluster, log) if advised else None
    deploys, failures = _calendar(list(cluster.deployments.values()), days, np.random.default_rng(seed))
    for now in range(START, START + days * DAY, MINUTE):
        sample, into = divmod(now - START, SAMPLE_SECONDS)
        cluster.tick(now)
        for deployment in deploys.get(now, ()):
            cluster.update(deployment, template=deployment.template._replace(release=deployment.template.release + 1))
        if now in failures:
            _fail(cluster, failures[now], replace=not advised)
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


def figures(days):
    """Means a day, but for the shares of demand."""
    total = sum(days, Counter())
    demand = total.pop("demand")
    shares = {f"CPU demand {name}, %": 100 * total.pop(name, 0) / demand for name in ("unserved", "over request")}
    head = {
        "bill, USD": total.pop("bill") / len(days),
    }
    head |= {
        f"{name}s": total.pop(f"{name}-hours") / 24 / len(days)
        for name in ("node", "pod", "allocatable core", "requested core")
    }
    return head | shares | {name: total[name] / len(days) for name in sorted(total)}


def report(alone, advised):
    columns = [figures(alone), figures(advised), figures(advised[len(advised) // 2 :])]
    print(f"{'a day':40}{'left alone':>13}{'advised':>13}{'second half':>13}")
    for name in columns[1] | columns[0]:
        print(f"{name:40}" + "".join(f"{column.get(name, 0):13.3f}" for column in columns))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--services", type=int, default=48)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--log", action="store_true", help="print each action, with its reason, on standard error")
    options = parser.parse_args()
    gc.set_threshold(500_000)  # as the commands do
    rng = np.random.default_rng(options.seed)
    chosen = month_services.services(month_services.traces(options.services, rng), options.days, rng)
    log = (lambda line: print(line, file=sys.stderr)) if options.log else lambda line: None
    report(*(run(chosen, options.days, options.seed, advised, log) for advised in (False, True)))
    print(f"{time.process_time():.0f} CPU seconds")
