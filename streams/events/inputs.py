"""What producers send. These models only describe it: `streams.decoding` reads the same shapes a column at a time."""

from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, RootModel

T = TypeVar("T")
Column: TypeAlias = T | list[T]
Name = Annotated[str, Field(pattern=r"^[^\s/]+$", max_length=253)]
Owner = Annotated[str, Field(pattern=r"^([^\s/]+/[^\s/]+)?$")]
Quantity = Annotated[float, Field(ge=0)] | str
Time = AwareDatetime | float


class Input(BaseModel):
    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True)


class Sample(Input):
    """One container's usage at one time. For a batch, give any fields as arrays of one length."""

    cluster: Column[str | None] = None
    """Else the Kafka header `cluster`, else the one configured for the topic, else `default`."""
    time: Column[Time]
    """RFC 3339 with a zone, or Unix seconds."""
    namespace: Column[Name]
    pod: Column[Name]
    container: Column[Name]
    workload: Column[Owner | None] = None
    """The owner as `Kind/name`, where no Pod object will name it."""
    cpu: Column[Quantity | None] = None
    """Cores, or a quantity such as `250m`. Give this, `memory` or both."""
    memory: Column[Quantity | None] = None
    """Working-set bytes, or a quantity such as `256Mi`."""


class Envelope(Input):
    cluster: str | None = None
    """As for a sample."""
    time: Time | None = None
    """Else the record's timestamp."""


class KubernetesObject(Envelope):
    """An object or a `List`, as the Kubernetes API serves it. Kinds that advice does not use are skipped."""

    kind: str


class WatchEvent(Envelope):
    """A change, as the Kubernetes API streams it."""

    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]
    object: dict[str, Any]


class Metrics(RootModel[Column[Sample]]):
    """Container usage: a sample, a batch in columns, or an array of either."""


class Objects(RootModel[Column[KubernetesObject | WatchEvent]]):
    """Kubernetes JSON: an object, a `List`, a watch event, or an array of these."""


TOPICS: dict[type[BaseModel], str] = {Metrics: "metrics", Objects: "objects"}
