"""Streams and events. They only go into the log, and `tables/` works out what waited for what."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, cycle
from typing import Any

import torch

from pyprof.pretend.gpu.log import log
from pyprof.pretend.protocol import DEFAULT_STREAM, Sync

_POOL = 32  # Torch hands out this many streams of each priority, and then the same ones again.
_pools = {False: cycle(range(1, _POOL + 1)), True: cycle(range(_POOL + 1, 2 * _POOL + 1))}
_beyond_the_pools = count(2 * _POOL + 1)


class Event:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._record: int | None = None

    def record(self, stream: "Stream | None" = None) -> None:
        self._record = log.sync(Sync.RECORD, (stream or current_stream()).stream_id)

    def wait(self, stream: "Stream | None" = None) -> None:
        if self._record is not None:
            log.sync(Sync.WAIT, (stream or current_stream()).stream_id, self._record)

    def synchronize(self) -> None:
        if self._record is not None:
            log.sync(Sync.EVENT, record=self._record)

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: "Event") -> float:
        log.made_up("value")
        return 1.0


class Stream:
    device, device_index = torch.device("cuda", 0), 0

    def __init__(
        self, device: Any = None, priority: int = 0, *, stream_id: int | None = None, **kwargs: Any
    ) -> None:
        self.stream_id = self.cuda_stream = next(_pools[priority < 0]) if stream_id is None else stream_id
        self.priority = priority
        self._entered_from: list[int] = []

    @staticmethod
    def private() -> "Stream":
        """One that nothing else is ever given."""
        return Stream(stream_id=next(_beyond_the_pools))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.stream_id == self.stream_id

    def __hash__(self) -> int:
        return self.stream_id

    def __enter__(self) -> "Stream":
        self._entered_from.append(log.current.stream)
        set_stream(self)
        return self

    def __exit__(self, *error: object) -> None:
        log.current.stream = self._entered_from.pop()

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        event.wait(self)

    def wait_stream(self, other: "Stream") -> None:
        if other != self:
            self.wait_event(other.record_event())

    def synchronize(self) -> None:
        log.sync(Sync.STREAM, self.stream_id)

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False


def current_stream(device: Any = None) -> Stream:
    return Stream(stream_id=log.current.stream)


def set_stream(stream: Stream | None) -> None:
    if stream is not None:
        log.current.stream = stream.stream_id


@contextmanager
def _on_stream(stream: Stream | None) -> Iterator[None]:
    with stream or current_stream():
        yield


# What `torch.cuda` has by these names.
STREAM_FUNCTIONS = {
    "Event": Event,
    "Stream": Stream,
    "StreamContext": _on_stream,
    "stream": _on_stream,
    "current_stream": current_stream,
    "default_stream": lambda device=None: Stream(stream_id=DEFAULT_STREAM),
    "set_stream": set_stream,
}
