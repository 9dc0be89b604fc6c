"""A folder of patches: one for each cluster, which is a kustomize component and has a script for kubectl."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import yaml

from streams.report.clusters import Cluster
from streams.report.patches import Patch, patch_of

_SCRIPT = """\
#!/bin/sh
# Applies these patches with kubectl, and passes its arguments on: sh apply.sh --context NAME --dry-run=server
cd "$(dirname "$0")" || exit
status=0
{}
exit $status
"""


@dataclass
class Folder:
    files: dict[str, str] = field(default_factory=dict)
    """Text by path."""
    written: int = 0
    expired: int = 0
    torn: int = 0
    unnameable: int = 0
    """How many workloads met each outcome."""


def folder(clusters: Iterable[Cluster], now: float) -> Folder:
    """Without the advice that has expired by `now`."""
    made = Folder()
    for cluster in clusters:
        patches: dict[str, Patch] = {}
        for workload in filter(lambda workload: workload.patched, cluster.workloads.values()):
            if any(message.valid_until.timestamp() < now for message in workload.messages):
                made.expired += 1
            elif workload.torn:
                made.torn += 1
            elif patch := patch_of(workload):
                name = _file_name(f"{patch.ref.kind.lower()}-{patch.ref.name}")
                patches[f"{patch.ref.namespace}/{name}.yaml"] = patch
            else:
                made.unnameable += 1
        made.written += len(patches)
        if patches:
            files = _files(dict(sorted(patches.items())))
            made.files |= {f"{_file_name(cluster.name)}/{path}": text for path, text in files.items()}
    return made


def _files(patches: dict[str, Patch]) -> dict[str, str]:
    component = {
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "patches": [{"path": path, "target": patch.target} for path, patch in patches.items()],
    }
    commands = "\n".join(f'{patch.command(path)} "$@" || status=1' for path, patch in patches.items())
    documents = {path: patch.document for path, patch in patches.items()}
    return documents | {"kustomization.yaml": yaml.safe_dump(component), "apply.sh": _SCRIPT.format(commands)}


def _file_name(name: str) -> str:
    """Any other name gets a digest, so that two never share a file, even where case is ignored."""
    if re.fullmatch(r"[a-z0-9][-._a-z0-9]{0,199}", name):
        return name
    plain = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:100] or "cluster"
    return f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
