"""What can be checked without the programs. `tests/sources/otel_collector.py` runs a real Collector."""

from streams.cluster.metadata import _KEPT_ANNOTATIONS
from tests.harness import ROOT


def test_the_collector_example_keeps_the_annotations_that_advice_reads():
    assert f'"^({"|".join(_KEPT_ANNOTATIONS)})"' in (ROOT / "deploy/producers/otel-objects.yaml").read_text()
