"""The standing messages, and the cheap ways to update them."""

from typing import TypeVar

from streams.events.base import Advice, Message
from streams.sizing.messages import REPLICAS_VALIDITY, RESOURCES_VALIDITY, Answer, Validity
from streams.units import MINUTE
from streams.view import Sections

A = TypeVar("A", bound=Advice)

_RENEWAL_SECONDS = 30 * MINUTE


class Board:
    """By line of the roster."""

    def __init__(self) -> None:
        self._answers: dict[int, Answer] = {}
        self._sections: dict[str, dict[str, Message]] = {"replicas": {}, "resources": {}}
        self._changed = set(self._sections)

    def put(self, line: int, answer: Answer) -> None:
        self._answers[line] = answer
        for message in (answer.replicas, answer.resources):
            if (section := self._sections[message.type]).get(message.id) is not message:
                section[message.id] = message
                self._changed.add(message.type)

    def withdraw(self, line: int) -> None:
        answer = self._answers.pop(line, None)
        for message in (answer.replicas, answer.resources) if answer else ():
            del self._sections[message.type][message.id]
            self._changed.add(message.type)

    def set_live(self, line: int, wanted: int, time: float) -> None:
        old = self._answers.get(line)
        if old and (count := old.counts.live(wanted)) != old.replicas.live_target:
            replicas = old.replicas.model_copy(update=REPLICAS_VALIDITY.stamp(time) | {"live_target": count})
            self.put(line, Answer(replicas, old.resources, old.counts))

    def renew(self, times: list[float], before: float, now: float) -> None:
        """Restamps messages shortly before any copy of theirs can expire. `before` is when this was last called."""
        counts, requests = (_passed(validity, before, now) for validity in (REPLICAS_VALIDITY, RESOURCES_VALIDITY))
        for line, old in self._answers.items():
            replicas = _renewed(old.replicas, REPLICAS_VALIDITY, times[line], counts, now)
            resources = _renewed(old.resources, RESOURCES_VALIDITY, times[line], requests, now)
            if replicas is not old.replicas or resources is not old.resources:
                self.put(line, Answer(replicas, resources, old.counts))

    def news(self) -> Sections:
        """The sections that changed since the last call."""
        changed, self._changed = self._changed, set()
        return {name: section for name, section in self._sections.items() if name in changed}


def _passed(validity: Validity, before: float, now: float) -> bool:
    return (before + _RENEWAL_SECONDS) // validity.period_seconds < (now + _RENEWAL_SECONDS) // validity.period_seconds


def _renewed(message: A, validity: Validity, time: float, due: bool, now: float) -> A:
    if not due and message.valid_until.timestamp() > now + _RENEWAL_SECONDS:
        return message
    stamp = validity.stamp(time)
    return message if stamp["time"] == message.time else message.model_copy(update=stamp)
