"""A descheduler policy file, with the checks that upstream makes before it starts. Other plugins are passed over."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from streams.cluster.metadata import Requirement, Selector
from streams.options import Options

CRITICAL_PRIORITY = 2_000_000_000
_CLASS_PRIORITIES = {"system-cluster-critical": CRITICAL_PRIORITY, "system-node-critical": CRITICAL_PRIORITY + 1000}
_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_SPAN = r"(\d{1,9}(?:\.\d{1,9})?)(h|ms|m|s|us|ns)"
_CLAUSE = re.compile(r"\s*(!?)\s*([\w./-]+)\s*(?:(==?|!=|>|<)\s*([\w.-]*)|\s(in|notin)\s*\(([^()]*)\))?\s*")
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}


def duration_seconds(text: str) -> float | None:
    """Go's form, such as `1h30m`."""
    if not re.fullmatch(f"0|({_SPAN})+", text):
        return None
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_SPAN, text))


def _duration(text: object) -> timedelta:
    if (seconds := duration_seconds(str(text))) is None:
        raise ValueError("is not a duration; write it like 10m or 1h30m")
    return timedelta(seconds=seconds)


def _label_query(text: str) -> Selector:
    """The form that `kubectl -l` takes."""
    requirements = []
    for clause in re.split(r",(?![^()]*\))", text) if text.strip() else ():
        match = _CLAUSE.fullmatch(clause)
        if not match or (match[1] and (match[3] or match[5])):
            raise ValueError("`nodeSelector` is not a label selector; write it like `pool=general,tier in (a,b)`")
        operator = _OPERATORS.get(match[3] or match[5], "DoesNotExist" if match[1] else "Exists")
        values = tuple(value.strip() for value in (match[4] or match[6] or "").split(","))
        requirements.append(Requirement(match[2], operator, values))
    return Selector(match_expressions=tuple(requirements))


class _Section(Options):
    model_config = ConfigDict(alias_generator=to_camel)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, values: Any) -> Any:
        return {k: v for k, v in values.items() if v is not None} if isinstance(values, dict) else values


class _Expression(_Section):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class LabelSelector(_Section):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[_Expression, ...] = ()

    def matches(self, labels: dict[str, str]) -> bool:
        requirements = tuple(Requirement(each.key, each.operator, each.values) for each in self.match_expressions)
        return Selector(self.match_labels, requirements).matches(labels)


class _Namespaces(_Section):
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()


class Utilization(_Section):
    """The arguments of HighNodeUtilization."""

    thresholds: dict[str, Annotated[float, Field(ge=0, le=100)]] = Field(min_length=1)
    number_of_nodes: int = 0
    evictable_namespaces: _Namespaces = _Namespaces()
    eviction_modes: tuple[Literal["OnlyThresholdingResources"], ...] = ()

    @model_validator(mode="after")
    def _only_excludes(self) -> Self:
        if self.evictable_namespaces.include:
            raise ValueError("`evictableNamespaces` takes only `exclude`")
        return self


class _StorageClass(_Section):
    name: str


class _ClaimProtection(_Section):
    protected_storage_classes: tuple[_StorageClass, ...] = ()


class _ProtectionConfig(_Section):
    claims: _ClaimProtection = Field(_ClaimProtection(), alias="PodsWithPVC")


class _Protections(_Section):
    default_disabled: tuple[
        Literal["DaemonSetPods", "PodsWithLocalStorage", "SystemCriticalPods", "FailedBarePods"], ...
    ] = ()
    extra_enabled: tuple[Literal["PodsWithPVC", "PodsWithoutPDB", "PodsWithResourceClaims"], ...] = ()
    config: _ProtectionConfig = _ProtectionConfig()


class _Priority(_Section):
    name: str = ""
    value: int | None = Field(None, le=CRITICAL_PRIORITY)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.name and self.value is not None:
            raise ValueError("takes `name` or `value`, not both")
        return self


