"""Reads other producers' records in bulk, and forwards them as columnar parcels to each cluster's partition.

This is not a Faust stream, since Faust spends more on one record than decoding spends on a hundred samples.
"""

import asyncio
import contextlib
import functools
import time
from collections import Counter

import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.partitioner import murmur2

from streams.agents import formats, metrics
from streams.broker import following, topics
from streams.broker.client import Broker
from streams.broker.following import Offsets
from streams.broker.sending import Sender
from streams.decoding import fields, rows
from streams.decoding.batch import DEFAULT_CLUSTER, BadInputError, Batch, Fault, Origin
from streams.decoding.checker import Names
from streams.decoding.decoder import Decoded, Decoder
from streams.logs import log
from streams.units import MIB

SESSION_SECONDS = 10
MAX_RECORD_BYTES = 64 * MIB
REJECTION_BURST = 1000
REJECTIONS_PER_SECOND = 1
# Each round costs a commit, so a trickle is left to gather for this long.
_ROUND_SECONDS, _LONGEST_ROUND_SECONDS = 0.25, 1
_SAMPLES_AT_ONCE = 400_000
_NAMES_KEPT, _BAD_NAMES_KEPT = 1_000_000, 1000
_SUMMARY_SECONDS = 10
_COORDINATOR_SECONDS = 60


def group(broker: Broker) -> str:
    return f"{broker.prefix}.intake"


def input_topics(broker: Broker) -> dict[str, str]:
    """Each with the cluster of the records that name none."""
    configured = dict.fromkeys(map(broker.topic, topics.INPUTS)) | broker.settings.topics
    return {topic: cluster or DEFAULT_CLUSTER for topic, cluster in configured.items()}


async def committed_offsets(admin: AIOKafkaAdminClient, broker: Broker, partitions: list[TopicPartition]) -> Offsets:
    """How far the intakes have forwarded. aiokafka does not wait here for a coordinator that starts or moves."""
    deadline = time.monotonic() + _COORDINATOR_SECONDS
    while True:
        try:
            found = await admin.list_consumer_group_offsets(group(broker), partitions=partitions)
            return {partition: position.offset for partition, position in found.items() if position.offset >= 0}
        except errors.KafkaError as error:
            if not error.retriable or time.monotonic() > deadline:
                raise
        await asyncio.sleep(_ROUND_SECONDS)


@functools.lru_cache(maxsize=4096)
def partition_of(cluster: str, partitions: int) -> int:
    """Where a Java client would put the same key."""
    return int(murmur2(cluster.encode()) & 0x7FFFFFFF) % partitions


