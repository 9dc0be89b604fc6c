"""Seeded faults against real workers on Apache Kafka. For a long run: python -m tests.worker.faults COUNT [SEED]"""

import contextlib
import itertools
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from streams.broker.topics import ADVICE, BATCHES, STATE
from tests.kafka import Kafka, finish, until
from tests.scenes import small_cluster
from tests.service import Service
from tests.worker import dying
from tests.worker.proxy import Proxy

PAST_THE_SESSION_SECONDS = 13


class Chaos:
    """Each fault happens while `feed` sends more input, and leaves a worker running or starting."""

    def __init__(self, kafka, proxy, service, rng):
        self.kafka, self.proxy, self.service, self.rng = kafka, proxy, service, rng
        self.sent, self.waiting, self.stop_seconds = [], [], []
        self._clusters = itertools.count()

    @property
    def running(self):
        return [worker for worker in self.service.workers if worker.process.poll() is None]

    def feed(self):
        if len(self.waiting) < 100:
            self.waiting += self._cluster()
        events, self.waiting = self.waiting[:40], self.waiting[40:]
        again = self.rng.sample(self.sent, min(len(self.sent), 5))
        self.service.produce(events + again)
        self.sent += events

    def _cluster(self):
        """In order, backwards as a backfill comes, shuffled, or with the objects last."""
        events = small_cluster(f"c{next(self._clusters)}", days=1.25, seed=self.rng.randrange(2**32))
        orders = [lambda _: 0, lambda event: "pod" not in event, lambda _: self.rng.random()]
        return sorted(events[:: self.rng.choice([1, -1])], key=self.rng.choice(orders))

    def busy(self, seconds):
        deadline = time.monotonic() + seconds
        self.feed()
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, 3))
            self.feed()

    def _configure(self, names, settings):
        entries = [ConfigEntry(k, str(v), incremental_operation=AlterConfigOpType.SET) for k, v in settings.items()]
        resources = [ConfigResource("topic", f"{self.service.prefix}.{n}", incremental_configs=entries) for n in names]
        finish(self.service.admin.incremental_alter_configs(resources))

    def kill(self):
        self.busy(self.rng.uniform(0, 5))
        self.rng.choice(self.running).kill()
        self.service.worker()

    def kill_in_checkpoint(self, step=None):
        for worker in self.running:
            self._terminate(worker)
        doomed = self.service.worker([sys.executable, "-m", dying.__name__, step or self.rng.choice(dying.STEPS)])
        until(lambda: self.busy(2) or doomed.process.poll() is not None, 180, "the checkpoint")
        assert doomed.process.returncode == -signal.SIGKILL, doomed.log
        self.service.worker()

    def join_or_leave(self):
        self.busy(self.rng.uniform(0, 3))
        if len(self.running) > self.rng.choice([1, 2]):
            self._terminate(self.rng.choice(self.running))
        else:
            self.service.worker()

    def _terminate(self, worker):
        until(lambda: worker.get("/healthz"), what="the worker to start")
        began = time.monotonic()
        worker.process.terminate()
        assert worker.process.wait(30) == 0, worker.log
        self.stop_seconds.append(time.monotonic() - began)

    def freeze(self):
        frozen = self.rng.choice(self.running).ready()
        self.busy(self.rng.uniform(0, 2))
        frozen.process.send_signal(signal.SIGSTOP)
        if len(self.running) == 1:
            self.service.worker()
        self.busy(PAST_THE_SESSION_SECONDS + self.rng.uniform(3, 12))
        frozen.process.send_signal(signal.SIGCONT)

    def restart_broker(self, away_seconds=0):
        for worker in self.running:  # at its very first start, a worker reports a missing broker and exits
            until(lambda worker=worker: "event=started" in worker.log, what="the worker to start")
        self.feed()
        self.kafka.stop(gently=self.rng.random() < 0.5)
        time.sleep(away_seconds)
        self.kafka.start()

    def remove_broker_for_minutes(self):
        self.restart_broker(away_seconds=130)

    def lose_replies(self):
        self.running[-1].ready()
        self.feed()
        time.sleep(self.rng.uniform(0, 1))
        self.proxy.losing_replies = True
        self.busy(self.rng.uniform(1, 4))
        self.proxy.losing_replies = False

    def refuse_deliveries(self):
        topic = self.rng.choice([BATCHES, STATE, "costs", "resources"])
        self._configure([topic], {"max.message.bytes": 100})
        self.busy(6)
        self._configure([topic], {"max.message.bytes": 1_048_588})

    def compact(self):
        eager = {"segment.ms": 500, "min.cleanable.dirty.ratio": 0.001, "delete.retention.ms": 60_000}
        self._configure([STATE, *ADVICE], eager)
        self.busy(6)
        self._configure([STATE, *ADVICE], {"segment.ms": 3_600_000})
        self.kill()

    def verify(self):
        """Only the faults may have ended a worker, and the advice is that of `analyze`."""
        self.service.agrees_with_analyze(self.sent, seconds=150)
        assert not self.service.records("rejected")
        for worker in self.service.workers:
            assert worker.process.poll() in (None, 0, -signal.SIGKILL), f"{worker.process.returncode}\n{worker.log}"


WEIGHTS = {
    Chaos.kill: 6,
    Chaos.kill_in_checkpoint: 3,
    Chaos.join_or_leave: 6,
    Chaos.freeze: 2,
    Chaos.restart_broker: 1,
    Chaos.lose_replies: 2,
    Chaos.refuse_deliveries: 2,
    Chaos.compact: 2,
}


@contextlib.contextmanager
def proxied_kafka(folder):
    proxy = Proxy()
    with proxy, Kafka(folder / "kafka", {"PROXIED": ("PLAINTEXT", proxy.upstream, proxy.port)}).format() as kafka:
        yield kafka, proxy


@contextlib.contextmanager
def chaos(kafka, proxy, folder, seed, delay_seconds):
    proxy.delay_seconds = delay_seconds
    with Service(kafka.address, folder, worker_address=proxy.address) as service:
        service.worker().ready()
        run = Chaos(kafka, proxy, service, random.Random(seed))
        yield run
        run.verify()


def main(count, seed=0):
    """Rounds of ten faults, each on a new prefix, with the advice checked after every fifth."""
    rng, done, stops, root = random.Random(seed), Counter(), [], Path(tempfile.mkdtemp(prefix="kubetide-faults-"))
    with proxied_kafka(root) as (kafka, proxy):
        for number in range(-(-count // 10)):
            (folder := root / f"round-{number}").mkdir()
            faults = rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=10)
            faults[0] = Chaos.remove_broker_for_minutes if number % 10 == 3 else faults[0]
            with chaos(kafka, proxy, folder, rng.random(), (0.02, 0.25, 0)[number % 3]) as run:
                for index, fault in enumerate(faults):
                    print(time.strftime("%X"), folder, fault.__name__, flush=True)
                    fault(run)
                    if index == 4:
                        run.verify()
            done.update(fault.__name__ for fault in faults)
            stops += run.stop_seconds
            print(
                f"{done.total()} faults, all equal: {dict(done)}; slowest stop {max(stops, default=0):.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
