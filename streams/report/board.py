"""What a reader of the output topics is left with: the latest message of each key."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from streams.events.base import Message
from streams.events.costs import Cost
from streams.events.outputs import MODELS
from streams.events.rejected import Rejected
from streams.events.sizing import Replicas, Resources
from streams.report.clusters import Cluster

COST_HOURS = {"cluster": 35 * 24, "idle": 35 * 24}
"""How many of its newest hours each scope keeps. The others, of which there can be millions, keep one."""
MAX_REJECTED = 1000


class Board:
    def __init__(self) -> None:
        self.clusters: dict[str, Cluster] = {}
        self._held: dict[str, tuple[Message, bytes]] = {}
        self._cost_hours: defaultdict[tuple[str, str], dict[datetime, set[str]]] = defaultdict(dict)
        self._rejected: dict[str, None] = {}

    def put(self, key: str, value: bytes | None) -> None:
        """None withdraws the key. Raises ValueError, and withdraws it too, if the value is no message of ours."""
        self._remove([key])
        # A newer worker may publish further types.
        if value is None or not (model := MODELS.get(key.partition("/")[0])):
            return
        message = _without_series(model.model_validate_json(value))
        self._remove([message.id])
        if message.cluster not in self.clusters:
            self.clusters[message.cluster] = Cluster(message.cluster)
        self.clusters[message.cluster].put(message)
        self._held[message.id] = message, value
        self._remove(self._crowded_out_by(message))

    def messages(self) -> list[Message]:
        return [message for message, _ in self._held.values()]

    def value(self, message: Message) -> bytes:
        """The whole message, as published."""
        return self._held[message.id][1]

    def _crowded_out_by(self, message: Message) -> Iterable[str]:
        if isinstance(message, Cost):
            hours = self._cost_hours[message.cluster, message.scope]
            hours.setdefault(message.start, set()).add(message.id)
            return hours.pop(min(hours)) if len(hours) > COST_HOURS.get(message.scope, 1) else ()
        if isinstance(message, Rejected):
            self._rejected[message.id] = None
            return [next(iter(self._rejected))] if len(self._rejected) > MAX_REJECTED else ()
        return ()

    def _remove(self, keys: Iterable[str]) -> None:
        for key in keys:
            if held := self._held.pop(key, None):
                self._rejected.pop(key, None)
                cluster = self.clusters[held[0].cluster]
                cluster.remove(held[0])
                if cluster.empty:
                    del self.clusters[cluster.name]


def _without_series(message: Message) -> Message:
    """As Python objects they would be most of the memory. `Board.value` still has them."""
    if isinstance(message, Resources):
        containers = [container.model_copy(update={"usage": None}) for container in message.containers]
        return message.model_copy(update={"containers": containers, "demand": None, "updates": []})
    return message.model_copy(update={"schedule": None}) if isinstance(message, Replicas) else message
