"""How the internal topics hold their values: a format version, then zstd."""

from collections.abc import Iterator

import cramjam
import msgspec

from streams.broker.client import MAX_VALUE_BYTES, BrokerError
from streams.decoding.batch import Batch
from streams.windows import packing

FORMAT_VERSION = 1
_MARK = bytes([FORMAT_VERSION])
_SIGHTINGS_AT_ONCE = 2000


class Parcel(msgspec.Struct):
    """One record from the intake to a cluster's partition."""

    batch: Batch
    time: float
    """When the intake read it, by the wall clock."""
    rejected: int = 0
    last_reason: str = ""


def check_version(value: bytes, topic: str) -> None:
    if value[:1] != _MARK:
        raise BrokerError(
            f"topic {topic} holds format version {int.from_bytes(value[:1])}, and this release reads {FORMAT_VERSION}; "
            "run the release that wrote it, or use another --prefix"
        )


def values(data: bytes) -> list[bytes]:
    """As many as it takes for each to fit a record."""
    packed = memoryview(cramjam.zstd.compress(data, level=1))
    return [_MARK + packed[start : start + MAX_VALUE_BYTES] for start in range(0, len(packed), MAX_VALUE_BYTES)]


def joined(pieces: list[bytes]) -> bytes:
    return bytes(cramjam.zstd.decompress(b"".join(memoryview(piece)[1:] for piece in pieces)))


def parcel_values(parcel: Parcel) -> Iterator[bytes]:
    """A parcel that is too large for one record becomes several whole ones."""
    batch = parcel.batch
    if len(batch.sightings) <= _SIGHTINGS_AT_ONCE and len(pieces := values(packing.pack(parcel))) == 1:
        yield pieces[0]
        return
    samples, seen = batch.samples, batch.sightings
    if samples and seen:
        first, second = Batch(batch.cluster, None, seen), Batch(batch.cluster, samples)
    elif samples:
        half = len(samples) // 2
        first, second = Batch(batch.cluster, samples[:half]), Batch(batch.cluster, samples[half:])
    else:
        first, second = (
            Batch(batch.cluster, None, seen[: len(seen) // 2]),
            Batch(batch.cluster, None, seen[len(seen) // 2 :]),
        )
    yield from parcel_values(msgspec.structs.replace(parcel, batch=first))
    yield from parcel_values(Parcel(second, parcel.time))


def parcel(value: bytes) -> Parcel:
    return packing.unpack(joined([value]), Parcel)
