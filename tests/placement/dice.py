"""Random nodes and pods that use every filter."""

from random import Random

from tests.builders import container, manifest, pod
from tests.placement.scenes import HOST, REQUIRED, ZONE, mounts, node, volume

NAMESPACES = [
    manifest("Namespace", name, None, metadata={"labels": {"team": team}})
    for name, team in (("shop", "sales"), ("data", "sales"), ("ops", "infra"))
]
APPS, ZONES, KEYS, GPU = ["web", "db", "job"], ["a", "b", "c"], [HOST, ZONE, "rack"], "example.com/gpu"
ON_RACK = {
    "required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "In", "values": ["1"]}]}]}
}
VOLUMES = [
    *volume("zonal", "a", ["ReadWriteMany"]),
    *volume("regional", "a__b", ["ReadWriteMany"]),
    *volume("racked", None, ["ReadWriteMany"], nodeAffinity=ON_RACK),
    *volume("exclusive", None, ["ReadWriteOncePod"]),
]


class Dice(Random):
    def some(self, **chances):
        """Each field with its chance, from the method of the same name."""
        return {name: getattr(self, name)() for name, chance in chances.items() if self.random() < chance}

    def several(self, make, most=2):
        return [make() for _ in range(self.randint(1, most))]

    def node(self, name):
        labels = {"rack": self.choice("123"), ZONE: self.choice(ZONES), "disk": self.choice(["ssd", "hdd"])}
        taints = [
            {
                "key": key,
                "value": self.choice("xy"),
                "effect": self.choice(["NoSchedule", "NoExecute", "PreferNoSchedule"]),
            }
            for key in "st"
            if self.random() < 0.15
        ]
        labels = {key: value for key, value in labels.items() if self.random() < 0.85}
        made = node(name, self.choice(["2", "4", "8"]), "8Gi", labels=labels, taints=taints, pods=self.choice([5, 110]))
        made["status"]["allocatable"] |= {f"example.com/{name}": "100"} | ({GPU: "2"} if self.random() < 0.5 else {})
        made["spec"]["unschedulable"] = self.random() < 0.1
        return made

    def selector(self):
        app = self.choice(APPS)
        expression = {"key": "app", "operator": self.choice(["In", "NotIn"]), "values": self.sample(APPS, 2)}
        exists = {"key": "track", "operator": self.choice(["Exists", "DoesNotExist"])}
        return self.choice([{"matchLabels": {"app": app}}] * 5 + [{"matchExpressions": [expression]}, {}, None, exists])

    def term(self):
        selector = self.selector()
        selector = {"matchExpressions": [selector]} if selector and "key" in selector else selector
        keyed = selector is not None and "track" not in str(selector) and self.random() < 0.25
        return {"topologyKey": self.choice(KEYS), "labelSelector": selector} | (
            {"matchLabelKeys": ["track"]} if keyed else {}
        )

    def pod_term(self):
        term = self.term()
        if "matchLabelKeys" in term and self.random() < 0.5:
            term["mismatchLabelKeys"] = term.pop("matchLabelKeys")
        scopes = [
            {"namespaces": ["data"]},
            {"namespaceSelector": {}},
            {"namespaceSelector": {"matchLabels": {"team": "sales"}}},
        ]
        return term | self.choice([{}, {}, {}, *scopes])

    def podAffinity(self):
        return {REQUIRED: self.several(self.pod_term)}

    podAntiAffinity = podAffinity

    def requirement(self):
        return self.choice(
            [
                {"key": ZONE, "operator": self.choice(["In", "NotIn"]), "values": self.sample(ZONES, 2)},
                {"key": "disk", "operator": self.choice(["Exists", "DoesNotExist"])},
                {"key": self.choice(["rack", "rack", "disk"]), "operator": self.choice(["Gt", "Lt"]), "values": ["2"]},
            ]
        )

    def nodeAffinity(self):
        name = {"key": "metadata.name", "operator": "NotIn", "values": [self.choice(self.names)]}
        terms = self.several(lambda: {"matchExpressions": self.several(self.requirement)})
        return {REQUIRED: {"nodeSelectorTerms": terms + self.choice([[], [], [{}], [{"matchFields": [name]}]])}}

    def affinity(self):
        return self.some(nodeAffinity=0.2, podAffinity=0.2, podAntiAffinity=0.22)

    def nodeSelector(self):
        return {"disk": "ssd"}

    def tolerations(self):
        options = [{"operator": "Exists"}, {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]
        options += [{"key": "s", "value": "x"}, {"key": "t", "operator": "Exists", "effect": "NoSchedule"}]
        return self.sample(options, 2)

    def topologySpreadConstraints(self):
        def constraint():
            policies = {
                policy: self.choice(["Honor", "Ignore"]) for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy")
            }
            soft = (
                {"whenUnsatisfiable": "ScheduleAnyway"} if self.random() < 0.1 else {"minDomains": self.randint(1, 4)}
            )
            return (
                self.term()
                | {"maxSkew": self.choice([1, 1, 2]), "whenUnsatisfiable": "DoNotSchedule"}
                | policies
                | soft
            )

        return list({each["topologyKey"]: each for each in self.several(constraint)}.values())

    def container(self, name):
        made = container(name, self.choice([None, "100m", "300m", "1100m"]), self.choice([None, "256Mi", "1Gi"]))
        if self.random() < 0.1:
            made["resources"]["limits"] = {GPU: "1"}
        if self.random() < 0.25:
            number = {"app": 80, "first": 81, "second": 82}[name]
            port = {"protocol": self.choice(["TCP", "TCP", "UDP"]), "hostIP": self.choice(["", "10.0.0.1", "10.0.0.2"])}
            made["ports"] = [port | {"containerPort": number} | self.choice([{"hostPort": number}] * 3 + [{}])]
        return made

    def initContainers(self):
        return [self.container(name) | self.choice([{}, {"restartPolicy": "Always"}]) for name in ("first", "second")]

    def hostNetwork(self):
        return True

    def volumes(self):
        return mounts(self.choice(["zonal", "regional", "racked", "exclusive", "exclusive"]))

    def pod(self, name, on=None, owner=None):
        namespace = self.choice(["shop"] * 4 + ["data", "ops"])
        spec = self.some(affinity=1, nodeSelector=0.08, tolerations=0.5, topologySpreadConstraints=0.45)
        spec |= self.some(initContainers=0.2, hostNetwork=0.15, volumes=0.25 * (namespace == "shop"))
        labels = {"app": self.choice(APPS)} | self.choice([{}, {"track": "old"}, {"track": "new"}])
        return pod(name, owner, on, [self.container("app")], labels, spec, namespace=namespace)
