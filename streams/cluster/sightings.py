"""Which objects to look at again, for whoever keeps something about each of them between snapshots."""

from typing import TypeVar

from streams.cluster.inventory import Name
from streams.cluster.metadata import Object
from streams.cluster.snapshot import Life, Snapshot

T = TypeVar("T", bound=Object)


def sighted(snapshot: Snapshot, earlier: Snapshot | None, shape: type[T]) -> dict[Name, tuple[Life[T], ...]]:
    """The names whose objects may have changed since an earlier snapshot, each with its objects now."""
    now, before = snapshot.namesakes.get(shape, {}), earlier.namesakes.get(shape, {}) if earlier else {}
    if now is before:
        return {}
    if not before:
        return dict(now)
    if (changes := snapshot.changes_since(earlier)) is None:
        changed = {name: lives for name, lives in now.items() if before.get(name) is not lives}
        return changed | {name: () for name in before if name not in now}
    objects = ((old or new)[0].object for changed, old, new in changes if changed is shape and (old or new))
    return {name: now.get(name, ()) for name in ((item.kind, *item.key) for item in objects)}