class Evictor(_Section):
    """The arguments of DefaultEvictor."""

    node_selector: str = ""
    node_fit: bool = False
    label_selector: LabelSelector = LabelSelector()
    namespace_label_selector: LabelSelector = LabelSelector()
    priority_threshold: _Priority = _Priority()
    min_replicas: int = Field(0, ge=0)
    min_pod_age: Annotated[timedelta, BeforeValidator(_duration)] = timedelta()
    no_eviction_policy: Literal["", "Preferred", "Mandatory"] = ""
    pod_protections: _Protections = _Protections()
    evict_daemon_set_pods: bool = False
    evict_local_storage_pods: bool = False
    evict_system_critical_pods: bool = False
    evict_failed_bare_pods: bool = False
    ignore_pvc_pods: bool = False
    ignore_pods_without_pdb: bool = Field(False, alias="ignorePodsWithoutPDB")

    @property
    def _switched(self) -> tuple[list[str], list[str]]:
        """The protections that the legacy booleans, and then the lists, turn from their default."""
        legacy = {
            "DaemonSetPods": self.evict_daemon_set_pods,
            "PodsWithLocalStorage": self.evict_local_storage_pods,
            "SystemCriticalPods": self.evict_system_critical_pods,
            "FailedBarePods": self.evict_failed_bare_pods,
            "PodsWithPVC": self.ignore_pvc_pods,
            "PodsWithoutPDB": self.ignore_pods_without_pdb,
        }
        listed = self.pod_protections
        return [name for name, on in legacy.items() if on], [*listed.default_disabled, *listed.extra_enabled]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        legacy, listed = self._switched
        if legacy and listed:
            raise ValueError("`podProtections` cannot be mixed with booleans such as `evictLocalStoragePods`")
        if len(set(listed)) < len(listed):
            raise ValueError("`podProtections` names a protection twice")
        _label_query(self.node_selector)
        return self

    @property
    def protections(self) -> set[str]:
        return {"DaemonSetPods", "PodsWithLocalStorage", "SystemCriticalPods"} ^ {
            *self._switched[0],
            *self._switched[1],
        }

    @property
    def nodes(self) -> Selector:
        return _label_query(self.node_selector)

    def critical_priority(self, classes: dict[str, int]) -> float:
        """`classes` are those that pods name. Under a class of unknown priority, every pod is protected."""
        threshold = self.priority_threshold
        if threshold.name:
            return min((classes | _CLASS_PRIORITIES).get(threshold.name, -float("inf")), CRITICAL_PRIORITY)
        return CRITICAL_PRIORITY if threshold.value is None else threshold.value


class _PluginSet(_Section):
    enabled: tuple[str, ...] = ()
    disabled: tuple[str, ...] = ()
    """Upstream accepts it, and runs what is `enabled` regardless."""


_Point = Literal["presort", "sort", "deschedule", "balance", "filter", "preevictionfilter", "preEvictionFilter"]


class Profile(_Section):
    name: str = ""
    plugins: dict[_Point, _PluginSet | None] = {}
    evictor: Evictor = Field(Evictor(), alias="DefaultEvictor")
    utilization: Utilization | None = Field(None, alias="HighNodeUtilization")

    @model_validator(mode="before")
    @classmethod
    def _arguments_by_plugin(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        values, configs = dict(values), values.get("pluginConfig") or []
        if not isinstance(configs, list) or not all(isinstance(each, dict) and "name" in each for each in configs):
            raise ValueError("`pluginConfig` must be a list of `name` and `args`")
        values.pop("pluginConfig", None)
        for config in configs:
            if config["name"] in ("DefaultEvictor", "HighNodeUtilization"):
                values.setdefault(config["name"], config.get("args") or {})
        return values

    @property
    def enabled(self) -> bool:
        return "HighNodeUtilization" in (self.plugins.get("balance") or _PluginSet()).enabled

    @model_validator(mode="after")
    def _configured(self) -> Self:
        if self.enabled and not self.utilization:
            raise ValueError("enables HighNodeUtilization, so `pluginConfig` must give its `thresholds`")
        return self


class Policy(_Section):
    api_version: Literal["descheduler/v1alpha2"]
    kind: Literal["DeschedulerPolicy"]
    profiles: tuple[Profile, ...] = ()
    node_selector: str = ""
    max_total: int | None = Field(None, ge=0, alias="maxNoOfPodsToEvictTotal")
    max_per_node: int | None = Field(None, ge=0, alias="maxNoOfPodsToEvictPerNode")
    max_per_namespace: int | None = Field(None, ge=0, alias="maxNoOfPodsToEvictPerNamespace")

    @model_validator(mode="before")
    @classmethod
    def _only_what_chooses_pods(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            raise ValueError("must be the name of a descheduler policy file, given in the settings file")
        unused = ("evictionFailureEventNotification", "gracePeriodSeconds", "metricsCollector", "metricsProviders")
        return {key: value for key, value in values.items() if key not in unused}

    @model_validator(mode="after")
    def _compacts(self) -> Self:
        if not any(profile.enabled for profile in self.profiles):
            raise ValueError("no profile has HighNodeUtilization under `plugins.balance.enabled`")
        _label_query(self.node_selector)
        return self

    @property
    def nodes(self) -> Selector:
        return _label_query(self.node_selector)
