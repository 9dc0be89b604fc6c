"""What a worker tells Prometheus of itself."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.01, 0.1, 0.5, 1, 2, 5, 10, 30, 60)

RECORDS = Counter("kubetide_records", "Input records read, by whether any of one was rejected.", ["outcome"])
EVENTS = Counter("kubetide_events", "Samples and objects, by what became of them.", ["kind", "outcome"])
PUBLISHED = Counter("kubetide_published", "Messages and withdrawals published.", ["topic"])
FAILURES = Counter("kubetide_engine_failures", "Errors in a cluster's engine.", ["cluster"])
LAG = Gauge("kubetide_lag_records", "Records not yet read, by all intakes or by this worker's engines.", ["stage"])
DATA_AGE = Gauge("kubetide_data_age_seconds", "The age of a cluster's newest event.", ["cluster"])
CHECKPOINT = Histogram("kubetide_checkpoint_seconds", "The time that a checkpoint takes.", buckets=_SECONDS)
SWEEP = Histogram("kubetide_sweep_seconds", "The time that one cluster's sweep takes.", buckets=_SECONDS)
