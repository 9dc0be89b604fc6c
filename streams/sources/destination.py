"""Where `collect` and `backfill` put their messages: Kafka (`broker.sending`), or a file for `analyze`."""

import gzip
import sys
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol

import orjson

from streams.decoding import rows
from streams.sources import files
from streams.windows.samples import Samples, Source

_ROWS_A_MESSAGE = 4000


class SourceError(Exception):
    """The text is for the user."""


class Destination(Protocol):
    async def write(self, messages: list[Any]) -> None:
        """Returns once they are stored."""

    def written(self, cluster: str | None, source: str) -> AsyncIterator[Any]:
        """Earlier messages in order: at least the cluster's objects from an hour before the last of this `source`."""


class FileDestination:
    """Appends JSON Lines, gzipped if the name ends in .gz. Each write leaves a whole file."""

    def __init__(self, name: str) -> None:
        self._name, self._path, self._zipped = name, Path(name), name.endswith(".gz")
        self._has_past = name != "-" and self._path.is_file() and self._path.stat().st_size > 0
        try:
            if self._has_past:
                with gzip.open(name) if self._zipped else self._path.open("rb") as past:
                    if past.read(2) != b'{"':
                        raise SourceError(f"{name} exists and is not JSON Lines, so nothing can be added to it")
        except (OSError, EOFError) as error:
            raise SourceError(f"cannot add to {name}: {error}") from None
        self._append(b"\n" if self._has_past else b"")  # ends a line that a crash cut short

    async def write(self, messages: list[Any]) -> None:
        self._append(b"".join(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE) for message in messages))

    def _append(self, lines: bytes) -> None:
        try:
            if self._name == "-":
                sys.stdout.buffer.write(lines)
                sys.stdout.buffer.flush()
            else:
                with self._path.open("ab") as file:
                    file.write(gzip.compress(lines, compresslevel=1) if self._zipped and lines else lines)
        except OSError as error:
            raise SourceError(f"cannot write {self._name}: {error.strerror}") from None

    async def written(self, cluster: str | None, source: str) -> AsyncIterator[Any]:
        for _, message in files.messages(self._name) if self._has_past else ():
            yield message


def sample_messages(cluster: str | None, samples: Samples) -> Iterator[dict[str, Any]]:
    sources = [name.split(" ") for name in samples.names]
    for start in range(0, len(samples), _ROWS_A_MESSAGE):
        part = slice(start, start + _ROWS_A_MESSAGE)
        names: Iterable[Any] = zip(*map(sources.__getitem__, samples.codes[part].tolist()), strict=True)
        columns = dict(zip(Source._fields, map(list, names), strict=True))
        amounts = {"time": samples.time, "cpu": samples.cpu_cores, "memory": samples.memory_bytes}
        # orjson writes NaN as null.
        yield named(cluster) | rows.compact(
            columns | {field: column[part].tolist() for field, column in amounts.items()}
        )


def named(cluster: str | None) -> dict[str, Any]:
    return {"cluster": cluster} if cluster else {}
