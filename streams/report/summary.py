"""The latest messages, as a report."""

from collections.abc import Iterable

from streams.events.base import Message
from streams.report.lines import line


def show(messages: Iterable[Message]) -> None:
    """Prints the latest message of each id on standard output."""
    for message in messages:
        print(line(message))
