"""Which profile and bounds hold for a workload."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import pydantic

from streams.cluster.metadata import Metadata
from streams.events.sizing import Profile
from streams.sizing.settings import Rules, SizingSettings


class Headroom(NamedTuple):
    """What a profile means. Margins are factors."""

    live_quantile: float
    """The share of a forecast's past errors that its margin covers."""
    week_price: float
    """This and the next are what unserved CPU demand costs relative to idle CPU, for a count and for a request."""
    request_price: float
    cpu_margin: float
    burst_margin: float
    """On a CPU request that already covers bursts, where `cpu_margin` would be dear and seldom used."""
    memory_margin: float
    outlier_margin: float
    """On a memory peak that was reached only once, over a day ago."""


HEADROOM: dict[Profile, Headroom] = {
    "savings": Headroom(0.95, 6, 2.5, 1.05, 1, 1.04, 1.02),
    "balanced": Headroom(0.98, 10, 3, 1.1, 1, 1.08, 1.04),
    "safe": Headroom(0.995, 30, 6, 1.3, 1.2, 1.3, 1.2),
}
# `ignore` is the snapshot's to read, since it turns off all advice.
_ANNOTATIONS = {f"kubetide.io/{name.replace('_', '-')}": name for name in Rules.model_fields if name != "ignore"}


def resolve(
    settings: SizingSettings, cluster: str, namespace: str, described: Sequence[Metadata]
) -> tuple[Rules, str | None]:
    """The rules, and what is wrong with an annotation. `described` goes from the namespace to the workload."""
    labels = {key: value for metadata in described for key, value in metadata.labels.items()}
    values: dict[str, Any] = {}
    for override in settings.overrides:
        match = override.match
        named = fnmatchcase(cluster, match.cluster) and fnmatchcase(namespace, match.namespace)
        if named and match.labels.items() <= labels.items():
            values |= override.model_dump(exclude_unset=True, exclude={"match"})
    for metadata in described:
        try:
            values |= _annotated(metadata.annotations)
        except pydantic.ValidationError as error:
            mistake = error.errors()[0]
            name = f" kubetide.io/{str(mistake['loc'][0]).replace('_', '-')}" if mistake["loc"] else ""
            why = mistake["msg"].removeprefix("Value error, ")
            return settings.model_copy(update=values), f"the annotation{name} on {metadata.name} is wrong ({why})"
    return settings.model_copy(update=values) if values else settings, None


def _annotated(annotations: Mapping[str, str]) -> dict[str, Any]:
    given = {_ANNOTATIONS[key]: value for key, value in annotations.items() if key in _ANNOTATIONS}
    return Rules.model_validate(given).model_dump(exclude_unset=True) if given else {}
