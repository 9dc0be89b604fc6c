"""Short ways to write clusters, read their advice and follow it."""

import copy
from collections import Counter

from streams.placement.census import Registrar
from streams.placement.cluster import Cluster
from streams.prices.book import PriceBook
from streams.settings import Settings
from tests import builders
from tests.builders import START, container, manifest
from tests.harness import advise, replay

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def node(name, cpu="4", memory="16Gi", zone=None, labels=None, **rest):
    return builders.node(name, cpu, memory, labels=(labels or {}) | ({ZONE: zone} if zone else {}), **rest)


def app(name, nodes, cpu="1", memory="1Gi", kind="ReplicaSet", annotations=None, namespace="shop", **spec):
    """One pod on each of `nodes`, where None is a pending pod."""
    owner, containers = kind and f"{kind}/{name}", spec.pop("containers", None) or [container(cpu=cpu, memory=memory)]
    return [
        annotated(
            builders.pod(f"{name}-{i}", owner, at, containers, {"app": name}, spec, namespace=namespace), annotations
        )
        for i, at in enumerate(nodes)
    ]


def pending(name, count, *arguments, **options):
    return app(name, [None] * count, *arguments, **options)


def annotated(item, annotations):
    item["metadata"]["annotations"] = annotations or {}
    return item


def daemon_set(name, cpu, nodes=(), **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container(cpu=cpu, memory=None)]} | spec}
    controller = manifest("DaemonSet", name, version="apps/v1", spec={"template": template})
    return [controller, *app(name, nodes, cpu, None, "DaemonSet", **spec)]


def budget(name, allowed=None, selects=None, **spec):
    status = {} if allowed is None else {"status": {"disruptionsAllowed": allowed}}
    spec = {"selector": {"matchLabels": {"app": selects or name}}} | spec
    return manifest("PodDisruptionBudget", name, version="policy/v1", spec=spec, **status)


def volume(name, zone=None, modes=("ReadWriteOnce",), **spec):
    """A volume and its bound claim."""
    size, labels = {"storage": "1Gi"}, {ZONE: zone} if zone else {}
    spec |= {"capacity": size, "accessModes": list(modes), "csi": {"driver": "example.com", "volumeHandle": name}}
    claim = {"volumeName": name, "accessModes": list(modes), "resources": {"requests": size}}
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    return [
        manifest("PersistentVolume", name, None, metadata={"labels": labels}, spec=spec),
        manifest("PersistentVolumeClaim", name, metadata=bound, spec=claim),
    ]


def mounts(claim):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]


def term(name, key=HOST):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": name}}}


def avoids(name, key=HOST):
    return {"podAntiAffinity": {REQUIRED: [term(name, key)]}}


def joins(name, key=HOST):
    return {"podAffinity": {REQUIRED: [term(name, key)]}}


def spread(name, key=ZONE, skew=1):
    return [term(name, key) | {"maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule"}]


def taint(key="dedicated", effect="NoSchedule"):
    return {"key": key, "value": "true", "effect": effect}


def group(name="general", cpu="4", memory="16Gi", price=0.2, pods=110, **rest):
    size = {"cpu": cpu, "memory": memory, "pods": pods}
    return {"name": name, "allocatable": size, "labels": {"pool": name}, "price_per_hour": price} | rest


def scale_up(objects, *groups, **settings):
    (message,) = advise(objects, "scale_up", placements=True, node_groups=groups, **settings)
    return message


def bought(message):
    return dict(sum((Counter({entry["group"]: entry["count"]}) for entry in message["nodes"]), Counter()))


def evictions(objects, **settings):
    return {message["node"]: message for message in advise(objects, "eviction", **settings)}


def drained(messages):
    return sorted(name for name, message in messages.items() if not message["blocked_by"])


def rules(messages):
    return {name: message["blocked_by"]["rule"] for name, message in messages.items() if message["blocked_by"]}


def model(objects, groups=()):
    """The scheduler model of some objects."""
    run = replay(objects)
    (engine,) = run.engines.values()
    engine.add(run.recording.batches[0])
    settings = Settings(node_groups=groups)
    return Cluster(
        Registrar(settings.evictions.peak_hours).census(engine.view()), settings.node_groups, PriceBook(settings.prices)
    )


def followed(objects, messages, groups, serial):
    """The cluster once every unblocked message has been carried out. `serial` keeps new nodes' names apart."""
    objects, sizes = copy.deepcopy(objects), {each["name"]: each for each in groups}
    pods = {f"{o['metadata']['namespace']}/{o['metadata']['name']}": o for o in objects if o["kind"] == "Pod"}
    gone, started = set(), {}

    def bind(name, destination, offer=None):
        if offer:
            destination = f"{destination}-r{serial}"
            started[destination] = offer
        pods[name]["spec"]["nodeName"] = destination
        pods[name]["status"] = builders.pod("running", created=START - builders.DAY)["status"]

    for message in messages:
        for entry in message.get("placements") or ():
            for name in entry["pods"]:
                bind(name, entry["node"], entry if entry["group"] else None)
        if message["type"] in ("eviction", "replacement") and not message.get("blocked_by"):
            gone.update(message.get("remove") or [message["node"]])
            for move in message["pods"]:
                bind(f"{move['namespace']}/{move['name']}", move["destination"], message.get("add", [None])[0])
    for name, offer in started.items():
        own = sizes[offer["group"]]
        objects.append(node(name, **own["allocatable"], zone=offer["zone"], labels=own["labels"]))
    return [o for o in objects if not {o["metadata"]["name"], o.get("spec", {}).get("nodeName")} & gone]


def random_cluster(random, nodes, groups, fill=0.5, waiting=0):
    """Nodes of the groups, and apps with every common rule. Running pods keep their rules on nodes, if not on zones."""
    zones, objects, free = groups[0]["zones"], [], {}
    for number in range(nodes):
        own = random.choice(groups)
        objects.append(node(f"n{number}", **own["allocatable"], zone=zones[number % len(zones)], labels=own["labels"]))
        free[f"n{number}"] = [int(own["allocatable"]["cpu"]) * 1000, int(own["allocatable"]["memory"][:-2]) * 1024]
    names, to_fill, number = list(free), fill * sum(cpu for cpu, _ in free.values()), 0
    while to_fill > 0 or waiting > 0:
        name, cpu, mib = f"app{(number := number + 1)}", random.randint(1, 15) * 100, random.randint(1, 12) * 256
        spec = random.choice([{}, {}, {"affinity": avoids(name)}, {"topologySpreadConstraints": spread(name)}])
        count, homes = random.randint(1, 8), []
        if to_fill > 0:
            homes = [n for n in random.sample(names, min(count, nodes)) if free[n][0] >= cpu and free[n][1] >= mib]
            for home in homes:
                free[home] = [free[home][0] - cpu, free[home][1] - mib]
            to_fill -= cpu * max(len(homes), 0.1)
        else:
            homes, waiting = [None] * min(count, waiting), waiting - count
        objects += app(name, homes, f"{cpu}m", f"{mib}Mi", **spec)
        objects += [budget(name, random.randint(0, 3))] if random.random() < 0.2 else []
    return objects


GROUPS = [
    group("small", "4", "16Gi", 0.2, zones=["a", "b", "c"]),
    group("compute", "8", "16Gi", 0.33, zones=["a", "b", "c"]),
    group("large", "16", "64Gi", 0.78, zones=["a", "b", "c"]),
]
