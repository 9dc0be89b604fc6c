"""Scale-ups first, then drains in the room that pending pods leave, then replacements of the nodes that remain."""

from collections.abc import Iterator
from datetime import datetime

from streams.events.base import Advice, Message, moment
from streams.placement import blocked, descheduler, drain, pending, replacement
from streams.placement.allowance import Allowance
from streams.placement.census import Census, Registrar
from streams.placement.cluster import Cluster
from streams.placement.messages import Writer
from streams.placement.settings import EvictionSettings, NodeGroupSettings, ScaleUpSettings
from streams.prices.book import PriceBook
from streams.units import HOUR, MINUTE
from streams.view import Sections, View


def times(view: View) -> dict[str, datetime]:
    """For a message on a cluster's objects. `valid_until` moves in steps, so that samples alone change nothing."""
    step = 30 * MINUTE
    return {"time": moment(view.snapshot.last_seen), "valid_until": moment((view.now // step + 1) * step + HOUR)}


class Placement:
    def __init__(
        self,
        evictions: EvictionSettings,
        scale_ups: ScaleUpSettings,
        groups: tuple[NodeGroupSettings, ...],
        prices: PriceBook,
        placements: bool,
    ) -> None:
        self._evictions, self._scale_ups, self._groups, self._prices = evictions, scale_ups, groups, prices
        self._placements = placements
        profiles = evictions.descheduler_policy.profiles if evictions.descheduler_policy else ()
        ages = [profile.evictor.min_pod_age.total_seconds() for profile in profiles if profile.enabled]
        self._registrar = Registrar(max(ages, default=0))
        self._census: Census | None = None
        self._times: dict[str, datetime] = {}
        self._advice: list[Advice] = []
        self._sections: Sections = {}

    def advise(self, view: View) -> Sections:
        census = self._registrar.census(view)
        if changed := census is not self._census:
            self._census, self._advice = census, list(self._plan(view.cluster, census))
        if changed or ((view.exact or view.settled) and times(view) != self._times):
            self._times = times(view)
            timed: list[Message] = [message.model_copy(update=self._times) for message in self._advice]
            self._sections = {
                "scale-ups": {message.id: message for message in timed if message.type == "scale_up"},
                "evictions": {message.id: message for message in timed if message.type != "scale_up"},
            }
        return self._sections

    def _plan(self, name: str, census: Census) -> Iterator[Advice]:
        waiting = [pod for pod in census.waiting if pod.cohort.priority >= self._scale_ups.expendable_below_priority]
        refused = {pod: None for pod in waiting if pod.cohort.state == "refused" and pod.cohort not in census.ignored}
        if not census.hosts and not refused:
            return
        cluster = Cluster(census, self._groups, self._prices)
        writer, answer = Writer(name, cluster, self._prices.currency), pending.answer(cluster, list(refused))
        yield writer.scale_up(answer, self._placements)
        if not census.tenants:  # nodes alone are not an idle cluster
            return
        wanted = pending.reserve(cluster, answer.growth.homes, list(refused), [p for p in waiting if p not in refused])
        settings, candidates = self._evictions, drain.Candidates(cluster, wanted)
        allowance = Allowance(cluster, settings.max_nodes)
        allowance.additions.subtract(answer.growth.sizes)
        if settings.descheduler_policy:
            cycle = descheduler.Cycle(cluster, candidates, allowance, settings.descheduler_policy)
            yield from writer.evictions(cycle.drains, cycle.blocks, cycle.in_place)
            return
        drains = drain.plan(cluster, candidates, allowance)
        blocks = blocked.explain(cluster, candidates, allowance, drains, settings.max_nodes)
        swaps = replacement.plan(cluster, candidates, allowance, drains, settings.min_replacement_saving)
        replaced = {slot for swap in swaps for slot in swap.old}
        yield from writer.evictions(drains, {slot: blocks[slot] for slot in blocks if slot not in replaced}, [])
        yield from map(writer.replacement, swaps)
