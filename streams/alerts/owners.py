"""`usage_without_owner`: samples that can yield no advice, because nothing says whose they are."""

import heapq

import numpy as np

from streams.alerts.finding import Finding
from streams.alerts.settings import OwnerRule
from streams.units import MINUTE, counted
from streams.view import View


def usage_without_owner(view: View, rule: OwnerRule) -> list[Finding]:
    containers, any_pods = view.history.containers, bool(view.snapshot.owners)
    rows = np.flatnonzero(containers.attribution.series < 0)
    rows = rows[containers.last[rows] > max(view.history.newest - rule.quiet_minutes * MINUTE, 0)]
    if len(rows) and any_pods:  # a new pod's samples often come before the next listing of Pods
        rows = rows[containers.last[rows] - containers.first[rows] >= rule.after_minutes * MINUTE]
    if not (len(rows) and rule.enabled):
        return []
    pods = {key[:2] for row in rows.tolist() if (key := containers.rows.keys[row])}
    examples = ", ".join(map("/".join, heapq.nsmallest(3, pods)))
    reason = (
        f"The usage of {counted(len(pods), 'pod')} (such as {examples}) gets no advice, because "
        f"{'their Pod objects are' if any_pods else 'all Pod objects are'} missing; add them to the `objects` topic "
        "or the files, from `kubetide collect` or `kubectl get pods -A -o json`, or give the samples a "
        "`workload` field."
    )
    values = {"pods": float(len(pods)), "containers": len(rows)}
    return [Finding("usage_without_owner", {}, rule.severity, reason, values)]
