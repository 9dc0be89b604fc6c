"""A cluster's objects and usage, from its API server."""

import asyncio
import functools
import time
from http import HTTPStatus

from streams.decoding.batch import Origin
from streams.decoding.decoder import Decoder
from streams.logs import log
from streams.sources.destination import Destination, SourceError, named, sample_messages
from streams.sources.follower import LACKING, Follower, Resource
from streams.sources.kubernetes_api import Api, ApiError
from streams.windows.samples import Samples

_BUDGETS, _AUTOSCALERS = "poddisruptionbudgets", "horizontalpodautoscalers"
_WITHHELD = {_BUDGETS: "no drain is advised", _AUTOSCALERS: "no workload gets advice"}
# In the order of the first listing. Rules come before what they protect, and nodes last, or they would look idle.
_RULES_AND_OWNERS = {
    "policy/v1": (_BUDGETS,),
    "autoscaling/v2": (_AUTOSCALERS,),
    "v1": ("namespaces", "limitranges", "persistentvolumeclaims", "replicationcontrollers"),
    "autoscaling.k8s.io/v1": ("verticalpodautoscalers",),
    "apps/v1": ("daemonsets", "deployments", "replicasets", "statefulsets"),
    "batch/v1": ("cronjobs", "jobs"),
    "argoproj.io/v1alpha1": ("rollouts",),
}
_PODS = Resource("v1", "pods")
_MACHINES = (Resource("v1", "persistentvolumes"), Resource("v1", "nodes"))
_USAGE = Resource("metrics.k8s.io/v1beta1", "pods")
_PAUSE_SECONDS = 2
# What waits out an outage of the destination: about 200 MB.
_WAITING_SAMPLES = 2_000_000


class Collector:
    def __init__(
        self, api: Api, destination: Destination, cluster: str | None, namespaces: list[str], further: list[Resource]
    ) -> None:
        """Without namespaces, the whole cluster. With them there are no nodes, whose other pods would be unknown."""
        self._api, self._destination, self._cluster = api, destination, cluster
        self._namespaces = sorted(set(namespaces)) or [""]
        kinds = [Resource(version, plural) for version, plurals in _RULES_AND_OWNERS.items() for plural in plurals]
        self._resources = [
            *(kind._replace(namespace=name) for kind in (*kinds, *further, _PODS) for name in self._namespaces),
            *(() if namespaces else _MACHINES),
        ]
        self._followers: dict[str, Follower] = {}
        self._troubles: dict[Resource, int] = {}
        self._waiting: asyncio.Queue[Samples] = asyncio.Queue()
        self._waiting_samples = 0
        self._listed = False

    @property
    def ready(self) -> bool:
        """Whether every kind has been listed, and pods are being followed."""
        pods = (each for each in self._followers.values() if each.resource.plural == _PODS.plural)
        return self._listed and all(each.trouble is None for each in pods)

    async def once(self, patient: bool) -> tuple[int, int]:
        """Sends every object and one reading of usage. Returns how many objects and samples that was.

        A `patient` one waits for an API server that goes away after its first answer.
        """
        await self._api.sign_in()
        identity = await self._identity()
        for resource in self._resources:
            source = f"{identity} {resource}"
            envelope = named(self._cluster) | {"source": source}
            unguarded = functools.partial(self._unguarded, resource)
            self._followers[source] = Follower(self._api, self._destination, resource, envelope, unguarded)
        await self._recall()
        for follower in self._followers.values():
            await _first_listing(follower, patient)
            if follower.forbidden and (withheld := _WITHHELD.get(follower.resource.plural)):
                log.warning(f"{withheld} until this may be read", resource=str(follower.resource))
        self._listed = True
        usage = await self._usage()
        for samples in usage:
            await self._write(samples)
        return sum(map(len, self._followers.values())), sum(map(len, usage))

    async def follow(self, interval_seconds: float) -> None:
        """After `once`, until cancelled."""
        followers = (follower.follow() for follower in self._followers.values())
        await asyncio.gather(self._poll(interval_seconds), self._forward(), *followers)

    def _unguarded(self, resource: Resource) -> bool:
        """A drain could break a budget that is not seen, and a patch could fight an autoscaler that is not.

        Without news of pods, nodes and workloads would look emptier than they are.
        """
        needed = {_BUDGETS if resource.plural == "nodes" else _AUTOSCALERS, _PODS.plural} - {resource.plural}
        guards = (each for each in self._followers.values() if each.resource.plural in needed)
        return resource.plural not in _WITHHELD and any(
            each.forbidden for each in guards if each.resource.namespace == resource.namespace
        )

    async def _identity(self) -> str:
        """Tells this cluster from another that was given the same name, whose objects are not ours to delete."""
        system = Resource("v1", "namespaces", "kube-system")
        try:
            found = [item async for page in self._api.pages(system.path, system.query) for item in page["items"]]
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            found = []
        return str(found[0]["metadata"]["uid"]) if found else self._api.host

    async def _recall(self) -> None:
        # Every kind was listed within the hour before the last word on pods.
        pods = next(source for source, each in self._followers.items() if each.resource.plural == _PODS.plural)
        async for message in self._destination.written(self._cluster, pods):
            match message:
                case {"source": str(source)} if source in self._followers and message.get("cluster") == self._cluster:
                    self._followers[source].recall(message)

    async def _usage(self) -> list[Samples]:
        decoder = Decoder()
        for resource in (_USAGE._replace(namespace=name) for name in self._namespaces):
            try:
                async for page in self._api.pages(resource.path, {}):
                    decoder.add(page, Origin(str(resource)))
                self._troubles.pop(resource, None)
            except ApiError as error:
                if self._troubles.get(resource) != error.status:
                    log.warning("no usage: the metrics API (metrics-server) does not answer", error=str(error))
                self._troubles[resource] = error.status
        decoded = decoder.finish()
        for fault in decoded.faults:
            log.warning("usage left out", count=fault.lost, reason=fault.reason)
        return [batch.samples for batch in decoded.batches if batch.samples]

    async def _poll(self, interval_seconds: float) -> None:
        while True:
            await asyncio.sleep(interval_seconds - time.monotonic() % interval_seconds)
            for samples in await self._usage():
                self._waiting.put_nowait(samples)
                self._waiting_samples += len(samples)
            while self._waiting_samples > _WAITING_SAMPLES and self._waiting.qsize() > 1:
                self._waiting_samples -= (dropped := len(self._waiting.get_nowait()))
                log.warning("the oldest waiting usage is dropped", samples=dropped)

    async def _forward(self) -> None:
        while True:
            samples = await self._waiting.get()
            self._waiting_samples -= len(samples)
            await self._write(samples)

    async def _write(self, samples: Samples) -> None:
        await self._destination.write(list(sample_messages(self._cluster, samples)))


async def _first_listing(follower: Follower, patient: bool) -> None:
    while True:
        try:
            return await follower.relist()
        except ApiError as error:
            if error.status not in LACKING and not patient:
                raise
            if error.status in LACKING and follower.resource._replace(namespace="") == _PODS:
                problem = f"may not list {follower.resource}; grant deploy/rbac.yaml, or give --namespace"
                raise SourceError(problem) from None
            follower.report(error)
            if error.status in LACKING:
                return None
            await asyncio.sleep(_PAUSE_SECONDS)
