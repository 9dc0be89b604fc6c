"""The Faust app: one table of state, and one agent that hands each batch to its partition."""

import asyncio
from collections import Counter
from collections.abc import Callable
from typing import Any

import faust
from faust.types import TP, EventT, StreamT

from streams.agents.intake import SESSION_SECONDS
from streams.broker import topics
from streams.broker.client import REQUEST_SECONDS, Broker
from streams.units import MIB


class _App(faust.App):
    async def on_first_start(self) -> None:
        """Faust would make a data folder here. A worker keeps nothing on disk."""


class FaustApp:
    def __init__(self, broker: Broker, partitions: int, deliver: Callable[[int, int, bytes], None]) -> None:
        """`deliver` gets the partition, offset and value of each batch."""
        self.assigned: set[int] = set()
        """Partitions that are this worker's, unless a rebalance has taken them and it has not yet heard."""
        self.restored_to: Counter[int] = Counter()
        """By partition, the offset before which Faust has put the changelog into the table."""
        self._deliver = deliver
        self._batches = broker.topic(topics.BATCHES)
        self._app = app = _App(
            broker.prefix,
            broker=[f"kafka://{address}" for address in broker.addresses],
            broker_client_id="kubetide",
            broker_credentials=_credentials(broker),
            broker_heartbeat_interval=1,
            broker_request_timeout=REQUEST_SECONDS,
            broker_session_timeout=SESSION_SECONDS,
            broker_rebalance_timeout=SESSION_SECONDS,
            consumer_max_fetch_size=4 * MIB,
            env_prefix="KUBETIDE_FAUST_",  # or a stray BROKER_URL would win over these
            loop=asyncio.get_running_loop(),
            producer_max_request_size=MIB,
            producer_request_timeout=REQUEST_SECONDS,
            store="memory://",
            stream_buffer_maxsize=64,
            stream_wait_empty=False,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            topic_partitions=partitions,
            web_enabled=False,
        )
        raw: dict[str, Any] = {"key_type": bytes, "value_type": bytes, "partitions": partitions}
        serializers: dict[str, Any] = {"key_serializer": "raw", "value_serializer": "raw"}
        changelog = app.topic(broker.topic(topics.STATE), acks=False, allow_empty=True, **raw, **serializers)
        self.table = app.Table("state", changelog_topic=changelog, on_changelog_event=self._restored, **raw)
        app.agent(app.topic(self._batches, **raw, **serializers), name="clusters")(self._agent)
        app.on_partitions_assigned.connect(self._on_assigned)
        app.on_rebalance_complete.connect(self._on_recovered)

    async def _agent(self, stream: StreamT[bytes]) -> None:
        async for event in stream.events():
            self._deliver(event.message.partition, event.message.offset, event.message.value or b"")

    async def _restored(self, event: EventT[Any]) -> None:
        self.restored_to[event.message.partition] = event.message.offset + 1

    async def _on_assigned(self, _app: Any, /, *arguments: Any, **_: Any) -> None:
        assigned: set[TP] = arguments[0]
        numbers = {place.partition for place in assigned if place.topic == self._batches}
        for lost in self.assigned - numbers:
            del self.restored_to[lost]
        self.assigned = numbers

    async def _on_recovered(self, *_: object, **__: object) -> None:
        # Faust empties its queues after it has resumed fetching, which would drop records.
        self._app.consumer.stop_flow()

    @property
    def recovered(self) -> bool:
        """Whether the worker is in the group, and the table holds its partitions."""
        return self._app.rebalancing_count > 0 and not self._app.rebalancing

    async def run(self) -> None:
        """Raises whatever makes Faust give up."""
        await self._app.start()
        while not (self._app.crashed or self._app.should_stop):
            await asyncio.sleep(0.2)
        raise ConnectionError(f"Faust stopped: {self._app.crash_reason!r}")

    async def stop(self) -> None:
        await self._app.stop()


def _credentials(broker: Broker) -> faust.SASLCredentials | faust.SSLCredentials | None:
    """Faust ignores its `ssl_context` setting once there are credentials, so the context goes inside them."""
    settings = broker.settings
    if settings.password:
        return faust.SASLCredentials(
            username=settings.username,
            password=settings.password.get_secret_value(),
            mechanism=settings.sasl_mechanism,
            ssl_context=broker.tls,
        )
    return faust.SSLCredentials(broker.tls) if broker.tls else None
