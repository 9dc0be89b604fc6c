"""Scale-ups against their lower bound, the steadiness of drains, and planning time in the largest cluster.

python -m bench.placement [--share 1]
"""

import argparse
import gc
import statistics
import time
from random import Random

from bench.big_cluster import BigCluster
from streams.placement.advisor import Placement
from streams.prices.book import PriceBook
from streams.savings.advisor import Savings
from streams.settings import Settings
from tests.builders import START
from tests.harness import fed
from tests.placement.scenes import GROUPS, app, pending, random_cluster


def timed(work, *arguments):
    began = time.process_time()
    return work(*arguments), time.process_time() - began


def planner(settings):
    return Placement(settings.evictions, settings.scale_ups, settings.node_groups, PriceBook(settings.prices), False)


def planned(objects):
    view = fed([{"kind": "List", "items": objects, "time": START}]).view()
    return timed(planner(Settings(node_groups=GROUPS)).advise, view)


def scale_ups():
    random = Random(0)
    unlike = [pod for i in range(2000) for pod in pending(f"job{i}", 1, f"{100 + i}m", f"{random.randint(99, 6000)}Mi")]
    cases = {f"{count:,} pods of mixed apps": random_cluster(random, 0, GROUPS, waiting=count) for count in (500, 5000)}
    for name, objects in (cases | {"2,000 pods, no two alike": unlike}).items():
        sections, seconds = planned(objects)
        (plan,) = sections["scale-ups"].values()
        print(
            f"scale-up, {name}: {plan.cost_per_hour / plan.lower_bound_per_hour:.3f} of its bound, {seconds:.1f} CPU s"
        )


def steadiness():
    def drained(objects):
        evictions = planned(objects)[0]["evictions"].values()
        return {each.node for each in evictions if each.type == "eviction" and not each.blocked_by}

    kept = []
    for seed in range(3):
        objects = random_cluster(Random(seed), 100, GROUPS, fill=0.5)
        before = drained(objects)
        kept += [
            len(before & drained(objects + app("new", [f"n{i}"], "200m"))) / len(before) for i in range(0, 100, 25)
        ]
    print(f"drains kept after one more pod on 100 nodes: {statistics.fmean(kept):.0%}, at worst {min(kept):.0%}")


def sweeps(share):
    cluster, settings = BigCluster(share, START), Settings()
    engine, placement = fed(cluster.listing(START)), planner(settings)
    engine.advise(settled=True)  # so that no heartbeat is due
    for name, seconds in (("first plan", 0), ("sweep with churn", 5), ("pending pod", 10), ("next minute's plan", 60)):
        news = [cluster.pending(START + seconds)] if name == "pending pod" else cluster.churn(START + seconds, 100)
        view = fed([news], engine).view(settled=False)
        sections, spent = timed(placement.advise, view, name == "pending pod")
        print(f"{len(view.snapshot.nodes):,} nodes, {name}: {spent:.2f} CPU s")
    _, spent = timed(Savings(settings.evictions, (), PriceBook(settings.prices)).advise, view, sections)
    print(f"{len(view.snapshot.nodes):,} nodes, savings without patches: {spent:.2f} CPU s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="of 5,000 nodes and 150,000 pods")
    gc.disable()
    scale_ups()
    steadiness()
    sweeps(parser.parse_args().share)
