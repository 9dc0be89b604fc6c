"""What one plan may spend: disruption budgets, free room, nodes to take from or add to each group, and nodes in all."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import NamedTuple

from streams.cluster.controllers import PodDisruptionBudget
from streams.placement.cluster import Cluster
from streams.placement.cohorts import Cohort, Tenant
from streams.placement.headroom import Headroom
from streams.placement.nodes import Ints


class Block(NamedTuple):
    """Why a node cannot go."""

    rule: str
    pod: Tenant | None = None
    crowded: bool = False
    """Room is short too, so lifting the rule may not be enough."""


class Account(NamedTuple):
    rule: str
    """What blocks a node when it runs out."""
    name: str = ""


NODES, WORKERS = Account("max-nodes"), Account("last-node")
HEADROOM = "headroom"
Bill = Counter[Account]


class Allowance:
    def __init__(self, cluster: Cluster, max_nodes: int, refilled: bool = False) -> None:
        """With `refilled`, a budget that allows any eviction allows all, as it would over many rounds."""
        self._cluster = cluster
        self._workers = [
            host.ready and not (host.node.spec.unschedulable or host.leaving or host.control_plane or host.serverless)
            for host in cluster.hosts
        ]
        self.left: Bill = Counter({NODES: max_nodes, WORKERS: max(sum(self._workers) - 1, 0)})
        for group in cluster.groups:
            staying = sum(not cluster.hosts[slot].leaving for slot in group.members)
            self.left[Account("group-minimum", group.name)] = max(staying - group.settings.min_nodes, 0)
        self.additions = Counter({group: group.headroom for group in cluster.groups})
        """The nodes that each group may still add."""
        self.headroom = Headroom(cluster)
        self.room_accounts = [Account(HEADROOM, str(measure)) for measure in range(len(self.headroom.spare))]
        self.left.update(self.room_bill(self.headroom.spare))
        self._budgets: defaultdict[Cohort, list[Account]] = defaultdict(list)
        self._doubly_covered: set[Cohort] = set()
        covered: set[Cohort] = set()
        for budget in cluster.census.budgets:
            crowd = cluster.scheduler.crowds.selected([budget.metadata.namespace], budget.spec.selector)
            self._doubly_covered |= covered & crowd
            covered |= crowd
            spare = self._spare(budget, crowd)
            account = Account("disruption-budget", "/".join(budget.key))
            self.left[account] = len(cluster.census.tenants) if refilled and spare > 0 else max(spare, 0)
            lenient = spare >= 0 or budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            for cohort in crowd:
                if cohort.state == "ready" or (cohort.state == "unready" and not lenient):
                    self._budgets[cohort].append(account)
        self.covered = covered
        """The cohorts that any budget selects."""

    @cached_property
    def _sizes(self) -> Counter[Cohort]:
        census = self._cluster.census
        return Counter([tenant.cohort for tenant in census.tenants + census.waiting])

    def _spare(self, budget: PodDisruptionBudget, crowd: frozenset[Cohort]) -> int:
        """How many healthy pods may go. It is negative where too few are healthy, or the status is stale."""
        if status := budget.status:
            fresh = status.observed_generation >= budget.metadata.generation
            return status.disruptions_allowed if fresh and status.current_healthy >= status.desired_healthy else -1
        expected = sum(self._sizes[cohort] for cohort in crowd)
        healthy = sum(self._sizes[cohort] for cohort in crowd if cohort.state == "ready")
        try:
            if budget.spec.max_unavailable is not None:
                return healthy - max(expected - _pods(budget.spec.max_unavailable, expected), 0)
            return healthy - _pods(budget.spec.min_available or 0, expected)
        except ValueError:
            return -1

    def bill(self, slot: int, pods: list[Tenant]) -> Bill:
        """For emptying a node."""
        bill = self.evictions(pods)
        bill.update([NODES, WORKERS] if self._workers[slot] else [NODES])
        if self._workers[slot]:
            bill.update(self.room_bill(self.headroom.worth[slot]))
        if group := self._cluster.group_of.get(slot):
            bill[Account("group-minimum", group.name)] = 1
        return bill

    def room_bill(self, amounts: Ints) -> dict[Account, int]:
        return {account: n for account, n in zip(self.room_accounts, amounts.tolist(), strict=True) if n > 0}

    def evictions(self, pods: list[Tenant]) -> Bill:
        return Counter([account for pod in pods for account in self._budgets.get(pod.cohort, ())])

    def refusal(self, bill: Bill, pods: list[Tenant]) -> Block | None:
        """The Eviction API refuses a pod under two budgets, whatever they allow."""
        for pod in pods if self._doubly_covered else ():
            if pod.cohort in self._doubly_covered and pod.cohort.state != "starting":
                return Block("two-budgets", pod)
        for account, amount in bill.items():
            if amount > self.left[account]:
                return Block(account.rule, next((p for p in pods if account in self._budgets.get(p.cohort, ())), None))
        return None


def _pods(amount: int | str, expected: int) -> int:
    """A percentage rounds up."""
    return -(-int(amount[:-1]) * expected // 100) if isinstance(amount, str) and amount.endswith("%") else int(amount)
