"""The JSON API. Handlers are coroutines that never wait, so the board cannot change under them."""

import time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import create_model

from streams.events.base import Message, Part, WorkloadRef
from streams.events.outputs import MODELS
from streams.events.sizing import Replicas, Resources
from streams.report import words
from streams.report.workloads import Workload
from streams.web import overview
from streams.web.feed import Feed

# A cluster's name may have slashes, as an ARN does.
_WORKLOAD = "{cluster:path}/{namespace}/{kind}/{name}"


class Problem(Part):
    detail: str


class JointPatch(Part):
    """Both messages' patches as one."""

    type: Literal["strategic", "json"]
    command: str
    """For a POSIX shell."""
    document: str
    """As YAML, for `kubectl patch --patch-file` or kustomize."""


class Detail(Part):
    replicas: Replicas | None
    resources: Resources | None
    patch: JointPatch | None


class Count(Part):
    replicas: int


def json_response(content: bytes) -> Response:
    return Response(content, media_type="application/json")


def require_advice(feed: Feed) -> None:
    if not feed.advice_read.is_set():
        raise HTTPException(503, "still reading the output topics")


def require_live_advice(feed: Feed) -> None:
    """For what a machine acts on."""
    require_advice(feed)
    if feed.state == "cut off":
        raise HTTPException(503, "Kafka does not answer, so the advice may be out of date")


def router(feed: Feed) -> APIRouter:
    errors: dict[int | str, Any] = {status: {"model": Problem} for status in (401, 404, 503)}
    api = APIRouter(prefix="/api", responses=errors)

    def find(cluster: str, namespace: str, kind: str, name: str) -> Workload:
        require_advice(feed)
        known = feed.board.clusters.get(cluster)
        if workload := known and known.workloads.get(WorkloadRef(namespace=namespace, kind=kind, name=name)):
            return workload
        raise HTTPException(
            404, "no such workload; write it as cluster/namespace/Kind/name" if known else "no such cluster"
        )

    @api.get("/overview", include_in_schema=False)
    async def get_overview() -> Response:
        return json_response(overview.overview(feed.board, feed.state))

    @api.get(f"/workloads/{_WORKLOAD}", response_model=Detail)
    async def get_workload(cluster: str, namespace: str, kind: str, name: str) -> Response:
        """A workload's two messages, and the patch that applies both."""
        return json_response(overview.detail(feed.board, find(cluster, namespace, kind, name)))

    @api.get(f"/keda/{_WORKLOAD}")
    async def get_live_target(cluster: str, namespace: str, kind: str, name: str) -> Count:
        """The count to run now, for KEDA's metrics-api scaler. It answers with an error, never a stale count or 0."""
        require_live_advice(feed)
        advice = find(cluster, namespace, kind, name).replicas
        if not advice or not advice.live_target:
            raise HTTPException(503, f"no count to follow: {advice.reason}" if advice else "no count to follow")
        if advice.valid_until.timestamp() < time.time():
            raise HTTPException(503, f"the count expired at {words.when(advice.valid_until)}")
        return Count(replicas=advice.live_target)

    for type_name, model in MODELS.items():
        _add_listing(api, feed, type_name, model)
    return api


def _add_listing(api: APIRouter, feed: Feed, type_name: str, model: type[Message]) -> None:
    listing = create_model(f"{model.__name__}List", total=(int, ...), items=(list[model], ...))  # type: ignore[valid-type]

    @api.get(f"/{type_name}", response_model=listing, name=f"list_{type_name}")
    async def list_messages(
        cluster: str | None = None,
        namespace: Annotated[str | None, Query(description="Only messages on a workload in it.")] = None,
        offset: Annotated[int, Query(ge=0)] = 0,
        limit: Annotated[int, Query(ge=1, le=10_000)] = 500,
    ) -> Response:
        """The latest message of each live key, by cluster and id."""
        require_advice(feed)
        if type_name in ("cost", "savings") and not feed.costs_read.is_set():
            raise HTTPException(503, "still reading the costs topic")
        names = sorted(name for name in feed.board.clusters if cluster in (None, name))
        found = [message for name in names for message in feed.board.clusters[name].all(model)]
        if namespace is not None:
            found = [it for it in found if isinstance(it, Replicas | Resources) and it.workload.namespace == namespace]
        items = b",".join(map(feed.board.value, found[offset : offset + limit]))
        return json_response(b'{"total":%d,"items":[%b]}' % (len(found), items))
