"""Prometheus' HTTP API, which Thanos, Mimir and VictoriaMetrics also serve."""

import asyncio
import contextlib
import re
import ssl
from collections.abc import AsyncIterator
from http import HTTPStatus
from pathlib import Path
from typing import Any, Generic, TypeVar

import aiohttp
import msgspec
import numpy as np
from yarl import URL

from streams.logs import log
from streams.sources.destination import SourceError
from streams.units import MIB
from streams.windows.samples import Floats

T = TypeVar("T")

MAX_ANSWER_BYTES = 32 * MIB
PAUSES_SECONDS = (1, 2, 4, 8, 16, 32)
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=150)  # Prometheus gives a query two minutes
_PASSING = (429, 500, 502, 503, 504)
_OVER_A_LIMIT = re.compile(r"too many|exceed|limit|timed out", re.I)


class TooLargeError(SourceError):
    """A smaller query may succeed."""


class Series(msgspec.Struct):
    metric: dict[str, str]
    values: msgspec.Raw = msgspec.Raw(b"[]")

    def points(self) -> Floats:
        """Rows of time and value. Parsed as Python objects, they would take most of a backfill's time and memory."""
        try:
            return np.fromstring(bytes(self.values).translate(None, b'[]" \t\r\n'), sep=",").reshape(-1, 2)
        except ValueError:
            raise SourceError("Prometheus answers with a point that is not a time and a number") from None


class _Result(msgspec.Struct):
    result: list[Series]


class _Answer(msgspec.Struct, Generic[T]):
    data: T
    warnings: list[str] = []
    """Prometheus and Thanos say here that a store did not answer."""
    is_partial: bool = msgspec.field(default=False, name="isPartial")
    """VictoriaMetrics says it here."""


class Prometheus:
    def __init__(self, url: URL, session: aiohttp.ClientSession) -> None:
        self._url, self._session = url, session
        self._name = f"Prometheus at {url.with_user(None).with_query(None)}"
        self._has_answered = False

    async def query(self, expression: str, time: float) -> list[Series]:
        form = {"query": expression, "time": time}
        return (await self._call("POST", "query", _Answer[_Result], data=form)).result

    async def label_values(self, label: str, selector: str, start: float, end: float) -> list[str]:
        query = {"match[]": selector, "start": start, "end": end}
        return await self._call("GET", f"label/{label}/values", _Answer[list[str] | None], params=query) or []

    async def _call(self, method: str, path: str, shape: type[_Answer[T]], **request: Any) -> T:
        url = (self._url / "api/v1" / path).with_query(self._url.query)
        for pause in (*PAUSES_SECONDS, None):
            try:
                # A redirect could carry the headers, and so a secret, to another host.
                async with self._session.request(method, url, allow_redirects=False, **request) as response:
                    self._has_answered, body = True, await self._body(response)
                if response.status != HTTPStatus.OK:
                    problem = self._refusal(response.status, body)
                elif (answer := self._decoded(body, shape)).warnings or answer.is_partial:
                    # What is left out may be the peak, and advice would cut below it.
                    problem = f"{self._name} gives only part of the history {''.join(answer.warnings[:1])[:300]!r}"
                else:
                    return answer.data
            except (aiohttp.ClientError, OSError) as error:
                problem = f"cannot reach {self._name}: {_cause(error)}"
            if pause is None or not self._has_answered:
                break
            log.warning("trying again", seconds=pause, error=problem)
            await asyncio.sleep(pause)
        raise SourceError(problem)

    async def _body(self, response: aiohttp.ClientResponse) -> bytearray:
        body = bytearray()
        async for data in response.content.iter_any():
            body += data
            if len(body) > MAX_ANSWER_BYTES:
                raise TooLargeError(f"{self._name} answers with over {MAX_ANSWER_BYTES // MIB} MiB")
        return body

    def _decoded(self, body: bytearray, shape: type[_Answer[T]]) -> _Answer[T]:
        try:
            return msgspec.json.decode(body, type=shape)
        except ValueError:
            raise SourceError(f"{self._name} does not answer as Prometheus does; check the address") from None

    def _refusal(self, status: int, body: bytearray) -> str:
        """The words for one that may pass. Any other is raised."""
        cause = ""
        with contextlib.suppress(ValueError, LookupError, TypeError):
            cause = repr(msgspec.json.decode(body)["error"][:300])
        problem = f"{self._name} answers {status} {cause}".strip()
        if status != HTTPStatus.TOO_MANY_REQUESTS and _OVER_A_LIMIT.search(cause):
            raise TooLargeError(problem)
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise SourceError(f"{problem}; give the right credentials with --header")
        if status not in _PASSING:
            raise SourceError(problem if cause else f"{problem}; give the address that /api/v1/query lies under")
        return problem


def _cause(error: Exception) -> str:
    """Not the error's own text, which may hold the address with its password."""
    if isinstance(error, aiohttp.ClientConnectorError):
        return "connection refused" if isinstance(error.os_error, ConnectionRefusedError) else str(error.os_error)
    return "it hung up, did not answer, or does not speak HTTP"


@contextlib.asynccontextmanager
async def connected(url: URL, headers: dict[str, str], ca_file: Path | None) -> AsyncIterator[Prometheus]:
    try:
        trusted = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise SourceError(f"cannot load {ca_file}: {error.strerror}") from None
    connector = aiohttp.TCPConnector(ssl=trusted)
    async with aiohttp.ClientSession(connector=connector, headers=headers, timeout=_TIMEOUT, trust_env=True) as session:
        yield Prometheus(url, session)
