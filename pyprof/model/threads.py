"""Runs independent steps at once. numpy and Polars release the interpreter's lock."""

from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Any, TypeVar

First = TypeVar("First")
Second = TypeVar("Second")

_THREADS = 2  # Each step holds its own temporary arrays, and needs the interpreter for part of its time.


class Memo:
    """Results that several threads want. The first to ask for one works it out, and the others wait."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, Lock] = {}
        self._results: dict[Hashable, Any] = {}

    def get(self, key: Hashable, work_out: Callable[[], First]) -> First:
        with self._locks.setdefault(key, Lock()):
            if key not in self._results:
                self._results[key] = work_out()
        result: First = self._results[key]
        return result


def side_by_side(first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(second)
        return first(), other.result()


def map_side_by_side(function: Callable[[First], Second], items: Iterable[First]) -> list[Second]:
    """The results in order. Give the longest step first, so that the threads end together."""
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(function, items))
