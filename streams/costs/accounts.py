"""Who pays."""

from typing import Any, NamedTuple

from streams.cluster.controllers import Controller, Namespace
from streams.cluster.metadata import Object
from streams.cluster.sightings import sighted
from streams.cluster.snapshot import Life, Snapshot, WorkloadKey


class Account(NamedTuple):
    """The pods of one workload that agree in the configured labels."""

    namespace: str
    workload: str
    """As `namespace/Kind/name`."""
    labels: tuple[tuple[str, str], ...]
    """Each configured key with its value, which is empty where nothing sets it."""

    def of(self, item: Object) -> "Account":
        """With the object's own labels in front."""
        if not self.labels:
            return self
        own = item.metadata.labels
        return self._replace(labels=tuple((key, own.get(key, value)) for key, value in self.labels))


class Accounts(dict[WorkloadKey, Account]):
    """Each workload's account, with the labels of its controller, else of its namespace."""

    def __init__(self, snapshot: Snapshot, label_keys: tuple[str, ...]) -> None:
        self._controllers = snapshot.controllers
        self._namespaces = {life.object.metadata.name: life for life in snapshot.lives(Namespace)}
        self._blank = tuple((key, "") for key in dict.fromkeys(label_keys))

    def __missing__(self, key: WorkloadKey) -> Account:
        account = Account(key.namespace, str(key), self._blank)
        for life in (self._namespaces.get(key.namespace), self._controllers.get(key)):
            account = account.of(life.object) if life else account
        self[key] = account
        return account


def relabelled(snapshot: Snapshot, earlier: Snapshot, label_keys: tuple[str, ...]) -> set[str]:
    """The namespaces and workloads, named as in an account, that now hand other labels down."""

    def labels(lives: tuple[Life[Any], ...]) -> list[str | None]:
        return [lives[-1].object.metadata.labels.get(key) if lives else None for key in label_keys]

    found = set()
    shapes: tuple[type[Object], ...] = (Namespace, Controller) if label_keys else ()
    for shape in shapes:
        before = earlier.namesakes.get(shape, {})
        for (kind, namespace, name), lives in sighted(snapshot, earlier, shape).items():
            if labels(lives) != labels(before.get((kind, namespace, name), ())):
                found.add(name if shape is Namespace else str(WorkloadKey(namespace, kind, name)))
    return found
