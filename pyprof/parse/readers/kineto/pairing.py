"""Turns the Chrome format's begin and end events into complete ones."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

import msgspec

from pyprof.parse.readers.kineto.trace_json import Event

_BEGINS = frozenset("BbS")  # on a thread, asynchronous, and the older spelling of that
HALVES = _BEGINS | frozenset("EeF")
_SEARCHED = 1000  # so many open events are searched for the one that an end names


class Paired(NamedTuple):
    complete: list[Event]
    never_ended: list[Event]
    never_begun: list[Event]


class _Half(NamedTuple):
    time: Decimal
    event: Event


def paired(events: Iterable[Event], runs_in_turn: Callable[[Event], bool]) -> Paired:
    """Pair begin events with end events. `runs_in_turn` says whether an event is GPU work, which does not nest."""
    result = Paired([], [], [])
    tracks: dict[tuple[object, ...], list[_Half]] = defaultdict(list)
    for event in events:
        track = (event.pid, event.tid) if event.ph in "BE" else (event.pid, event.cat, bytes(event.id))
        if (time := _time(event)) is None:
            result.never_begun.append(event)
        else:
            tracks[track].append(_Half(time, event))
    for halves in tracks.values():
        # The format asks for order in time, but converters write each end just after its begin.
        pairs, left = _match(halves, runs_in_turn)
        if left or any(end.time < begin.time for begin, end in pairs):
            pairs, left = _match(sorted(halves, key=lambda half: half.time), runs_in_turn)
        # Of ranges with equal bounds, the outer one ends last and must be listed first.
        result.complete.extend(_joined(begin, end) for begin, end in reversed(pairs))
        for _, event in left:
            (result.never_ended if event.ph in _BEGINS else result.never_begun).append(event)
    return result


def _time(event: Event) -> Decimal | None:
    try:
        time = Decimal(bytes(event.ts).decode().strip('"'))
    except InvalidOperation:
        return None
    return time if time.is_finite() and time.adjusted() < 20 else None


def _match(
    halves: list[_Half], runs_in_turn: Callable[[Event], bool]
) -> tuple[list[tuple[_Half, _Half]], list[_Half]]:
    """The pairs, and the halves left over. An end closes the innermost event, of its name if it has one."""
    pairs, stray, open_now = [], [], list[_Half]()
    for half in halves:
        if half.event.ph in _BEGINS:
            open_now.append(half)
            continue
        inside_out = range(len(open_now) - 1, max(len(open_now) - _SEARCHED, 0) - 1, -1)
        fitting = (at for at in inside_out if half.event.name in (None, "", open_now[at].event.name))
        at = next(fitting, None)
        if at is None:
            stray.append(half)
            continue
        if open_now[at].time == half.time and runs_in_turn(open_now[at].event):
            at = next(fitting, at)  # the next kernel's begin can be listed before this one's end
        pairs.append((open_now.pop(at), half))
    return pairs, stray + open_now


def _joined(begin: _Half, end: _Half) -> Event:
    """Make one complete event. Arguments can be on either half, and those on the end take precedence."""
    event, later = begin.event, end.event.args
    event.dur = float(end.time - begin.time)
    if later is not None and event.args is not None:
        blank = type(later)()
        given = (name for name in later.__struct_fields__ if getattr(later, name) != getattr(blank, name))
        later = msgspec.structs.replace(event.args, **{name: getattr(later, name) for name in given})
    event.args = later or event.args
    return event
