"""What every published message has."""

from datetime import UTC, datetime
from typing import Any, ClassVar
from urllib.parse import quote

import orjson
from pydantic import AwareDatetime, BaseModel, ConfigDict


class Part(BaseModel):
    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )

    def model_post_init(self, _context: Any, /) -> None:
        """Nothing asks which fields were given, and the record of that is half of a standing message's memory."""
        self.__pydantic_fields_set__.clear()


class WorkloadRef(Part):
    namespace: str
    kind: str
    name: str


class Amount(Part):
    cpu_millicores: int | None = None
    memory_bytes: int | None = None


class Message(Part):
    drifting: ClassVar[dict[str, Any]] = {"time": True, "valid_until": True, "reason": True}
    """Fields that move without being news, in the form of pydantic's `exclude`."""

    type: str
    id: str
    """The Kafka key. It names the subject, so readers upsert; a tombstone withdraws it."""
    cluster: str
    time: AwareDatetime
    """The time of the newest event behind this message."""
    reason: str
    """One sentence for a person."""

    def gist(self) -> bytes:
        """What must differ for this message to be news."""
        return self.__pydantic_serializer__.to_json(self, exclude=self.drifting)

    def encode(self) -> bytes:
        return self.__pydantic_serializer__.to_json(self)


class Advice(Message):
    valid_until: AwareDatetime
    """Nobody should act on this message after this time. While data flows, it is published again before then."""


def message_id(*parts: str) -> str:
    """The type, the cluster, then what names the subject."""
    return "/".join(quote(part, safe=":@") for part in parts)


def moment(unix_seconds: float) -> datetime:
    return datetime.fromtimestamp(unix_seconds, UTC)


def withdrawal(key: str, unix_seconds: float) -> bytes:
    """What stands for a tombstone in a stream of JSON lines."""
    fields = {"type": key.partition("/")[0], "id": key, "time": moment(unix_seconds), "withdrawn": True}
    return orjson.dumps(fields, option=orjson.OPT_UTC_Z)
