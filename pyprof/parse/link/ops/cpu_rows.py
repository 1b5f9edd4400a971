"""Makes the rows of a trace without GPU work. They are the ops that do the work, and no time counts twice."""

import re

import numpy as np
import polars as pl

from pyprof.model.collectives import is_frontend_op, is_gloo_range
from pyprof.model.large.windows import put_away, sorted_by
from pyprof.model.tables import TEXT, conform, rows_at
from pyprof.parse.arrays import Flags, Ints, changes, take
from pyprof.parse.dialects.labels import Label, Work
from pyprof.parse.link.columns import ROWS
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.nesting import Points, thread_order
from pyprof.parse.link.ops.gloo import on_gloos_threads, with_queueing_calls
from pyprof.parse.link.ops.op_calls import OpCalls
from pyprof.parse.link.scopes.attribution import Attributor

# A stretch inside an op in which no inner op runs counts as work if it is this long. Shorter ones are dispatch
# and Python overhead.
MIN_UNEXPLAINED_NS = 100_000
_COMPILING = "(dynamo_timed)"
_RUNS_A_MODEL = re.compile("Checkpoint|CompiledFunction")


def cpu_rows(host: HostRanges, attributor: Attributor) -> pl.DataFrame:
    ops = attributor.ops
    track, work = ops.track, ops.work()
    enqueueing = _is_enqueueing(host, ops)
    work[ops.ran.unpacks] = Work.OPAQUE
    passes_on = ops.ran.passes_on & ~ops.folded
    work[ops.folded | enqueueing | passes_on | ops.ran.did_nothing | _is_traced(host, ops)] = Work.NONE
    # Only a composite overload, such as `where` with a scalar, has our markers inside it.
    work[(work == Work.WHOLE) & track.contains(ops.ours)] = Work.WRAPPER
    work[on_gloos_threads(host, track, enqueueing)] = Work.WHOLE
    outside = ~track.is_inside(work == Work.WHOLE)
    whole = (work == Work.WHOLE) & outside
    opaque = (work == Work.OPAQUE) & outside
    delegates = track.contains(whole | opaque)
    silent = (
        (work == Work.WRAPPER) & outside & ~delegates & ~track.contains((work == Work.WRAPPER) | ops.ours)
    )
    computes = (
        silent & ~track.contains(passes_on | ops.ran.did_nothing) & (_own_time(ops) >= MIN_UNEXPLAINED_NS)
    )

    on_cpu = host.per_label(lambda label: label.device is None)[track.label]
    call = np.flatnonzero((whole | (opaque & ~delegates) | computes) & on_cpu)
    timed = ops.timing(call)
    names_its_kernels = track.contains(
        host.per_label(lambda label: "cpp_" in label.name)[track.label] & opaque
    )
    functions = host.per_label(_is_function)[track.label] & (work == Work.WRAPPER) & outside & ~silent
    # TorchScript's interpreter has kernels of its own, and unlike a custom Function makes no node.
    hosts = ((opaque & delegates) | functions) & ~names_its_kernels
    gaps = _gaps(ops, hosts, in_python=functions & (track.counter >= 0))
    call, start, end = map(
        np.concatenate, zip((call, track.start[timed], track.end[timed]), gaps, strict=True)
    )
    thread = track.thread[call]
    order = thread_order(thread, start + end)
    call, start, end, thread = call[order], start[order], end[order], thread[order]
    names = pl.Series([label.name for label in host.labels], dtype=TEXT)
    rows = rows_at(host.threads, thread).with_columns(
        kind=pl.lit("cpu", TEXT),
        start=start,
        duration=end - start,
        kernel=rows_at(names, track.label[call]),
        moment=start,
    )
    rows = rows.hstack(attributor.at(Points(thread, start + end), deepest=call))
    rows = sorted_by(rows, "start")
    rows = with_queueing_calls(rows, attributor, enqueueing & ~ops.folded)
    rows = rows.with_columns(short_name="kernel", replayed=False, matched=False, before_recording=False)
    return put_away(conform(rows, ROWS))


def _own_time(ops: OpCalls) -> Ints:
    return ops.track.end - ops.track.start - ops.time_in_children


def _is_traced(host: HostRanges, ops: OpCalls) -> Flags:
    """The ops that a compiler traced on fake tensors. torch.profiler records them, but they compute nothing."""
    track = ops.track
    compiling = host.track(lambda label: label.name.endswith(_COMPILING))
    traced = np.zeros(len(track), bool)
    if len(compiling):
        traced = compiling.innermost(track.starts(np.arange(len(track)))) >= 0
    # Where we mark ops, every op that really runs has a marker.
    unmarked = ~(ops.ours | track.is_inside(ops.ours) | track.contains(ops.ours))
    dispatched = host.per_label(lambda label: label.name.startswith(("aten::", "prims::")))[track.label]
    marked, position = np.flatnonzero(ops.ours & dispatched), np.arange(len(track))
    following = np.searchsorted(marked, position)
    before, after = (
        take(marked, following - 1),
        take(marked, np.where(following < len(marked), following, -1)),
    )
    between_markers = (take(track.thread, before) == track.thread) & (
        take(track.thread, after) == track.thread
    )
    return traced | (unmarked & dispatched & between_markers)


def _is_enqueueing(host: HostRanges, ops: OpCalls) -> Flags:
    """The ops that only hand a collective to Gloo's thread. As rows, they would count its message twice."""
    if not any(is_gloo_range(label.name) for label in host.labels):
        return np.zeros(len(ops.track), bool)
    return host.per_label(lambda label: is_frontend_op(label.name))[ops.track.label]


def _is_function(label: Label) -> bool:
    """Whether it is a TorchScript function or a custom autograd Function, other than one that runs a whole model."""
    return label.work == Work.WRAPPER and not (
        label.name.startswith("aten::") or _RUNS_A_MODEL.search(label.name)
    )


def _gaps(ops: OpCalls, hosts: Flags, in_python: Flags) -> tuple[Ints, Ints, Ints]:
    """The long spells in which a call ran, and no op inside it.

    Python between ops makes such spells too, so for a call `in_python` they must be most of its time.
    """
    track, calls = ops.track, np.flatnonzero(hosts)
    owner = np.full(len(track), -1)
    owner[ops.timing(calls)] = calls
    owner = take(owner, track.parent)
    inner = np.flatnonzero(owner >= 0)
    if not len(inner):
        return (np.zeros(0, np.int64),) * 3
    inner = inner[np.argsort(owner[inner], kind="stable")]
    owner, timed = owner[inner], track.parent[inner]
    first = changes(owner)
    last = np.append(first[1:], True)
    start = np.concatenate(
        [np.where(first, track.start[timed], np.roll(track.end[inner], 1)), track.end[inner][last]]
    )
    end = np.concatenate([track.start[inner], track.end[timed][last]])
    owner = np.concatenate([owner, owner[last]])
    long = end - start >= MIN_UNEXPLAINED_NS
    mostly = 2 * np.bincount(owner, np.where(long, end - start, 0), len(track)) > track.end - track.start
    long &= (mostly | ~in_python)[owner]
    return owner[long], start[long], end[long]
