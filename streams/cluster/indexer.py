"""Makes each snapshot from the last, with work in proportion to the objects sighted since."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from streams.cluster.controllers import Controller
from streams.cluster.inventory import Inventory, Name
from streams.cluster.metadata import Object
from streams.cluster.pods import Pod
from streams.cluster.snapshot import GO_BETWEENS, Change, Life, Snapshot, Workload, WorkloadKey, inferred_owners
from streams.cluster.startups import startups

_RECENT_SNAPSHOTS = 8


class Indexer:
    def __init__(self, inventory: Inventory, group_label: str | None) -> None:
        self._inventory = inventory
        self._snapshot = Snapshot(group_label)
        self._members: defaultdict[WorkloadKey, dict[Name, list[Life[Pod]]]] = defaultdict(dict)
        """Every owner's pods, whether or not it still is a workload."""

    def snapshot(self) -> Snapshot:
        """The very same as last time, if nothing has changed."""
        if not (changed := self._inventory.take_changes()):
            return self._snapshot
        old = self._snapshot
        self._snapshot = new = replace(old, namesakes=dict(old.namesakes), serial=old.serial + 1)
        found = {shape: {name: self._lives(name) for name in names} for shape, names in changed.items()}
        workloads = self._index_controllers(found.get(Controller, {}))
        pods = self._with_new_owners(found.get(Controller, {}), old) | found.get(Pod, {})
        if pods:
            found[Pod] = pods
            workloads |= self._index_pods(pods, old)
        self._index_workloads(workloads)
        changes = [change for shape, names in found.items() for change in self._index(shape, names)]
        new.recent = (*old.recent, changes)[-_RECENT_SNAPSHOTS:]
        new.last_seen = max([old.last_seen, *(life.last_seen for change in changes for life in change.new)])
        new.sorted_lives = {shape: kept for shape, kept in old.sorted_lives.items() if shape not in found}
        new.sorted_live = {shape: kept for shape, kept in old.sorted_live.items() if shape not in found}
        return new

    def _lives(self, name: Name) -> tuple[Life[Any], ...]:
        return tuple(
            Life(record.latest, record.versions, start, end) for record, start, end in self._inventory.spans(name)
        )

    def _index(self, shape: type[Object], found: dict[Name, tuple[Life[Any], ...]]) -> list[Change]:
        names = self._snapshot.namesakes[shape] = dict(self._snapshot.namesakes.get(shape, {}))
        changes = [Change(shape, names.get(name, ()), lives) for name, lives in found.items()]
        for name, lives in found.items():
            _put(names, name, lives)
        return changes

    def _index_controllers(self, found: dict[Name, tuple[Life[Any], ...]]) -> set[WorkloadKey]:
        keys, new = set(), self._snapshot
        new.controllers = dict(new.controllers) if found else new.controllers
        for (kind, namespace, name), lives in found.items():
            keys.add(key := WorkloadKey(namespace, kind, name))
            _put(new.controllers, key, lives[-1] if lives else None)
        return keys

    def _with_new_owners(self, controllers: Iterable[Name], old: Snapshot) -> dict[Name, tuple[Life[Any], ...]]:
        """The pods whose owner has changed because a go-between came, went or was adopted."""
        moved, new = {}, self._snapshot
        for key in (WorkloadKey(namespace, kind, name) for kind, namespace, name in controllers if kind in GO_BETWEENS):
            before, after = old.controllers.get(key), new.controllers.get(key)
            above = before and before.object.metadata.controller
            if before and after and above == after.object.metadata.controller:
                continue
            for owner in [WorkloadKey(key.namespace, above.kind, above.name)] if above else inferred_owners(key):
                for name, lives in self._members.get(owner, {}).items():
                    if any(new.owner(life.object) != owner for life in lives):
                        moved[name] = self._lives(name)
        return moved

    def _index_pods(self, found: dict[Name, tuple[Life[Any], ...]], old: Snapshot) -> set[WorkloadKey]:
        new, known, touched = self._snapshot, old.namesakes.get(Pod, {}), set[WorkloadKey]()
        new.live_pods, new.owners, new.startups = dict(old.live_pods), dict(old.owners), dict(old.startups)
        for name, lives in found.items():
            for life in known.get(name, ()):
                assert life.owner
                touched.add(life.owner)
                self._members[life.owner].pop(name, None)
            for life in lives:
                life.owner = new.owner(life.object)
                touched.add(life.owner)
                self._members[life.owner].setdefault(name, []).append(life)
            key, newest = name[1:], lives[-1] if lives else None
            _put(new.live_pods, key, newest.object if newest and newest.alive else None)
            _put(new.owners, key, newest and newest.owner)
            _put(new.startups, key, [span for life in lives for span in startups(life)])
        return touched

    def _index_workloads(self, keys: set[WorkloadKey]) -> None:
        if keys:
            old = self._snapshot.workloads
            workloads = dict(old)
            for key in keys:
                _put(workloads, key, self._workload(key))
            added = any(key in workloads and key not in old for key in keys)
            self._snapshot.workloads = {key: workloads[key] for key in sorted(workloads)} if added else workloads

    def _workload(self, key: WorkloadKey) -> Workload | None:
        if not (members := self._members[key]):
            del self._members[key]
        lives = [life for name in sorted(members) for life in members[name]]
        pods = [life.object for life in lives if life.alive and not life.object.finished]
        own = self._snapshot.controllers.get(key)
        acts_for_another = own and key.kind in GO_BETWEENS and own.object.metadata.controller
        if not (own.alive and not acts_for_another if own else pods):
            return None
        last_seen = max([own.last_seen if own else 0, *(life.last_seen for life in lives)])
        return Workload(key, own.object if own else None, pods, lives, last_seen)


def _put(mapping: dict[Any, Any], key: object, value: object) -> None:
    """An empty value takes the key out."""
    if value:
        mapping[key] = value
    else:
        mapping.pop(key, None)
