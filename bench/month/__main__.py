"""python -m bench.month [--days N] [--services N] [--seed N] [--peak-hours N] [--log]"""

import argparse
import functools
import gc
import sys
import time

import numpy as np

from bench.month import report, services, simulation
from bench.month.operator import Operator

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("--days", type=int, default=30)
parser.add_argument("--services", type=int, default=48)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--peak-hours", type=int, help="in place of the default `evictions.peak_hours`")
parser.add_argument("--log", action="store_true", help="print each action, with its reason, on standard error")
options = parser.parse_args()

gc.set_threshold(500_000)  # as the commands do
rng = np.random.default_rng(options.seed)
chosen = services.services(services.traces(options.services, rng), options.days, rng)
settings = {} if options.peak_hours is None else {"evictions": {"peak_hours": options.peak_hours}}
log = functools.partial(print, file=sys.stderr) if options.log else None
alone = simulation.run(chosen, options.days, options.seed)
advised = simulation.run(chosen, options.days, options.seed, functools.partial(Operator, settings=settings, log=log))
report.show(alone, advised)
print(f"{time.process_time():.0f} CPU seconds")
