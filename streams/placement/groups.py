"""Node groups, discovered from pool labels or configured, and the new nodes that they offer."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from streams.cluster import quantities
from streams.cluster.metadata import Metadata
from streams.cluster.nodes import ARCH, HOSTNAME, INSTANCE_TYPE, OS, ZONE, Node, NodeSpec, NodeStatus, Taint
from streams.placement.hosts import LEAVING_TAINTS, POOL, Host, kind
from streams.placement.settings import NodeGroupSettings
from streams.prices.book import Price, PriceBook

_STARTUP_TAINTS = (
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cilium.io/agent-not-ready",
    "ebs.csi.aws.com/agent-not-ready",
    "efs.csi.aws.com/agent-not-ready",
    "karpenter.sh/unregistered",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
)
_PASSING_TAINTS = (
    *_STARTUP_TAINTS,
    *LEAVING_TAINTS,
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "DeletionCandidateOfClusterAutoscaler",
    "status-taint.cluster-autoscaler.kubernetes.io/",
)
# Allocatable in the settings is often the machine's whole size.
_SIZE_TOLERANCE = 0.3


@dataclass(eq=False)
class Group:
    settings: NodeGroupSettings
    members: list[int] = field(default_factory=list)
    """Places in the census's hosts."""

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def headroom(self) -> int:
        return max(self.settings.max_nodes - len(self.members), 0)

    @cached_property
    def price(self) -> Price | None:
        own = self.settings.price_per_hour
        return None if own is None else Price(own, "your group price", False)


@dataclass(eq=False)
class Offer:
    """A new node of one group in one zone."""

    group: Group
    zone: str | None
    node: Node
    price: float
    sample: str
    """An existing node whose static pods a new one would run too, or nothing."""


def taints_once_started(node: Node) -> tuple[Taint, ...]:
    return tuple(taint for taint in node.spec.taints if not taint.key.startswith(_STARTUP_TAINTS))


def groups(hosts: list[Host], configured: tuple[NodeGroupSettings, ...]) -> list[Group]:
    """A pool that mixes machine types or capacity types is one group for each."""
    found = {settings.name: Group(settings) for settings in configured}
    pools: defaultdict[str, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, host in enumerate(hosts):
        if own := _configured_group(configured, host.node):
            found[own.name].members.append(index)
        elif host.pool and not host.control_plane:
            pools[host.pool][host.kind].append(index)
    for pool, kinds in pools.items():
        for machines, members in kinds.items():
            name = pool if len(kinds) == 1 else f"{pool}/{machines}"
            # AKS does not let a system pool go empty.
            system = hosts[members[0]].node.metadata.labels.get("kubernetes.azure.com/mode") == "system"
            settings = NodeGroupSettings.model_construct(name=name, min_nodes=int(system))
            found.setdefault(name, Group(settings)).members += members
    return [found[name] for name in sorted(found)]


def _configured_group(configured: tuple[NodeGroupSettings, ...], node: Node) -> NodeGroupSettings | None:
    """The one named as the node's pool, else the one that describes it in most labels."""
    if not configured:
        return None
    pool = node.label(POOL)
    names = (pool, f"{pool}/{kind(node)}") if pool else ()
    fitting = (each for each in configured if each.name in names or (each.labels and _describes(each, node)))
    return min(fitting, key=lambda each: (each.name not in names, -len(each.labels), each.name), default=None)


def configured_price(configured: tuple[NodeGroupSettings, ...], node: Node) -> float | None:
    """The `price_per_hour` of the node's group, if it has one."""
    group = _configured_group(configured, node)
    return group.price_per_hour if group else None


def _describes(settings: NodeGroupSettings, node: Node) -> bool:
    in_other_pool = node.label(POOL) and settings.labels.keys().isdisjoint(POOL)
    if in_other_pool or not settings.labels.items() <= node.metadata.labels.items():
        return False
    if not settings.allocatable or not node.status.allocatable or not settings.labels.keys().isdisjoint(INSTANCE_TYPE):
        return True
    wanted, size = quantities.amounts(settings.allocatable), quantities.amounts(node.status.allocatable)
    return all(abs(size.get(name, 0) - wanted[name]) <= _SIZE_TOLERANCE * wanted[name] for name in ("cpu", "memory"))


def prices(hosts: list[Host], groups: list[Group], book: PriceBook) -> list[Price]:
    own = {slot: group.price for group in groups for slot in group.members}
    return [own.get(slot) or host.price(book) for slot, host in enumerate(hosts)]


def offers(group: Group, hosts: list[Host], book: PriceBook) -> list[Offer]:
    """None where neither the settings nor a node tell the size."""
    settings, members = group.settings, [hosts[index] for index in group.members]
    members = [host for host in members if host.node.status.allocatable]
    models = [host for host in members if host.ready and not host.young] or members
    if not models and not settings.allocatable:
        return []
    zones = settings.zones or [settings.labels[key] for key in ZONE if key in settings.labels][:1]
    zones = zones or sorted({host.zone for host in members}) or [""]
    machines = Counter(host.node.metadata.labels.get(ARCH, "amd64") for host in hosts) or Counter(["amd64"])
    usual = {OS: "linux", ARCH: machines.most_common(1)[0][0]}
    made = []
    for zone in dict.fromkeys(zones):
        alike = [host for host in models if host.zone == zone] or models
        node = _template(settings, zone, alike, usual)
        sample = alike[0].node.metadata.name if alike else ""
        made.append(Offer(group, zone or None, node, (group.price or book.node(node)).per_hour, sample))
    return made


def _template(settings: NodeGroupSettings, zone: str, hosts: list[Host], usual: dict[str, str]) -> Node:
    """It has what all of the hosts have."""
    models, sizes = [host.node for host in hosts], [host.size for host in hosts]
    first, name = models[0] if models else Node(), "-".join(filter(None, ("new", settings.name, zone)))
    shared = dict(first.metadata.labels)
    for node in models:
        if not shared.items() <= node.metadata.labels.items():
            shared = {key: value for key, value in shared.items() if node.metadata.labels.get(key) == value}
    # Storage drivers repeat the zone and the node's name under keys of their own.
    renamed = {first.label(ZONE): zone, first.metadata.name: name, first.label((HOSTNAME,)): name}
    shared = {key: renamed.get(value, value) if value else value for key, value in shared.items()}
    labels = usual | shared | settings.labels | ({ZONE[0]: zone} if zone else {}) | {HOSTNAME: name}
    if settings.taints is None:
        taints = tuple(taint for taint in first.spec.taints if _usual_taint(taint, models))
    else:
        taints = tuple(Taint(taint.key, taint.value, taint.effect) for taint in settings.taints)
    least = {key: quantities.text(key, min(size.get(key, 0) for size in sizes)) for key in (sizes or [{}])[0]}
    allocatable = {"pods": 110, **least, **(settings.allocatable or {})}
    metadata = Metadata(name=name, labels=labels, annotations=first.metadata.annotations)
    status = NodeStatus(capacity=first.status.capacity or allocatable, allocatable=allocatable)
    return Node("v1", "Node", metadata, NodeSpec(taints=taints, provider_id=first.spec.provider_id), status)


def _usual_taint(taint: Taint, models: list[Node]) -> bool:
    """One that tells of a node's health, or that somebody put on a single node, is not the group's."""
    return not taint.key.startswith(_PASSING_TAINTS) and all(taint in node.spec.taints for node in models)
