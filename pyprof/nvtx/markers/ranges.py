"""Opens a range for whichever tools are listening: an NVTX tool, torch.profiler, or both."""

import os
import threading
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

# nvtx's public layer stays silent for a tool that lacks the newest extension, as nvprof does, and
# keeps every string that it has ever seen. Its bindings do neither.
from nvtx._lib import lib as bindings

from pyprof.model.marker import Marker, Note, encode_marker
from pyprof.nvtx import private
from pyprof.nvtx.markers.user_ranges import open_user_range

Close = Callable[[], object]
DOMAIN = "pyprof"
_MARKERS_BETWEEN_CHECKS = 256  # Checking whether to save a piece costs too much to do at every op.
_CACHED_NOTES = 64  # The same few notes are written at every step.
_INJECTION_VARIABLES = ("NVTX_INJECTION64_PATH", "CUDA_INJECTION64_PATH", "NSYS_PROFILING_SESSION_ID")


class Listeners:
    """The tools that ranges go to at the moment. `session` sets these flags."""

    any = False
    nvtx = False
    torch = False  # torch.profiler is recording.
    emit_nvtx = False  # Torch itself is writing its ranges to NVTX.
    ops = False  # Every op is marked, and not only the calls that torch.profiler cannot name.


class Tally:
    """Counts the markers that go to torch.profiler, and calls `check` at intervals."""

    def __init__(self) -> None:
        self.count = 0
        self.check: Callable[[], None] | None = None


listeners, tally = Listeners(), Tally()


@cache
def _domain(name: str) -> Any:
    return bindings.DomainHandle(name)


def nvtx_tool_attached() -> bool:
    """Whether a tool such as nsys may be listening. Its variables in the environment are evidence enough."""
    injected = any(name in os.environ for name in _INJECTION_VARIABLES)
    return injected or any(name.startswith("NVPROF_") for name in os.environ) or _domain(DOMAIN).enabled()


def close_nothing() -> None:
    pass


class Label:
    """A range's text, which is registered with the NVTX tool once. Each `open` returns the function that closes it."""

    __slots__ = ("_attributes", "_domain", "_pop", "text")

    def __init__(self, text: str, domain: str = DOMAIN) -> None:
        self.text = text
        self._domain = _domain(domain)
        self._attributes: Any = None
        self._pop = partial(bindings.pop_range, self._domain)

    def open(self, payload: int | None = None) -> Close:
        """Open it for every listener. The payload is sticky, so give a label one either always or never."""
        if not listeners.torch:
            return self.open_nvtx(payload) if listeners.nvtx else close_nothing
        tally.count += 1
        if tally.count % _MARKERS_BETWEEN_CHECKS == 0 and tally.check:
            tally.check()
        record = private.FastRange(self.text)
        record.__enter__()
        close = partial(_close_record, record)
        return close_both(self.open_nvtx(payload), close) if listeners.nvtx else close

    def open_nvtx(self, payload: int | None = None) -> Close:
        attributes = self._attributes
        if attributes is None:
            text = bindings.RegisteredString(self._domain, self.text.encode(errors="replace"))
            attributes = self._attributes = bindings.EventAttributes(None, text)
        if payload is not None:
            attributes.payload = payload  # Python cannot switch threads between this and the push.
        bindings.push_range(attributes, self._domain)
        return self._pop

    def open_annotation(self, nvtx: bool = True) -> Close:
        """Open it as a user's own range, which torch.profiler keeps apart from ops."""
        close = self.open_nvtx() if nvtx and listeners.nvtx else close_nothing
        if not listeners.torch:
            return close
        # torch.profiler writes names into JSON unescaped.
        name = "".join(c if c.isprintable() else " " for c in self.text).replace('"', "'").replace("\\", "/")
        return close_both(open_user_range(name), close)


def write_note(note: Note) -> None:
    _note_label(note).open()()


@lru_cache(maxsize=_CACHED_NOTES)
def _note_label(note: Note) -> Label:
    return Label(encode_marker(Marker(note=note)))


class _Layers(threading.local):
    open: tuple[Label, ...] = ()  # These are the open `pyprof.layer` blocks, outermost first.


layers = _Layers()


def open_layer(label: Label, nvtx: bool = True) -> Close:
    close = label.open_annotation(nvtx)
    layers.open += (label,)

    def close_layer() -> None:
        # It need not be the last, since generators and tasks interleave their blocks.
        if label in layers.open:
            index = len(layers.open) - 1 - layers.open[::-1].index(label)
            layers.open = layers.open[:index] + layers.open[index + 1 :]
        close()

    return close_layer


def _close_record(record: private.FastRange) -> None:
    try:  # noqa: SIM105 (once per op, where `suppress` is too slow)
        record.__exit__(None, None, None)
    except RuntimeError:
        pass  # A profiler started, on another thread or inside the call, after the range was opened.


def close_both(inner: Close, outer: Close) -> Close:
    return lambda: (inner(), outer())
