"""Collecting the ranges that capture emits, without any of our readers."""

import gzip
import json
import sqlite3
import sys
import threading
import warnings
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from pyprof.model.marker import PREFIX, decode_marker
from pyprof.nvtx.markers import annotations, ranges


@dataclass
class Range:
    text: str
    payload: int | None
    around: tuple["Range", ...]
    thread: int

    @property
    def marker(self):
        return decode_marker(self.text) if self.text.startswith(PREFIX) else None

    @property
    def op(self):
        marker = self.marker
        return marker.signature.op if marker and marker.signature else None


class Listener:
    def __init__(self, monkeypatch):
        self.ranges = []
        self._open = defaultdict(list)
        monkeypatch.setattr(ranges.bindings, "push_range", self._push)
        monkeypatch.setattr(ranges.bindings, "pop_range", self._pop)

    def __enter__(self):
        annotations._label.cache_clear()
        ranges._note_label.cache_clear()
        self._catching = warnings.catch_warnings(record=True)
        self.warnings = self._catching.__enter__()
        return self

    def __exit__(self, *error):
        self._catching.__exit__(*error)
        annotations._label.cache_clear()
        ranges._note_label.cache_clear()
        assert not any(self._open.values()), "ranges were left open"
        assert [str(w.message) for w in self.warnings if "pyprof" in str(w.message)] == []

    def _push(self, attributes, domain):
        stack = self._open[threading.get_ident(), domain.name]
        text = attributes.message.string.decode()
        self.ranges.append(Range(text, attributes.payload, tuple(stack), threading.get_ident()))
        stack.append(self.ranges[-1])

    def _pop(self, domain):
        self._open[threading.get_ident(), domain.name].pop()

    def ops(self, name=None):
        return [each for each in self.ranges if each.op and name in (None, each.op)]

    def names(self):
        return [each.op for each in self.ops()]

    def one(self, name):
        (only,) = self.ops(name)
        return only


def next_line():
    """`file:line` of the line after the caller's."""
    frame = sys._getframe(1)
    return f"{frame.f_code.co_filename}:{frame.f_lineno + 1}"


def trace_events(path):
    data = Path(path).read_bytes()
    trace = json.loads(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data)
    return sorted(
        (event for event in trace["traceEvents"] if event["ph"] == "X"), key=lambda event: event["ts"]
    )


def range_texts(path):
    """Of a torch.profiler trace or an Nsight Systems export, in order."""
    if Path(path).suffix != ".sqlite":
        return [event["name"] for event in trace_events(path)]
    query = """SELECT coalesce(text, value) FROM NVTX_EVENTS LEFT JOIN StringIds ON textId = id
               WHERE eventType = 59 ORDER BY start"""
    with closing(sqlite3.connect(path)) as database:
        return [text for (text,) in database.execute(query)]


def marked_ops(path):
    markers = (decode_marker(text) for text in range_texts(path) if text.startswith(PREFIX))
    return [marker for marker in markers if marker.signature]
