"""Small integers for names, so that arrays can stand in for dictionaries."""

import heapq
from collections.abc import Hashable, Iterable
from typing import Any, Generic, TypeVar, cast

import numpy as np

K = TypeVar("K", bound=Hashable)
A = TypeVar("A", bound=np.ndarray[Any, Any])


class Numbering(Generic[K]):
    """Numbers depend on the order of arrival and are reused, so no answer may depend on them."""

    def __init__(self, keys: Iterable[K | None] = ()) -> None:
        self.keys: list[K | None] = list(keys)
        """By number; None where a number is free."""
        self.numbers = {key: number for number, key in enumerate(self.keys) if key is not None}
        self._free = [number for number, key in enumerate(self.keys) if key is None]

    @property
    def free(self) -> int:
        return len(self._free)

    def number(self, key: K) -> int:
        if key not in self.numbers:
            if not self._free:
                self._free.append(len(self.keys))
                self.keys.append(None)
            self.numbers[key] = heapq.heappop(self._free)
            self.keys[self.numbers[key]] = key
        return self.numbers[key]

    def keep(self, used: Iterable[int]) -> list[int]:
        """Frees every other number, and returns those."""
        kept = set(used)
        freed = [number for number in self.numbers.values() if number not in kept]
        self.numbers = {key: number for key, number in self.numbers.items() if number in kept}
        for number in freed:
            self.keys[number] = None
            heapq.heappush(self._free, number)
        return freed


def grown(array: A, length: int, fill: object = 0) -> A:
    """The array with room for at least `length` rows. It grows in steps, so that copies stay rare."""
    if len(array) >= length:
        return array
    larger = np.zeros((max(length, len(array) * 5 // 4), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    if fill:  # spare zeros take no memory until they are written
        larger[len(array) :] = fill
    return cast("A", larger)
