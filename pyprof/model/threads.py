"""Runs independent steps at once. numpy and Polars release the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from typing import Any, Generic, TypeVar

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


class shared_property(Generic[First]):
    """A `cached_property` that is worked out only once, even if several threads ask for it together."""

    def __init__(self, work_out: Callable[[Any], First]) -> None:
        self._work_out, self.__doc__ = work_out, work_out.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> First:
        memo: Memo = vars(instance).setdefault("_shared_properties", Memo())
        return memo.get(self, lambda: self._work_out(instance))


def side_by_side(first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(second)
        return first(), other.result()


def map_side_by_side(function: Callable[[First], Second], items: Iterable[First]) -> list[Second]:
    """The results in order. Give the longest step first, so that the threads end together."""
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(function, items))


def in_order(function: Callable[[First], Second], items: Iterable[First], threads: int) -> Iterator[Second]:
    """Yields the results in order. The threads stay only a little ahead, so that few results wait in memory."""
    if threads < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Second]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
