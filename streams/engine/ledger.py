"""What has been published for one cluster, and so what is news."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import msgspec
import orjson

from streams import packing
from streams.events.alerts import Alert
from streams.events.base import Advice, Message, moment
from streams.packing import Packed
from streams.units import HOUR, MINUTE
from streams.view import Sections

HEARTBEAT_SECONDS = 30 * MINUTE
"""Every message is brought up to date this often, in event time. Advice must be valid for longer."""
_OPEN_HOURS = 3


class Entry(msgspec.Struct, array_like=True, frozen=True, gc=False):
    type: str
    gist: bytes = b""
    """Digests. The gist is empty for a message that was only found on the topic."""
    whole: bytes = b""
    renew_at: float = math.inf
    firing: bytes = b""
    """A firing alert in full, from which its resolution is made."""


Entries = dict[str, Entry]
"""By id."""


def hour_of(section: str) -> int | None:
    suffix = section.partition("/")[2]
    return int(suffix) if suffix.isdigit() else None


class Publication(NamedTuple):
    section: str
    id: str
    type: str
    time: float
    message: Message | None
    value: bytes | None
    """None withdraws the id."""

    @property
    def topic(self) -> str:
        return self.section.partition("/")[0]


def _digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=8).digest()


class Ledger:
    def __init__(self) -> None:
        self._entries: dict[str, Entries] = {}
        """By section, least recently used first."""
        self._packed: dict[str, Packed] = {}
        """Past hours' sections, which are many and rarely change."""
        self._shown: dict[str, Mapping[str, Message]] = {}
        self._held_back: dict[str, dict[str, Message]] = {}
        self._unsaved: set[str] = set()

    def news(self, sections: Sections, now: float, settled: bool) -> Iterator[Publication]:
        """Real changes and due heartbeats; once the input has `settled`, whatever differs at all.

        Each counts as published once it is yielded.
        """
        for name, messages in sections.items():
            yield from self._section(name, messages, now, settled)
        if settled:
            for name in sorted(self._held_back.keys() - sections.keys()):
                self._opened(name)
                yield from filter(None, (self._compare(name, m, now, settled) for m in self._held_back[name].values()))
            self._held_back.clear()

    def _opened(self, name: str) -> Entries:
        packed = self._packed.pop(name, None)
        self._entries[name] = packing.unpack(packed, Entries) if packed else self._entries.pop(name, {})
        for old in [section for section in self._entries if hour_of(section)][:-_OPEN_HOURS]:
            if entries := self._entries.pop(old):
                self._packed[old] = packing.pack(entries)
        return self._entries[name]

    def _section(self, name: str, messages: Mapping[str, Message], now: float, settled: bool) -> Iterator[Publication]:
        past = hour_of(name) not in (None, now // HOUR)  # such messages no longer drift, so none need be held back
        entries, shown = self._opened(name), {} if settled else self._shown.get(name, {})
        held_back = self._held_back.setdefault(name, {})
        for key, message in messages.items():
            if shown.get(key) is not message:
                if publication := self._compare(name, message, now, settled or past):
                    held_back.pop(key, None)
                    yield publication
                else:
                    held_back[key] = message
        for key in sorted(entries.keys() - messages.keys()) if len(entries) != len(messages) else ():
            entry = entries.pop(key)
            held_back.pop(key, None)
            self._unsaved.add(name)
            resolution = Alert.model_validate_json(entry.firing).resolved(moment(now)) if entry.firing else None
            yield Publication(name, key, entry.type, now, resolution, resolution.encode() if resolution else None)
        if not hour_of(name):
            self._shown[name] = dict(messages)
        elif past:
            del self._held_back[name]

    def _compare(self, section: str, message: Message, now: float, settled: bool) -> Publication | None:
        entry, gist = self._entries[section].get(message.id), _digest(message.gist())
        if entry and entry.gist == gist and now < entry.renew_at and not settled:
            return None
        value = message.encode()
        if entry and entry.whole == _digest(value):
            return None
        valid_until = message.valid_until.timestamp() if isinstance(message, Advice) else now + 2 * HEARTBEAT_SECONDS
        firing = value if isinstance(message, Alert) else b""
        # The last sweep of the heartbeat before `valid_until` must already renew it.
        renew_at = valid_until - 1.5 * HEARTBEAT_SECONDS
        self._entries[section][message.id] = Entry(message.type, gist, _digest(value), renew_at, firing)
        self._unsaved.add(section)
        return Publication(section, message.id, message.type, now, message, value)

    def holds(self, section: str, key: str) -> bool:
        return key in self._opened(section)

    def observe(self, section: str, key: str, value: bytes | None) -> bool:
        """Takes note of what the topic holds for an id. Says whether that differs from what was believed."""
        entries, found = self._opened(section), None
        if value is not None:
            fields = orjson.loads(value)
            if fields.get("status") != "resolved":
                found = Entry(fields["type"], whole=_digest(value), firing=value if fields["type"] == "alert" else b"")
        believed = entries.get(key)
        if (found and found.whole) == (believed and believed.whole):
            return False
        entries.pop(key, None)
        entries.update({key: found} if found else {})
        self._shown.pop(section, None)
        self._unsaved.add(section)
        return True

    def close(self, before_hour: int) -> None:
        """Forgets the sections of earlier hours, and leaves their messages standing."""
        self.drop(lambda name: (hour_of(name) or before_hour) < before_hour)

    def drop(self, unwanted: Callable[[str], bool]) -> None:
        for name in [*self._entries, *self._packed]:
            if unwanted(name):
                self._shown.pop(name, None)
                self._entries.pop(name, None)
                self._packed.pop(name, None)
                self._held_back.pop(name, None)
                self._unsaved.add(name)

    @property
    def sections(self) -> list[str]:
        """Those with anything in them."""
        return [name for name, entries in self._entries.items() if entries] + list(self._packed)

    def save(self) -> dict[str, Packed | None]:
        """The sections that changed since the last call; None for one that is gone."""
        unsaved, self._unsaved = self._unsaved, set()
        opened = self._entries
        return {name: packing.pack(opened[name]) if opened.get(name) else self._packed.get(name) for name in unsaved}

    def load(self, name: str, part: Packed) -> None:
        self._packed[name] = part
