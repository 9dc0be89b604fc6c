"""Scale-ups first, then drains in the room that pending pods leave, then replacements of the nodes that remain."""

from collections.abc import Iterator
from datetime import datetime

from streams.cluster.nodes import Node
from streams.cluster.pods import Pod
from streams.cluster.snapshot import Change, Snapshot
from streams.events.base import moment
from streams.events.placement import Eviction, Replacement, ScaleUp
from streams.placement import blocked, descheduler, displaced, drain, pending, replacement
from streams.placement.allowance import Allowance
from streams.placement.census import Census, Registrar
from streams.placement.cluster import Cluster
from streams.placement.cohorts import Tenant, state
from streams.placement.messages import Writer
from streams.placement.scale_up import Growth
from streams.placement.settings import EvictionSettings, NodeGroupSettings, ScaleUpSettings
from streams.prices.book import PriceBook
from streams.units import HOUR, MINUTE
from streams.view import Sections, View

BUSY_PODS = 500
"""While input flows, a larger cluster is planned once a minute. In between, only pending pods get an answer."""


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
        self._registrar = Registrar(0 if evictions.descheduler_policy else evictions.peak_hours, max(ages, default=0))
        self._snapshot: Snapshot | None = None
        self._census: Census | None = None
        """That of the standing advice, if all of it was planned together."""
        self._minute = -1.0
        self._times: dict[str, datetime] = {}
        self._growth: list[ScaleUp] = []
        self._removals: list[Eviction | Replacement] = []
        self._sections: Sections = {}

    def advise(self, view: View, hurried: bool = False) -> Sections:
        """If `hurried`, a busy cluster's scale-up does not wait for the drains that are due."""
        earlier, self._snapshot = self._snapshot, view.snapshot
        self._registrar.follow(view.snapshot)
        due = not hurried and (view.exact or view.now // MINUTE != self._minute)
        if due or len(view.snapshot.live_pods) <= BUSY_PODS:
            census, self._minute = self._registrar.census(view), view.now // MINUTE
            if changed := census is not self._census:
                self._plan(view.cluster, census, whole=True)
        elif changed := (changes := view.snapshot.changes_since(earlier)) is None or any(map(_urgent, changes)):
            self._plan(view.cluster, self._registrar.census(view), whole=False)
        if changed or (view.exact and times(view) != self._times):
            self._times = times(view)
            self._sections = {
                "scale-ups": {message.id: message.model_copy(update=self._times) for message in self._growth},
                "evictions": {message.id: message.model_copy(update=self._times) for message in self._removals},
            }
        return self._sections

    def _plan(self, name: str, census: Census, whole: bool) -> None:
        """If not `whole`, drains and replacements stand, but for those that touch a node which pending pods need."""
        waiting = [pod for pod in census.waiting if pod.cohort.priority >= self._scale_ups.expendable_below_priority]
        refused = {pod: None for pod in waiting if pod.cohort.state == "refused" and pod.cohort not in census.ignored}
        standing, self._census, self._growth, self._removals = self._removals, census if whole else None, [], []
        if not census.hosts and not refused:
            return
        cluster = Cluster(census, self._groups, self._prices)
        writer, answer = Writer(name, cluster, self._prices.currency), pending.answer(cluster, list(refused))
        self._growth = [writer.scale_up(answer, self._placements)]
        if not census.reported or not (whole or standing):  # nodes alone are not an idle cluster
            return
        wanted = pending.reserve(cluster, answer.growth.homes, list(refused), [p for p in waiting if p not in refused])
        if whole:
            self._removals = list(self._shrink(cluster, writer, wanted, answer.growth))
        else:
            spare = cluster.scheduler.index.keys() - map(cluster.name, wanted)
            self._removals = [message for message in standing if spare.issuperset(_nodes_changed(message))]

    def _shrink(
        self, cluster: Cluster, writer: Writer, wanted: dict[int, Tenant], growth: Growth
    ) -> Iterator[Eviction | Replacement]:
        settings, candidates = self._evictions, drain.Candidates(cluster, wanted)
        allowance = Allowance(cluster, settings.max_nodes)
        allowance.additions.subtract(growth.sizes)
        if settings.descheduler_policy:
            cycle = descheduler.Cycle(cluster, candidates, allowance, settings.descheduler_policy)
            yield from writer.evictions(cycle.drains, cycle.blocks, cycle.in_place)
            return
        displaced.keep_room(cluster, candidates, allowance)
        drains = drain.plan(cluster, candidates, allowance)
        blocks = blocked.explain(cluster, candidates, allowance, drains, settings.max_nodes)
        swaps = replacement.plan(cluster, candidates, allowance, drains, settings.min_replacement_saving)
        replaced = {slot for swap in swaps for slot in swap.old}
        yield from writer.evictions(drains, {slot: blocks[slot] for slot in blocks if slot not in replaced}, [])
        yield from map(writer.replacement, swaps)


def _urgent(change: Change) -> bool:
    """Whether a pod has become or stopped being unschedulable, or a node has come or gone."""
    if change.shape not in (Pod, Node):
        return False
    old, new = (
        any(life.alive and (change.shape is Node or state(life.object) == "refused") for life in lives)
        for lives in (change.old, change.new)
    )
    return old != new


def _nodes_changed(message: Eviction | Replacement) -> list[str]:
    if isinstance(message, Replacement):
        return message.remove
    destinations = [move.destination for move in message.pods if move.destination]
    return destinations if message.blocked_by else [message.node, *destinations]