class Intake:
    def __init__(self, broker: Broker, producer: AIOKafkaProducer, counts: dict[str, int]) -> None:
        self._broker, self._sender, self._counts = broker, Sender(producer), counts
        self._partitions = counts[broker.topic(topics.BATCHES)]
        self._clusters = input_topics(broker)
        self._names, self._rejections = Names(), _Rejections()

    async def run(self) -> None:
        timing = {"session_timeout_ms": SESSION_SECONDS * 1000, "heartbeat_interval_ms": 1000, "fetch_max_wait_ms": 250}
        async with self._broker.consumer(group_id=group(self._broker), **timing) as consumer:
            await self._note_expired(consumer)
            consumer.subscribe(list(self._clusters))
            committed: dict[TopicPartition, int] = {}
            while True:
                began = time.monotonic()
                count = await self._forward(consumer)
                committed = await _commit(consumer, committed)
                if count < 5000 and not _behind(consumer, committed):
                    await asyncio.sleep(began + _ROUND_SECONDS - time.monotonic())

    async def _note_expired(self, consumer: AIOKafkaConsumer) -> None:
        """Kafka's client would skip without a word what retention deleted while no worker ran."""
        async with self._broker.admin() as admin:
            done = await committed_offsets(admin, self._broker, following.partitions(self._counts, self._clusters))
        starts = await consumer.beginning_offsets(list(done)) if done else {}
        if lost := sum(max(start - done[partition], 0) for partition, start in starts.items()):
            log.error("Kafka deleted input before it was read", count=lost)
            metrics.RECORDS.labels("expired").inc(lost)

    async def _forward(self, consumer: AIOKafkaConsumer) -> int:
        """One round. Records are taken a block at a time, so that they are still in the processor's cache."""
        if len(self._names.texts) > _NAMES_KEPT or len(self._names.bad_codes) > _BAD_NAMES_KEPT:
            self._names = Names()
        decoder, count = Decoder(self._names), 0
        fetched = await consumer.getmany(timeout_ms=250, max_records=rows.BLOCK_LINES)
        deadline = time.monotonic() + _LONGEST_ROUND_SECONDS
        while fetched:
            for records in fetched.values():
                self._decode(records, decoder)
                count += len(records)
            if decoder.waiting_samples >= _SAMPLES_AT_ONCE or time.monotonic() > deadline:
                break
            fetched = await consumer.getmany(max_records=rows.BLOCK_LINES)
        rejected = await self._send(decoder.finish())
        await self._sender.delivered()
        metrics.RECORDS.labels("rejected").inc(rejected)
        metrics.RECORDS.labels("accepted").inc(count - rejected)
        return count

    def _decode(self, records: list[ConsumerRecord], decoder: Decoder) -> None:
        """Those of one partition: all at once, if each is a single sample and their headers agree."""
        # A record's timestamp can be missing, or set by a producer whose clock runs ahead.
        now, stamps = time.time(), np.array([record.timestamp for record in records], np.float64) / 1000
        received = np.where(stamps > 0, np.minimum(stamps, now), now).tolist()
        headers = [record.headers for record in records]
        if headers.count(headers[0]) == len(headers) and (columns := rows.singles([each.value for each in records])):
            with contextlib.suppress(BadInputError):
                block = rows.Block(columns, [record.offset for record in records], received)
                decoder.add(block, _with_header(self._origin(records[0], received[0]), records[0]))
                return
        for record, when in zip(records, received, strict=True):
            self._decode_one(record, self._origin(record, when), decoder)

    def _origin(self, record: ConsumerRecord, received: float) -> Origin:
        return Origin(record.topic, record.partition, record.offset, received, self._clusters[record.topic])

    def _decode_one(self, record: ConsumerRecord, origin: Origin, decoder: Decoder) -> None:
        try:
            origin = _with_header(origin, record)
            if record.value is None:
                metrics.EVENTS.labels("other", "skipped").inc()
            elif len(record.value) > MAX_RECORD_BYTES:
                raise BadInputError(f"the record is over {MAX_RECORD_BYTES // MIB} MiB; split it")
            else:
                decoder.add_record(record.value, origin)
        except BadInputError as error:
            decoder.refuse(origin, str(error))

    async def _send(self, decoded: Decoded) -> int:
        now = time.time()
        parcels = {batch.cluster: formats.Parcel(batch, now) for batch in decoded.batches}
        for fault in decoded.faults:
            parcel = parcels.get(fault.cluster) or parcels.setdefault(
                fault.cluster, formats.Parcel(Batch(fault.cluster), now)
            )
            parcel.rejected, parcel.last_reason = parcel.rejected + fault.lost, f"{fault.origin.topic}: {fault.reason}"
        for cluster, parcel in parcels.items():
            envelope = {"key": cluster.encode(), "partition": partition_of(cluster, self._partitions)}
            for value in formats.parcel_values(parcel):
                await self._sender.send(self._broker.topic(topics.BATCHES), value, **envelope)
        for fault in self._rejections.admitted(decoded.faults):
            message = fault.message(fault.origin.time or now)
            await self._sender.send(self._broker.topic(topics.REJECTED), message.encode(), key=message.id.encode())
        metrics.EVENTS.labels("other", "skipped").inc(decoded.skipped)
        metrics.EVENTS.labels("other", "rejected").inc(sum(fault.lost for fault in decoded.faults))
        return len(decoded.faults)


def _with_header(origin: Origin, record: ConsumerRecord) -> Origin:
    for key, value in record.headers:
        if key == "cluster" and value:
            origin = origin._replace(cluster=fields.cluster_name(value.decode(errors="surrogateescape")))
    return origin


async def _commit(consumer: AIOKafkaConsumer, committed: dict[TopicPartition, int]) -> dict[TopicPartition, int]:
    """Positions, not the offsets of records, since a transaction's marker can be the last thing in a partition."""
    # After a rebalance, the partition's next reader repeats the round, which is harmless.
    with contextlib.suppress(errors.CommitFailedError, errors.IllegalStateError):
        positions = {partition: await consumer.position(partition) for partition in consumer.assignment()}
        if positions and positions != committed:
            await consumer.commit(positions)
        return positions
    return {}


def _behind(consumer: AIOKafkaConsumer, positions: dict[TopicPartition, int]) -> bool:
    return any((consumer.highwater(at) or 0) > positions[at] for at in consumer.assignment() & positions.keys())


class _Rejections:
    """Lets faults through at a bounded rate. The rest are counted, and reported together by topic."""

    def __init__(self) -> None:
        self._allowance = float(REJECTION_BURST)
        self._refilled = time.monotonic()
        self._summarised = 0.0
        self._lost: Counter[str] = Counter()
        self._unpublished: Counter[str] = Counter()
        self._last: dict[str, Fault] = {}

    def admitted(self, faults: list[Fault]) -> list[Fault]:
        now = time.monotonic()
        self._allowance = min(self._allowance + (now - self._refilled) * REJECTIONS_PER_SECOND, REJECTION_BURST)
        self._refilled, admitted = now, faults[: int(self._allowance)]
        self._allowance -= len(admitted)
        for number, fault in enumerate(faults):
            self._last[fault.origin.topic] = fault
            self._lost[fault.origin.topic] += fault.lost
            self._unpublished[fault.origin.topic] += fault.lost if number >= len(admitted) else 0
        if self._last and now > self._summarised + _SUMMARY_SECONDS:
            for topic, last in self._last.items():
                log.warning("input rejected", topic=topic, count=self._lost[topic], last_reason=last.reason)
                if lost := self._unpublished[topic]:
                    reason = f"too many bad records to list one by one; the last: {last.reason}"
                    admitted.append(Fault(Origin(topic), last.cluster, reason, lost))
            self._summarised, self._lost, self._unpublished, self._last = now, Counter(), Counter(), {}
        return admitted
