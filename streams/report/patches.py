"""A workload's two patches as one that kubectl and kustomize accept."""

import contextlib
import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import yaml

from streams.events.base import WorkloadRef
from streams.report.workloads import Workload

Json = dict[str, Any]

_VERSIONS = dict.fromkeys(("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"), "apps/v1")
_VERSIONS |= {"CronJob": "batch/v1", "Job": "batch/v1", "ReplicationController": "v1"}
_KIND = re.compile(r"[A-Za-z][A-Za-z0-9]{0,62}")
_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


@dataclass(frozen=True)
class Patch:
    ref: WorkloadRef
    type: Literal["strategic", "json"]
    """As `kubectl patch --type` names it."""
    body: Json | list[Json]

    @property
    def document(self) -> str:
        """For a file. Kustomize wants a strategic patch to name its object."""
        if isinstance(self.body, list):
            return yaml.safe_dump(self.body, sort_keys=False)
        metadata = {"namespace": self.ref.namespace, "name": self.ref.name}
        head = {"apiVersion": _VERSIONS[self.ref.kind], "kind": self.ref.kind, "metadata": metadata}
        return yaml.safe_dump(_merged(head, self.body), sort_keys=False)

    @property
    def target(self) -> Json:
        """For kustomize, which reads the names as regular expressions."""
        return {field: name.replace(".", r"\.") for field, name in self.ref.model_dump().items()}

    def command(self, file: str | None = None) -> str:
        words = ["kubectl", "-n", self.ref.namespace, "patch", self.ref.kind.lower(), self.ref.name]
        source = [f"--patch-file={file}"] if file else ["-p", json.dumps(self.body, separators=(",", ":"))]
        return shlex.join([*words, f"--type={self.type}", *source])


def patch_of(workload: Workload) -> Patch | None:
    """None if there is nothing to change, the two patches disagree, or no object could have such a name."""
    ref, body = workload.ref, dict[str, Any]()
    for message in workload.messages:
        body = _merged(body, message.patch or {})
    if workload.torn or not (
        body and _KIND.fullmatch(ref.kind) and _NAME.fullmatch(ref.namespace) and _NAME.fullmatch(ref.name)
    ):
        return None
    positions = {it.name: it.position for it in workload.containers if it.position is not None}
    # The API server refuses a strategic merge on a custom kind, and kustomize would replace its list of containers.
    if ref.kind in _VERSIONS:
        with contextlib.suppress(ValueError):
            return Patch(ref, "strategic", _in_order(body, positions))
    return Patch(ref, "json", list(_operations("/spec", body["spec"], positions)))


def _merged(first: Json, second: Json) -> Json:
    both = (key for key in first if isinstance(first[key], dict) and isinstance(second.get(key), dict))
    return first | second | {key: _merged(first[key], second[key]) for key in both}


def _in_order(body: Json, positions: dict[str, int]) -> Json:
    """Kustomize moves the containers that a patch names to the front, so the patch must name those before them too.

    Raises ValueError where one of those is unknown, as a plain init container is.
    """
    lists = {key: items for key, items in body.items() if isinstance(items, list)}
    ordered = {key: _in_order(inner, positions) for key, inner in body.items() if isinstance(inner, dict)}
    named = {container["name"] for containers in lists.values() for container in containers}
    for key, containers in lists.items():
        places = {positions[container["name"]]: container for container in containers}
        for place in set(range(max(places))) - places.keys():
            (name,) = (it for it in positions.keys() - named if positions[it] == place and key == "containers")
            places[place] = {"name": name}
        lists[key] = [places[place] for place in sorted(places)]
    return body | ordered | lists


def _operations(path: str, value: Any, positions: dict[str, int]) -> Iterator[Json]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _operations(f"{path}/{key}", inner, positions)
    elif isinstance(value, list):
        for container in value:
            place = f"{path}/{positions[container['name']]}"
            yield {"op": "test", "path": f"{place}/name", "value": container["name"]}
            yield from _operations(f"{place}/resources", container["resources"], positions)
    else:
        yield {"op": "add", "path": path, "value": value}
