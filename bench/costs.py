"""The accuracy of the built-in prices, and the time that costs and alerts take on the largest cluster.

python -m bench.costs [--lists FOLDER] [--nodes 5000]
"""

import argparse
import contextlib
import gc
import math
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from streams.alerts.advisor import Alerts
from streams.cli.prices import read_listings
from streams.costs.advisor import Costs
from streams.decoding.batch import Batch
from streams.engine.engine import Engine
from streams.prices import fitting, lists, machines
from streams.prices.book import PriceBook
from streams.prices.machines import Machine, Rates
from streams.settings import Settings
from streams.windows.samples import Samples
from tests import builders, harness
from tests.builders import GIB, HOUR, MINUTE, START

PODS_PER_NODE, PODS_PER_WORKLOAD = 30, 10


def price_errors(rows):
    """For each listed type and region, the relative error of each way to price it."""
    groups = defaultdict(list)
    for row in rows:
        groups[machines.family(row.instance_type), row.region].append(row)
    for group in groups.values():
        for row in group:
            machine = Machine(row.instance_type, "", row.region, spot=False, virtual=False, size=row.size)
            _, offer = lists.offer(lists.built_in(), machine)
            price = lists.on_demand(lists.built_in(), machine).per_hour
            errors = {
                "built in": abs(price / row.on_demand_usd_hour - 1),
                "rates alone": row.error(Rates(*offer.rates)),
            }
            if others := [other for other in group if other is not row]:
                errors["type left out"] = row.error(fitting.unit_rates(others))
            if row.spot_usd_hour:
                errors["spot"] = abs(price * offer.spot_factor / row.spot_usd_hour - 1)
            yield row, errors


def prices(options):
    print(f"The share of prices within 5% of each list in {options.lists}")
    for path in sorted(options.lists.glob("*.csv")):
        close = defaultdict(lambda: defaultdict(list))
        for row, errors in price_errors(read_listings(path)):
            for way, error in errors.items():
                close["GPU" if row.gpu_model or row.gpu_count else "no GPU"][way].append(error <= 0.05)
        for kind, ways in sorted(close.items(), reverse=True):
            shares = ", ".join(f"{way} {np.mean(ways[way]):.1%}" for way in sorted(ways))
            print(f"  {path.stem:6} {kind:7} {len(ways['built in']):5}: {shares}")


def _pods(numbers, nodes, created):
    containers = [builders.container(limits={"memory": "2Gi"}), builders.container("proxy", "100m", "128Mi")]
    for number in numbers:
        workload, node = number // PODS_PER_WORKLOAD, f"n{number % nodes}"
        owner, namespace = f"StatefulSet/w{workload}", f"team-{workload % 200}"
        yield builders.pod(f"p{number}", owner, node, containers, created=created, namespace=namespace)


def _samples(count, start, minutes):
    """A reading of both containers of every pod each minute, a fifth of them above the request."""
    pods = (f"team-{number // PODS_PER_WORKLOAD % 200} p{number}" for number in range(count))
    names = [f"{pod} {container} " for pod in pods for container in ("app", "proxy")]
    generator, codes = np.random.default_rng(start), np.arange(len(names), dtype=np.int32)
    level = np.tile([1, 0.1], count) * np.random.default_rng(0).uniform(0.2, 1.2, len(names))
    for minute in range(minutes):
        used = level * generator.uniform(0.9, 1.1, len(names))
        yield Batch("default", Samples(names, codes, np.full(len(names), start + minute * 60.0), used, used * GIB), [])


@contextlib.contextmanager
def _timed(times, step):
    began = time.process_time()
    yield
    times[step] = time.process_time() - began


def timing(options):
    settings, count = Settings(), options.nodes * PODS_PER_NODE
    engine, book = Engine("default", settings), PriceBook(settings.prices)
    costs, alerts = Costs(settings.costs, book), Alerts(settings.alerts, book)

    def feed(events=(), samples=()):
        for batch in [*harness.replay(events).recording.batches, *samples]:
            engine.add(batch)

    def sweep(title):
        times = {}
        with _timed(times, "shared snapshot and usage sums"):
            view = engine.view(settled=True)
            _ = view.snapshot.workloads, [hour.containers for hour in view.history.hours.values()]
        with _timed(times, "allocation"):
            sections = costs.advise(view)
        with _timed(times, "messages"):
            encoded = sum(bool(message.encode()) for section in sections.values() for message in section.values())
        with _timed(times, "alerts"):
            alerts.advise(view, sections)
        engine.history.changed_from = math.inf
        steps = ", ".join(f"{step} {seconds:.2f}" for step, seconds in times.items())
        print(f"{title} ({encoded:,} messages): {steps}", flush=True)

    print(f"CPU seconds for {options.nodes:,} nodes, {count:,} pods and {2 * count:,} containers")
    nodes = [builders.node(f"n{number}", "48", "192Gi", instance_type="m5.12xlarge") for number in range(options.nodes)]
    feed(builders.at(START, *nodes, *_pods(range(count), options.nodes, START - HOUR)), _samples(count, START, 59))
    sweep("First sweep")
    feed(samples=_samples(count, START + 59 * MINUTE, 2))
    sweep("An hour closes, and the next opens")
    replaced, then = range(0, count, 100), START + 2 * HOUR - MINUTE
    gone = builders.deleted(then, *_pods(replaced, options.nodes, START - HOUR))
    feed(gone + builders.at(then, *_pods(replaced, options.nodes, then)), _samples(count, START + HOUR, 61))
    sweep("The same, with 1% of the pods replaced")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lists", type=Path, default=harness.SHARED / "data" / "prices", help="a folder of .csv lists")
    parser.add_argument("--nodes", type=int, default=5000)
    options = parser.parse_args()
    gc.set_threshold(500_000)  # as the kubetide command does
    prices(options)
    timing(options)


if __name__ == "__main__":
    main()
