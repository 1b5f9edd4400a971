"""Streams the events of a Chrome-format trace in batches, even if the JSON is invalid or cut off."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from pyprof.model.errors import InputError, Warnings
from pyprof.parse.dialects.literals import has_more_values
from pyprof.parse.readers.kineto.args import Args
from pyprof.parse.readers.kineto.json_repair import repaired
from pyprof.parse.source import MAX_LINE, MAX_LINE_VALUES, MIB, Source

_ABSENT = msgspec.Raw(b"null")
_EVENTS_BEGIN = re.compile(rb'"traceEvents"\s*:\s*\[')
_BETWEEN_EVENTS = re.compile(
    rb'\}\s*,\s*(?=\{\s*"(?:ph|name|cat|args|pid|tid|ts|dur|bp|id|s|tts|tdur|cname)"\s*:)'
)
_LAST_EVENT_ENDS = re.compile(rb"\}\s*,?\s*\]")
_NESTED_LIST_ITEMS = 16  # how many objects inside one event's args can look like events of their own
_TAIL_TRIES = 64  # brackets that are tried as the end of the event list; each try decodes the tail again

Decoded = TypeVar("Decoded")


class Event(msgspec.Struct, gc=False):
    """One trace event. Its start stays text, since a float64 cannot hold epoch microseconds to the nanosecond."""

    ph: Any = None
    cat: str | None = None
    name: str | None = None
    pid: int | float | str | None = None
    tid: int | float | str | None = None
    id: msgspec.Raw = _ABSENT
    ts: msgspec.Raw = _ABSENT
    dur: float | str | None = None
    args: Args | None = None  # type: ignore[valid-type]


class Header(msgspec.Struct):
    """The few top-level keys that are read. Others can hold the recording process's environment variables."""

    events: list[Event] = msgspec.field(name="traceEvents", default_factory=list)
    schema_version: Any = msgspec.field(name="schemaVersion", default=None)
    devices: Any = msgspec.field(name="deviceProperties", default=None)
    old_devices: Any = msgspec.field(name="computeProperties", default=None)
    distributed: Any = msgspec.field(name="distributedInfo", default=None)


_HEADER = msgspec.json.Decoder(Header)
_EVENTS = msgspec.json.Decoder(list[Event])
_FAULTS = (msgspec.DecodeError, UnicodeDecodeError)


def _try(decoder: "msgspec.json.Decoder[Decoded]", data: bytes) -> Decoded | None:
    try:
        return decoder.decode(data)
    except _FAULTS:
        return None


def _is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


class TraceJson:
    """`headers` holds the keys before the events and, once `batches` has ended, those after them."""

    def __init__(self, source: Source) -> None:
        self.headers: list[Header] = []
        self._source = source
        self._warnings = source.warnings
        self._bare_list = source.head.lstrip().startswith(b"[")

    def batches(self) -> Iterator[list[Event]]:
        blocks = self._source.blocks()
        pending = self._after_header(blocks)
        for block in blocks:
            if between := _last_boundary(block):
                yield self._events(pending, memoryview(block)[: between.start() + 1])
                pending = block[between.end() :]
            else:
                pending += block
                self._check_size(pending)
        yield from self._ending(pending)

    def _check_size(self, pending: bytes) -> None:
        if len(pending) > MAX_LINE:
            raise InputError(
                self._source.name, f"has a JSON record longer than the limit of {MAX_LINE // MIB} MiB"
            )
        if has_more_values(pending, MAX_LINE_VALUES):
            cause = f"has a JSON record with more than the limit of {MAX_LINE_VALUES:,} values"
            raise InputError(self._source.name, cause)

    def _after_header(self, blocks: Iterator[bytes]) -> bytes:
        if self._bare_list:
            return next(blocks).lstrip()[1:]
        text = b""
        for block in blocks:
            searched = max(0, len(text) - 4096)
            text += block
            if begin := _EVENTS_BEGIN.search(text, searched):
                header = self._decode(_HEADER, text[: begin.end()] + b"]}")
                self._keep_header(header)
                return text[begin.end() :]
            self._check_size(text)
        whole = _try(_HEADER, text) is not None
        cause = (
            "is JSON without traceEvents"
            if whole
            else "is JSON that is cut off or damaged before any traceEvents"
        )
        raise InputError(self._source.name, f"{cause}, so not a usable torch.profiler trace")

    def _keep_header(self, header: Header | None) -> None:
        if header:
            self.headers.append(header)
        else:
            self._warnings.add("could not read the trace's device and rank information")

    def _decode(self, decoder: "msgspec.json.Decoder[Decoded]", data: bytes) -> Decoded | None:
        if _is_utf8(data) and (result := _try(decoder, data)) is not None:
            return result
        repairs = Warnings()
        result = _try(decoder, repaired(data, repairs))
        if result is not None:
            self._warnings.update(repairs)
        return result

    def _events(self, *parts: bytes | memoryview) -> list[Event]:
        data = b"".join([b"[", *parts, b"]"])
        # Some arguments are kept undecoded, so their UTF-8 has to be checked here.
        if _is_utf8(data) and (events := _try(_EVENTS, data)) is not None:
            return events
        data = data[1:-1]
        cuts = list(_BETWEEN_EVENTS.finditer(data))
        starts = [0, *(cut.end() for cut in cuts)]
        ends = [*(cut.start() + 1 for cut in cuts), len(data)]
        events, piece = [], 0
        while piece < len(starts):
            decoded = self._decode(_EVENTS, b"[%b]" % data[starts[piece] : ends[piece]])
            last = piece
            while decoded is None and last < min(piece + _NESTED_LIST_ITEMS, len(ends) - 1):
                last += 1
                joined = data[starts[piece] : ends[last]]
                decoded = _try(_EVENTS, b"[%b]" % joined) if _is_utf8(joined) else None
            if decoded is None:
                self._warnings.add("left out an event that is not valid JSON")
                last = piece
            events += decoded or []
            piece = last + 1
        return events

    def _ending(self, rest: bytes) -> Iterator[list[Event]]:
        closing = b"}" if self._bare_list else b""
        if _is_utf8(rest) and (whole := _try(_HEADER, b'{"traceEvents":[' + rest + closing)):
            yield whole.events
            whole.events = []
            self.headers.append(whole)
            return
        if between := _last_boundary(rest):
            yield self._events(rest[: between.start() + 1])
            rest = rest[between.end() :]
        for _, end in zip(range(_TAIL_TRIES), _LAST_EVENT_ENDS.finditer(rest), strict=False):
            if (events := self._decode(_EVENTS, b"[%b]" % rest[: end.start() + 1])) is not None:
                yield events
                header = self._decode(_HEADER, b'{"traceEvents":[]' + rest[end.end() :] + closing)
                self._keep_header(header)
                if not header and not rest.rstrip().endswith(b"}"):
                    self._warnings.add("the trace is cut off after its last event")
                return
        last = self._decode(_EVENTS, b"[%b]" % rest.rstrip(b", \t\r\n\0"))
        yield last or []
        if last is None or not self._bare_list:  # the format lets a bare list go without its bracket
            self._warnings.add("the trace is cut off; read the events before the cut")


def _last_boundary(data: bytes) -> re.Match[bytes] | None:
    window = 1 << 14
    while True:
        found = list(_BETWEEN_EVENTS.finditer(data, max(0, len(data) - window)))
        if found or window >= len(data):
            return found[-1] if found else None
        window *= 16
