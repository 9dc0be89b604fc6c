"""Lists and watches one kind of object, and sends on only the fields that advice uses."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import NamedTuple

import msgspec
import orjson

from streams.cluster.metadata import IGNORE
from streams.decoding import objects
from streams.decoding.batch import BadInputError, Origin
from streams.logs import log
from streams.sources.destination import Destination
from streams.sources.kubernetes_api import Api, ApiError, Json
from streams.units import MINUTE

_RELIST_SECONDS = 30 * MINUTE  # well under the hour that `Destination.written` gives back
_WATCH_SECONDS = 5 * MINUTE
_ITEMS_A_LIST = 200
_LONGEST_PAUSE_SECONDS = 8
_LONGEST_PAUSE_WITHOUT_SECONDS = MINUTE
_FORBIDDEN_SECONDS = 5 * MINUTE  # a starting server forbids everything until it has loaded its roles
LACKING = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
_ORIGIN = Origin("cluster")


class Resource(NamedTuple):
    api_version: str
    plural: str
    namespace: str = ""
    """Empty for all."""

    @property
    def path(self) -> str:
        scope = f"/namespaces/{self.namespace}" if self.namespace and self.plural != "namespaces" else ""
        return f"/{'apis' if '/' in self.api_version else 'api'}/{self.api_version}{scope}/{self.plural}"

    @property
    def query(self) -> Json:
        return (
            {"fieldSelector": f"metadata.name={self.namespace}"}
            if self.namespace and self.plural == "namespaces"
            else {}
        )

    def __str__(self) -> str:
        return f"{self.api_version}/{self.plural}" + (f" in {self.namespace}" if self.namespace else "")


class _Sent(NamedTuple):
    item: orjson.Fragment
    digest: int = 0
    """Of all but the resource version."""


class Follower:
    def __init__(
        self, api: Api, destination: Destination, resource: Resource, envelope: Json, unguarded: Callable[[], bool]
    ) -> None:
        """Every message gets the fields of `envelope`. While `unguarded`, objects are marked as ignored."""
        self.resource = resource
        self._api, self._destination, self._envelope = api, destination, envelope
        self._live: dict[str, _Sent] = {}
        self._version: str | None = None
        self._listed = self._time = 0.0
        self._forbidden_since = math.inf
        self._may_watch = True
        self.trouble: int | None = None
        """The status of the last failure, until the next success."""
        self._unguarded, self._ignoring = unguarded, False

    def __len__(self) -> int:
        return len(self._live)

    @property
    def forbidden(self) -> bool:
        """Whether what was sent of these objects, if anything, can no longer be trusted."""
        return time.monotonic() >= self._forbidden_since + (_FORBIDDEN_SECONDS if self._listed else 0)

    def recall(self, message: Json) -> None:
        """Takes note of what an earlier run sent, so that the first listing shows what was deleted meanwhile."""
        match message:
            case {"type": "DELETED", "object": {"metadata": {"uid": str(uid)}}}:
                self._live.pop(uid, None)
            case {"object": {"metadata": {"uid": str(uid)}} as item}:
                self._live[uid] = _Sent(orjson.Fragment(msgspec.json.encode(item)))
            case {"items": list(items)}:
                for item in items:
                    self.recall({"object": item})

    async def relist(self) -> None:
        """Nothing is sent until the last page is in, since objects that a listing leaves out expire."""
        began, ignoring, present, found = self._now(), self._unguarded(), set(), {}
        async for page in self._api.pages(self.resource.path, self.resource.query):
            envelope = {"kind": page["kind"].removesuffix("List"), "apiVersion": page["apiVersion"]}
            for item in page["items"] or ():
                present.add(uid := item["metadata"]["uid"])
                if trimmed := _trimmed(item, envelope, ignoring):
                    found[uid] = trimmed
        items = [sent.item for sent in found.values()]
        stamp = self._envelope | {"time": began}
        gone = [
            stamp | {"type": "DELETED", "object": sent.item} for uid, sent in self._live.items() if uid not in present
        ]
        await self._destination.write(gone)
        for start in range(0, len(items), _ITEMS_A_LIST):
            some = items[start : start + _ITEMS_A_LIST]
            # A List speaks for the whole cluster, so one namespace's objects go as events.
            events = [stamp | {"type": "ADDED", "object": item} for item in some if self.resource.namespace]
            await self._destination.write(events or [stamp | {"apiVersion": "v1", "kind": "List", "items": some}])
        self._live = {uid: sent for uid, sent in self._live.items() if uid in present} | found
        self._version, self._listed = page["metadata"]["resourceVersion"], time.monotonic()
        self._ignoring = ignoring
        self._recovered()

    async def follow(self) -> None:
        pause = 1.0
        while True:
            began = time.monotonic()
            try:
                outdated = began > self._listed + _RELIST_SECONDS or self._ignoring != self._unguarded()
                if self._version is None or outdated:
                    self._version = None
                    await self.relist()
                await self._watch()
                self._recovered()
                self._may_watch, pause = True, 1.0
            except ApiError as error:
                pause = 1.0 if time.monotonic() - began > MINUTE else pause
                longest = _LONGEST_PAUSE_WITHOUT_SECONDS if error.status in LACKING else _LONGEST_PAUSE_SECONDS
                # After a restore from backup, the server may find our version too new, and not only too old.
                expired = error.status in (HTTPStatus.GONE, HTTPStatus.GATEWAY_TIMEOUT)
                if expired:
                    self._version = None
                elif error.status == HTTPStatus.FORBIDDEN and self._version is not None:
                    self._watch_refused()
                else:
                    self.report(error)
                await asyncio.sleep(pause)
                pause = min(pause * 2, longest)
            await asyncio.sleep(began + 1 - time.monotonic())

    def report(self, error: ApiError) -> None:
        """Logs a trouble when it starts."""
        # Only an answer that needs the right shows that it is back. An outage does not.
        if error.status == HTTPStatus.FORBIDDEN:
            self._forbidden_since = min(self._forbidden_since, time.monotonic())
        elif error.status == HTTPStatus.NOT_FOUND:
            self._forbidden_since = math.inf
        if error.status != self.trouble:
            if error.status == HTTPStatus.NOT_FOUND:
                log.info("the cluster has no such resource", resource=str(self.resource))
            elif error.status == HTTPStatus.FORBIDDEN:
                log.warning("forbidden; allow list and watch", resource=str(self.resource))
            else:
                log.warning("trying again", resource=str(self.resource), error=str(error))
        self.trouble = error.status

    def _watch_refused(self) -> None:
        """No trouble as long as listings work."""
        if self._may_watch:
            log.warning("may not watch, so it is listed every minute", resource=str(self.resource))
        self._may_watch, self._version = False, None

    def _recovered(self) -> None:
        if self.trouble is not None:
            log.info("following again", resource=str(self.resource))
        self.trouble, self._forbidden_since = None, math.inf

    async def _watch(self) -> None:
        assert self._version is not None
        seconds = max(min(math.ceil(self._listed + _RELIST_SECONDS - time.monotonic()), _WATCH_SECONDS), 1)
        watch = self._api.watch(self.resource.path, self.resource.query, self._version, seconds)
        async with contextlib.aclosing(watch):
            async for events in watch:
                await self._destination.write([message for event in events if (message := self._news(event))])
                if events:
                    self._version = events[-1]["object"]["metadata"]["resourceVersion"]
                    self._recovered()

    def _news(self, event: Json) -> Json | None:
        if event["type"] == "BOOKMARK":
            return None
        uid = event["object"]["metadata"]["uid"]
        before = self._live.pop(uid, None)
        if not (sent := _trimmed(event["object"], {}, self._ignoring) or before):
            return None
        if event["type"] != "DELETED":
            self._live[uid] = sent
            if before and before.digest == sent.digest:
                return None
        return self._envelope | {"time": self._now(), "type": event["type"], "object": sent.item}

    def _now(self) -> float:
        """Times put an object's versions in order, so they never go back."""
        self._time = max(self._time, round(time.time(), 3))
        return self._time


def _trimmed(item: Json, envelope: Json, ignored: bool) -> _Sent | None:
    try:
        seen = objects.sighting(item, "list", envelope, None, _ORIGIN)
    except BadInputError as error:
        metadata = item["metadata"]
        log.warning("object left out", namespace=metadata.get("namespace"), name=metadata["name"], reason=str(error))
        return None
    if not seen:
        return None
    if ignored:
        seen.object.metadata.annotations = seen.object.metadata.annotations | {IGNORE: "true"}
    # Not orjson, whose bytes keep kilobytes of spare room each.
    return _Sent(orjson.Fragment(msgspec.json.encode(objects.as_served(seen))), hash(msgspec.json.encode(seen.object)))
