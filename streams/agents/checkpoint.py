"""Saves the state of a partition's clusters as one whole, and finds it again."""

from collections.abc import Iterator, Mapping

import msgspec

from streams import packing
from streams.agents.changelog import Changelog
from streams.packing import Packed

Index = dict[str, list[bytes]]
"""The keys of the chunks that hold each named part."""
Changes = Mapping[str, Mapping[str, Packed | None] | None]
"""By cluster, the parts that changed. None is for a part, or a cluster, that is gone."""


class Manifest(msgspec.Struct):
    offset: int = 0
    """The state holds all of the batches topic before this."""
    published: dict[str, int] = msgspec.field(default_factory=dict)
    """The ledgers know each topic of advice before these offsets."""
    clusters: Index = msgspec.field(default_factory=dict)
    """Where each cluster's own index is."""


class IncompleteError(Exception):
    """The newest manifest names a chunk that is not there."""


class Checkpoints:
    def __init__(self, changelog: Changelog) -> None:
        """Trusts only the newest manifest: chunks that it does not name are from a checkpoint that never finished."""
        self._changelog = changelog
        key = changelog.newest("manifest")
        self.manifest = packing.unpack(self._read([key]), Manifest) if key else Manifest()
        self._indexes = {name: packing.unpack(self._read(keys), Index) for name, keys in self.manifest.clusters.items()}

    def parts(self, cluster: str) -> Iterator[tuple[str, Packed]]:
        return ((name, self._read(keys)) for name, keys in self._indexes[cluster].items())

    def _read(self, keys: list[bytes]) -> Packed:
        try:
            return tuple(self._changelog[key] for key in keys)
        except KeyError:
            raise IncompleteError from None

    async def save(self, changes: Changes, offset: int, published: dict[str, int]) -> int:
        """Returns the bytes written. A crash before step 2 ends leaves the last checkpoint whole."""
        # 1. What changed, under new keys.
        await self._changelog.write(chunks := self._chunks(changes))
        # 2. The one record that makes it count.
        self.manifest.offset, self.manifest.published = offset, published
        key, (value,) = self._changelog.new_key("manifest"), packing.pack(self.manifest)
        await self._changelog.write({key: value})
        # 3. Away with all that it does not name.
        indexes = (self.manifest.clusters, *self._indexes.values())
        await self._changelog.keep_only(
            [key, *(chunk for index in indexes for keys in index.values() for chunk in keys)]
        )
        return sum(len(chunk or b"") for chunk in chunks.values())

    def _chunks(self, changes: Changes) -> dict[bytes, bytes | None]:
        rows: dict[bytes, bytes | None] = {}

        def put(index: Index, name: str, packed: Packed | None) -> None:
            index.pop(name, None)
            for value in packed or ():
                index.setdefault(name, []).append(key := self._changelog.new_key("chunk"))
                rows[key] = value

        for cluster, parts in changes.items():
            index = self._indexes.pop(cluster, {})
            if parts is not None:
                self._indexes[cluster] = index
                for name, data in parts.items():
                    put(index, name, data)
            put(self.manifest.clusters, cluster, None if parts is None else packing.pack(index))
        return rows
