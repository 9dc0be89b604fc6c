"""The topics that kubetide needs, and making or checking them."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from streams.broker.client import Broker, BrokerError
from streams.logs import log
from streams.units import DAY, MIB

METRICS, OBJECTS, REJECTED, BATCHES, STATE = "metrics", "objects", "rejected", "internal.batches", "internal.state"
ADVICE = ("replicas", "resources", "evictions", "scale-ups", "costs", "alerts")
INPUTS, OUTPUTS, INTERNAL = (METRICS, OBJECTS), (*ADVICE, REJECTED), (BATCHES, STATE)


def _keeping(policy: str, days: int | None = None, segment_hours: int = 24) -> dict[str, str]:
    # Kafka cleans only closed segments, and by default closes one a week.
    config = {"cleanup.policy": policy, "segment.ms": str(segment_hours * 3_600_000)}
    return config | ({"retention.ms": str(days * DAY * 1000)} if days else {})


CONFIGS = {
    **dict.fromkeys((*INPUTS, BATCHES), _keeping("delete", 7)),
    **dict.fromkeys(ADVICE, _keeping("compact", segment_hours=1)),
    **dict.fromkeys(("costs", "alerts"), _keeping("compact,delete", 35)),
    REJECTED: _keeping("delete", 7),
    STATE: _keeping("compact", segment_hours=1) | {"segment.bytes": str(128 * MIB)},
}


class Wanted(NamedTuple):
    name: str
    partitions: int
    config: dict[str, str]


def wanted(broker: Broker, name: str, partitions: int | None = None) -> Wanted:
    return Wanted(
        broker.topic(name), 1 if name == REJECTED else partitions or broker.settings.partitions, CONFIGS[name]
    )


async def existing(admin: AIOKafkaAdminClient) -> dict[str, int]:
    """Partition counts by topic. Asking for a topic by name could make the broker create it, wrongly."""
    ready = (topic for topic in await admin.describe_topics() if all(p["leader"] >= 0 for p in topic["partitions"]))
    return {topic["topic"]: len(topic["partitions"]) for topic in ready if topic["partitions"]}


async def awaited(admin: AIOKafkaAdminClient, names: Iterable[str], seconds: float, advice: str) -> dict[str, int]:
    """Partition counts, once all these topics are there."""
    deadline, names = asyncio.get_running_loop().time() + seconds, set(names)
    while missing := names - (counts := await existing(admin)).keys():
        if asyncio.get_running_loop().time() > deadline:
            raise BrokerError(f"there is no topic {min(missing)}; {advice}")
        await asyncio.sleep(0.2)
    return counts


async def provide_for_writing(broker: Broker) -> None:
    """A cluster's objects share one key, so compaction would leave only the last record of them."""
    await provide(broker, INPUTS, strict=INPUTS)


async def provide(broker: Broker, names: Iterable[str], strict: tuple[str, ...] = INTERNAL) -> dict[str, int]:
    """Creates the missing topics and checks the rest. Returns partition counts by full name.

    A wrong policy on a `strict` topic would lose data, and is an error. On another, it is the owner's choice.
    """
    names = list(names)
    if not broker.settings.manage_topics:
        async with broker.producer() as producer:
            needed = [*map(broker.topic, names), *broker.settings.topics]
            return {topic: len(await producer.partitions_for(topic)) for topic in needed}
    async with broker.admin() as admin:
        counts = await existing(admin)
        partitions = counts.get(broker.topic(STATE)) or counts.get(broker.topic(BATCHES))
        topics = {name: wanted(broker, name, partitions) for name in names}
        await _check(admin, {name: topic for name, topic in topics.items() if topic.name in counts}, strict)
        if missing := [topic for topic in topics.values() if topic.name not in counts]:
            await _create(admin, missing)
        return await awaited(admin, (topic.name for topic in topics.values()), 60, "it has no leader, or is hidden")


async def _create(admin: AIOKafkaAdminClient, topics: list[Wanted]) -> None:
    requests = [NewTopic(topic.name, topic.partitions, 1, topic_configs=topic.config) for topic in topics]
    for request in requests:
        request.replication_factor = -1  # the broker's default, which the constructor refuses
    for name, code, text in (await admin.create_topics(requests)).topic_errors:
        if errors.for_code(code) not in (errors.NoError, errors.TopicAlreadyExistsError):
            problem = text or errors.for_code(code).__name__
            raise BrokerError(f"cannot create topic {name} ({problem}); `kubetide topics` prints what to make")


async def _check(admin: AIOKafkaAdminClient, topics: dict[str, Wanted], strict: tuple[str, ...]) -> None:
    names = {topic.name: name for name, topic in topics.items()}
    for response in await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name) for name in names]):
        for _, _, _, topic, entries in response.resources:
            policy = next((value for key, value, *_ in entries if key == "cleanup.policy"), None)
            right = CONFIGS[names[topic]]["cleanup.policy"]
            if policy and set(policy.split(",")) != set(right.split(",")):
                problem = f"topic {topic} has cleanup.policy={policy}, and needs {right}"
                if names[topic] in strict:
                    raise BrokerError(problem)
                log.warning(problem)
