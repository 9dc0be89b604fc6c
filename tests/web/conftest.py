import pytest

from tests import shop
from tests.web.serving import Server


@pytest.fixture(scope="package")
def server(kafka, tmp_path_factory):
    """`kubetide serve` with a token and an Alertmanager, on the demo's advice and a hostile cluster."""
    with Server(kafka, tmp_path_factory.mktemp("serve")) as started:
        started.publish(*shop.advice(), *shop.hostile())
        yield started.start()
