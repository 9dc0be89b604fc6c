"""The clusters of one partition. They take turns, and a long sweep holds up only its own cluster."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from streams.agents import metrics
from streams.agents.checkpoint import Changes, Checkpoints
from streams.agents.formats import Parcel
from streams.agents.horizon import Mark
from streams.agents.outlet import Outlet
from streams.agents.tenant import Tenant
from streams.broker.following import Offsets
from streams.engine.ledger import Publication
from streams.logs import log
from streams.settings import Settings

_TURN_SECONDS = 0.25
_WAITING_PARCELS = 256
_SWEEPS_AT_ONCE = 2
# Apart from the default pool, which adds input and saves state.
_SWEEPERS = ThreadPoolExecutor(64, "sweep")


class _Sweep(NamedTuple):
    """It runs in a thread, and nothing else may touch its tenant meanwhile."""

    news: asyncio.Future[list[Publication]]
    waiting: list[Parcel]


class Tenants:
    """For one task only, which is thus the only one that publishes."""

    def __init__(self, settings: Settings, outlet: Outlet) -> None:
        self.outlet = outlet
        self._settings = settings
        self._tenants: dict[str, Tenant] = {}
        self._sweeps: dict[str, _Sweep] = {}

    @property
    def sweeping(self) -> bool:
        return bool(self._sweeps)

    def load(self, checkpoints: Checkpoints) -> None:
        for cluster in checkpoints.manifest.clusters:
            tenant = self._tenants[cluster] = Tenant(cluster, self._settings)
            for name, part in checkpoints.parts(cluster):
                tenant.load(name, part)

    def release(self) -> None:
        for cluster in self._tenants:
            metrics.DATA_AGE.remove(cluster)

    def rewind(self, ends: Offsets) -> None:
        for topic in self.outlet.rewind(ends):
            log.warning("a topic was made again, and its advice is published anew", topic=topic)
            for tenant in self._tenants.values():
                tenant.forget_published(topic)

    async def add(self, parcel: Parcel) -> None:
        cluster = parcel.batch.cluster
        if cluster not in self._tenants and len(self._tenants) < self._settings.worker.max_clusters:
            self._tenants[cluster] = Tenant(cluster, self._settings)
        if sweep := self._sweeps.get(cluster):
            sweep.waiting.append(parcel)
            await self.end_sweeps(wait=len(sweep.waiting) >= _WAITING_PARCELS)
        elif cluster in self._tenants:
            await asyncio.to_thread(self._tenants[cluster].add, parcel)
        else:
            log.warning("input refused", cluster=cluster, reason="the partition already has `worker.max_clusters`")
            metrics.EVENTS.labels("batch", "over_limit").inc()

    async def take_turns(self, mark: Mark, stop: asyncio.Event) -> None:
        """All input up to the mark must have been added."""
        if self.outlet.behind(mark.ends) and not await self._observe(mark):
            return
        for cluster, tenant in self._tenants.items():
            if cluster in self._sweeps or stop.is_set():
                continue
            if tenant.abandoned:
                await self.outlet.publish(cluster, tenant.farewell())
            elif tenant.due(mark.noted):
                await self._sweep(cluster, mark)
            else:
                await self.outlet.publish(cluster, tenant.watch())

    async def _observe(self, mark: Mark) -> bool:
        """Tells the ledgers what others published. A mark from before their own last word would mislead them."""
        await self.end_sweeps(wait=True)
        if mark.noted < self.outlet.published_at:
            return False
        for found in await self.outlet.unaccounted(mark.ends):
            if tenant := self._tenants.get(found.cluster):
                tenant.observe(found.section, found.id, found.value)
        return True

    async def _sweep(self, cluster: str, mark: Mark) -> None:
        running = [sweep.news for sweep in self._sweeps.values() if not sweep.news.done()]
        if len(running) >= _SWEEPS_AT_ONCE:
            await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        news = asyncio.get_running_loop().run_in_executor(_SWEEPERS, self._tenants[cluster].sweep, mark.noted)
        self._sweeps[cluster] = _Sweep(news, [])
        await asyncio.wait([news], timeout=_TURN_SECONDS)
        await self.end_sweeps(wait=False)

    async def end_sweeps(self, wait: bool) -> None:
        """Publishes the news of those that are done, and adds the input that waited for them."""
        for cluster, sweep in list(self._sweeps.items()):
            if wait or sweep.news.done():
                tenant = self._tenants[cluster]
                await self.outlet.publish(cluster, await sweep.news + tenant.watch())
                del self._sweeps[cluster]
                for parcel in sweep.waiting:
                    await asyncio.to_thread(tenant.add, parcel)

    async def changes(self) -> Changes:
        """Since the last call. They hold all input so far, and Kafka has every output that they know of."""
        await self.end_sweeps(wait=True)
        gone = [name for name, each in self._tenants.items() if each.abandoned and not each.engine.ledger.sections]
        for cluster in gone:
            del self._tenants[cluster]
            metrics.DATA_AGE.remove(cluster)
        unsaved = {cluster: tenant for cluster, tenant in self._tenants.items() if tenant.unsaved}
        saved = await asyncio.to_thread(lambda: {cluster: tenant.save() for cluster, tenant in unsaved.items()})
        return {**saved, **dict.fromkeys(gone)}
