"""Switches torch's profilers on or off for this thread. Torch cannot report that setting, so we remember it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pyprof.nvtx import private

_state = threading.local()


def switch(is_on: bool) -> None:
    _state.is_on = is_on
    private.record_on_this_thread(is_on)


@contextmanager
def paused() -> Iterator[None]:
    was_on = getattr(_state, "is_on", True)
    switch(False)
    try:
        yield
    finally:
        switch(was_on)
