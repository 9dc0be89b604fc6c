import pytest

from tests.kafka import Kafka
from tests.service import Service


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """Apache Kafka; its `address` is host:port. Tests share it, each under a prefix of its own."""
    with Kafka(tmp_path_factory.mktemp("kafka")).format() as broker:
        yield broker


@pytest.fixture
def service(kafka, tmp_path):
    """A fresh prefix on that broker, with no worker yet."""
    with Service(kafka.address, tmp_path) as started:
        yield started
