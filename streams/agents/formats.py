"""The records of the internal topics."""

import math
from collections.abc import Iterator

import msgspec
import numpy as np

from streams import packing
from streams.broker.client import BrokerError
from streams.decoding.batch import Batch
from streams.packing import FORMAT_VERSION, PIECE_BYTES


class Parcel(msgspec.Struct):
    """One record from the intake to a cluster's partition."""

    batch: Batch
    time: float
    """When the intake read it, by the wall clock."""
    rejected: int = 0
    last_reason: str = ""


def check_version(value: bytes, topic: str) -> None:
    if value[:1] != bytes([FORMAT_VERSION]):
        raise BrokerError(
            f"topic {topic} holds format version {int.from_bytes(value[:1])}, and this release reads {FORMAT_VERSION}; "
            "run the release that wrote it, or use another --prefix"
        )


def parcel_values(parcel: Parcel) -> Iterator[bytes]:
    """A parcel that is too large for one record becomes several whole ones."""
    batch, samples = parcel.batch, parcel.batch.samples
    likely_bytes = len(batch.sightings) * 300 + (len(samples) * 12 + len(samples.names) * 20 if samples else 0)
    if likely_bytes <= PIECE_BYTES and len(pieces := packing.pack(parcel)) == 1:
        yield pieces[0]
        return
    first, *rest = _divided(batch, max(math.ceil(likely_bytes / PIECE_BYTES), 2))
    yield from parcel_values(msgspec.structs.replace(parcel, batch=first))
    for part in rest:
        yield from parcel_values(Parcel(part, parcel.time))


def _divided(batch: Batch, count: int) -> list[Batch]:
    """Samples are divided by container, so that each name travels once."""
    samples, seen = batch.samples, batch.sightings
    if samples and seen:
        return [Batch(batch.cluster, None, seen), Batch(batch.cluster, samples)]
    if samples:
        return [Batch(batch.cluster, samples[which]) for which in np.array_split(np.argsort(samples.codes), count)]
    step = math.ceil(len(seen) / count)
    return [Batch(batch.cluster, None, seen[start : start + step]) for start in range(0, len(seen), step)]


def parcel(value: bytes) -> Parcel:
    return packing.unpack((value,), Parcel)
