"""What decoding yields: batches for the engines, and faults for the `rejected` topic."""

from typing import NamedTuple

import msgspec

from streams.cluster.inventory import Sighting
from streams.events.base import message_id, moment
from streams.events.rejected import Rejected
from streams.windows.samples import Samples

DEFAULT_CLUSTER = "default"


class Batch(msgspec.Struct):
    """Validated input for one cluster."""

    cluster: str
    samples: Samples | None = None
    sightings: list[Sighting] = msgspec.field(default_factory=list)


class Origin(NamedTuple):
    """Where a message came from, and what its envelope says."""

    topic: str
    """Or the file."""
    partition: int | None = None
    offset: int | None = None
    """Or the line."""
    time: float | None = None
    """When Kafka took the record. A file gives none."""
    cluster: str = DEFAULT_CLUSTER


class Fault(NamedTuple):
    origin: Origin
    cluster: str
    reason: str
    lost: int = 1

    def message(self, time: float) -> Rejected:
        topic, partition, offset = self.origin[:3]
        more = f"; {self.lost - 1:,} more were refused with it" if self.lost > 1 else ""
        return Rejected(
            id=message_id("rejected", topic, *(str(part) for part in (partition, offset) if part is not None)),
            cluster=self.cluster,
            time=moment(time),
            reason=f"{self.reason[0].upper()}{self.reason[1:]}{more}.",
            topic=topic,
            partition=partition,
            offset=offset,
            count=self.lost,
        )


class BadInputError(ValueError):
    """The text names the field and the fix. It never repeats a value, which may be a secret."""
