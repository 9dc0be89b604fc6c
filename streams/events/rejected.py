"""Input that kubetide could not use."""

from typing import Literal

from streams.events.base import Message


class Rejected(Message):
    """A record, or part of one, that was not used. `reason` names the field and the fix, and never a value."""

    type: Literal["rejected"] = "rejected"
    topic: str
    """The input topic, or the file."""
    partition: int | None
    offset: int | None
    """The record's offset, or the file's line. Null where many records share the fault."""
    count: int = 1
    """How many samples, objects or records were lost."""
