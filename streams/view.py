"""What an advisor is shown at a sweep, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass

from streams.cluster.snapshot import Snapshot
from streams.events.base import Message
from streams.windows.history import History

Sections = dict[str, Mapping[str, Message]]
"""For each section, all of its live messages by id. A section's name is its topic, with or without `/suffix`.

An id that leaves its section is withdrawn; an alert is resolved. A section that is left out stays as published. But a
new advisor must give every section at its first sweep, or, if it has a suffix, by the time the input settles.

A suffix of digits is an hour since 1970. Such a section is closed, with its messages standing, once `View.first_hour`
passes it. A message that is the very object given last time costs nothing to compare.
"""


@dataclass(frozen=True, slots=True)
class View:
    """Advice is a pure function of this and the settings. An advisor may cache, but a new one must answer the same."""

    cluster: str
    now: float
    """The cluster's newest event, in Unix seconds."""
    since: float
    """The cluster's first event."""
    first_hour: int
    """Deleted objects are known from this hour since 1970 on, so earlier hours can no longer be billed."""
    snapshot: Snapshot
    history: History
    objects_changed_from: float
    """The earliest time of an object sighted since the last sweep; infinite if none was, and 0 at a first sweep."""
    exact: bool
    """Whether heartbeats are due. If not, a message whose gist is unchanged may be the old object."""
    settled: bool
    """Whether the input has paused or ended, so that every field of every message must be up to date."""
