"""The short version of `faults.py`: after each series of faults, the advice is that of `analyze`."""

import pytest

from tests.worker import faults


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    with faults.proxied_kafka(tmp_path_factory.mktemp("faults")) as pair:
        yield pair


def test_kills_and_compaction_behind_a_slow_broker(proxied, tmp_path):
    with faults.chaos(*proxied, tmp_path, seed=1, delay_seconds=0.1) as run:
        run.kill_in_checkpoint("after-manifest")
        run.compact()


def test_a_frozen_worker_failed_deliveries_and_a_broker_restart(proxied, tmp_path):
    with faults.chaos(*proxied, tmp_path, seed=2, delay_seconds=0) as run:
        run.freeze()
        run.refuse_deliveries()
        run.join_or_leave()
        run.restart_broker()
