"""Plans as published messages."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from streams.events import placement as events
from streams.events.base import message_id, moment
from streams.placement import proof, wording
from streams.placement.allowance import Block
from streams.placement.cluster import Cluster
from streams.placement.cohorts import Tenant
from streams.placement.drain import Drains
from streams.placement.groups import Offer
from streams.placement.pending import Answer
from streams.placement.proof import Homes
from streams.placement.replacement import Swap
from streams.prices.price import money_text
from streams.units import counted


class Writer:
    """Its messages have no times yet."""

    def __init__(self, name: str, cluster: Cluster, currency: str) -> None:
        self._name, self._cluster, self._currency = name, cluster, currency

    def _common(self, kind: str, *subject: str) -> dict[str, Any]:
        key, never = message_id(kind, self._name, *subject), moment(0)
        return {"id": key, "cluster": self._name, "time": never, "valid_until": never, "currency": self._currency}

    def _hourly(self, amount: float) -> str:
        return f"{money_text(amount, self._currency)} an hour"

    def _names(self, new: dict[int, Offer]) -> dict[int, str]:
        before = len(self._cluster.hosts) + len(self._cluster.offers) - 1
        return {slot: f"{offer.node.metadata.name}-{slot - before}" for slot, offer in new.items()}

    def _moves(self, homes: Homes, new: dict[int, Offer]) -> defaultdict[str, list[events.Move]]:
        """By the node that they leave."""
        moves, names = defaultdict(list), self._names(new)
        for pod, slot, step, only_replica in proof.steps(self._cluster, homes):
            where = {"namespace": pod.cohort.namespace, "name": pod.name}
            destination = names.get(slot) or self._cluster.name(slot)
            moves[pod.node].append(events.Move(**where, destination=destination, step=step, only_replica=only_replica))
        return moves

    def evictions(self, drains: Drains, blocks: dict[int, Block], in_place: list[Tenant]) -> Iterator[events.Eviction]:
        cluster, moves = self._cluster, self._moves(drains.moves, {})
        for pod in in_place:
            moves[pod.node].append(events.Move(namespace=pod.cohort.namespace, name=pod.name, destination=None))
        for slot in [*drains.nodes, *blocks]:
            name, price, block = cluster.name(slot), float(cluster.prices[slot]), blocks.get(slot)
            if block:
                reason = f"Removing {name} would save {self._hourly(price)}, but {wording.blocker(block)}."
            else:
                reason = f"Drain and remove {name} to save {self._hourly(price)}: {self._effort(moves[name])}."
            yield events.Eviction(
                **self._common("eviction", name),
                reason=reason,
                node=name,
                group=cluster.group_of[slot].name if slot in cluster.group_of else None,
                pods=moves[name],
                saving_per_hour=price,
                blocked_by=events.Blocker(rule=block.rule, pod=str(block.pod) if block.pod else None)
                if block
                else None,
            )

    def _effort(self, moves: list[events.Move]) -> str:
        if not moves:
            return "no pod has to move"
        alone = [f"{move.namespace}/{move.name}" for move in moves if move.only_replica]
        words = f"{counted(len(moves), 'pod')} to move"
        if alone:
            who = alone[0] if len(alone) == 1 else f"each of {len(alone)}"
            words += f"; {who} has no other replica, and is down while it moves"
        return words if self._cluster.census.budgets else f"{words} (no disruption budget has been seen)"

    def replacement(self, swap: Swap) -> events.Replacement:
        old, offer = [self._cluster.name(slot) for slot in swap.old], next(iter(swap.new.values()))
        moves = sorted((m for each in self._moves(swap.moves, swap.new).values() for m in each), key=lambda m: m.step)
        count = len(swap.new)
        return events.Replacement(
            **self._common("replacement", old[0]),
            reason=f"Replace {', '.join(old)} with {counted(count, 'node')} of {offer.group.name} "
            f"to save {self._hourly(swap.saving)}: {self._effort(moves)}.",
            remove=old,
            add=[events.NewNodes(group=offer.group.name, zone=offer.zone, count=count, uncapped_count=count)],
            pods=moves,
            saving_per_hour=round(swap.saving, 9),
        )

    def scale_up(self, answer: Answer, placements: bool) -> events.ScaleUp:
        growth, counts = answer.growth, Counter(answer.growth.new.values())
        short = Counter(offer.group for offer in answer.uncapped.elements()) - growth.sizes
        wanted = Counter({offer: count for offer, count in answer.uncapped.items() if offer.group in short}) | counts
        return events.ScaleUp(
            **self._common("scale_up"),
            reason=self._verdict(answer),
            nodes=[
                events.NewNodes(group=o.group.name, zone=o.zone, count=counts[o], uncapped_count=wanted[o])
                for o in self._cluster.offers
                if wanted[o]
            ],
            pods_placed=len(growth.homes),
            unschedulable=[self._unschedulable(pod, answer) for pod in answer.refusals],
            unschedulable_count=answer.pods - len(growth.homes),
            groups_at_limit=[
                events.GroupLimit(group=group.name, max_nodes=group.settings.max_nodes, nodes_short=short[group])
                for group in self._cluster.groups
                if short[group]
            ],
            cost_per_hour=round(growth.cost, 9),
            lower_bound_per_hour=min(round(answer.bound, 6), round(growth.cost, 9)),
            options=[
                events.Option(group=group.name, node_count=nodes, pod_count=pods, cost_per_hour=round(cost, 9))
                for group, (nodes, pods, cost) in growth.options.items()
                if nodes
            ],
            placements=self._placements(growth.homes, growth.new) if placements else None,
        )

    def _verdict(self, answer: Answer) -> str:
        growth, left = answer.growth, answer.pods - len(answer.growth.homes)
        placed, stuck = counted(len(growth.homes), "pending pod"), f"no node can be found for {counted(left, 'pod')}"
        if growth.new:
            words = f"Add {counted(len(growth.new), 'node')} at {self._hourly(growth.cost)} to place {placed}"
        elif growth.homes:
            words = f"No new node is needed for {placed}, as existing or starting nodes have the room"
        else:
            return f"{stuck.capitalize()}." if left else "No pod is waiting for a node, so none is needed."
        return f"{words}; {stuck}." if left else f"{words}."

    def _unschedulable(self, pod: Tenant, answer: Answer) -> events.Unschedulable:
        rule, reason = wording.refusal(pod.cohort, answer.refusals[pod], self._cluster.shortages(pod.cohort))
        workload = str(self._cluster.census.workload(pod))
        return events.Unschedulable(
            namespace=pod.cohort.namespace, name=pod.name, reason=reason, rule=rule, workload=workload
        )

    def _placements(self, homes: Homes, new: dict[int, Offer]) -> list[events.Placement]:
        pods, names = defaultdict(list), self._names(new)
        for pod, slot in homes.items():
            pods[slot].append(str(pod))
        return [
            events.Placement(
                node=names.get(slot) or self._cluster.name(slot),
                group=new[slot].group.name if slot in new else None,
                zone=new[slot].zone if slot in new else self._cluster.hosts[slot].zone or None,
                pods=pods[slot],
            )
            for slot in sorted(pods)
        ]
