"""Finds prefill and decode steps, from an inference engine's ranges or the calls of a model that generates text."""

import math
import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.model.engine_steps import parse_step
from pyprof.model.signature import Tensor, decode_ops
from pyprof.parse.arrays import Ints
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.nesting import Track

_PICKS_A_TOKEN = r'"aten::(argmax|max|multinomial|topk|sort)"'
_ATTENDS = r"attention|attn|softmax|conv1d|convolution|lstm|gru"
_EMBEDDING = re.compile(r"(aten::)?embedding")


class NamedStep(NamedTuple):
    start: int
    end: int
    kind: str | None
    tokens: int | None
    requests: int | None
    repeated_tokens: int = 0


def engine_ranges(host: HostRanges) -> Track:
    return host.track(lambda label: label.user and parse_step(label.user))


def engine_steps(ranges: Track, host: HostRanges, moments: Ints) -> list[NamedStep]:
    """One step for each of the engine's ranges.

    Sampling and scheduling come after the range, so a step lasts until the next one if that goes on decoding.
    Otherwise the server may have been idle, and the step ends with its last launch.
    """
    order = np.argsort(ranges.start, kind="stable")
    told = [parse_step(host.labels[label].user or "") for label in ranges.label[order]]
    starts, ends = ranges.start[order].tolist(), ranges.end[order].tolist()
    steps = []
    for place, step in enumerate(told):
        if step is None or step.kind == "idle":
            continue
        following = told[place + 1] if place + 1 < len(told) else None
        if following and following.kind in ("decode", "mixed"):
            end = starts[place + 1]
        else:
            launched = moments[: np.searchsorted(moments, starts[place + 1]) if following else None]
            end = int(launched.max(initial=ends[place]))
        steps.append(NamedStep(starts[place], end, step.kind, step.tokens, step.requests))
    return steps


def generation_steps(rows: pl.DataFrame) -> list[NamedStep]:
    """One step for each forward call of a model that generates text. The rows must be in order of launch.

    Each call begins with an embedding lookup: first of the whole prompt, and then of one token for each
    sequence.
    """
    cells = rows["ops"].unique().drop_nulls().cast(pl.String)
    lookups = {
        cell: found for cell in cells.filter(cells.str.contains("embedding")) if (found := _lookup(cell))
    }
    generates = lookups and all(cells.str.contains(sign).any() for sign in (_PICKS_A_TOKEN, _ATTENDS))
    if not generates or (rows["dir"] == "bprop").any():
        return []
    vocabulary = max(table for table, _, _ in lookups.values())
    of_tokens = [cell for cell, (table, _, _) in lookups.items() if table == vocabulary]
    calls = rows.with_row_index("place").filter(pl.col("ops").is_in(of_tokens))
    calls = calls.filter(pl.col("outer_call").is_first_distinct())
    places, sizes = calls["place"].to_list(), [lookups[cell][1:] for cell in calls["ops"]]
    grows = [False, *(now == (before[0], before[1] + 1) for before, now in pairwise(sizes))]
    # Two batches can differ by one token by chance.
    reruns = [grown and sum(grows[max(place - 1, 0) : place + 2]) > 1 for place, grown in enumerate(grows)]
    decodes = [length == 1 or rerun for (_, length), rerun in zip(sizes, reruns, strict=True)]
    if len(sizes) < 2 or 2 * sum(decodes) < len(sizes):
        return []

    moments, steps = rows["moment"].to_numpy(), []
    stops = [*places[1:], len(rows)]
    for call, (first, stop, (batch, length)) in enumerate(zip(places, stops, sizes, strict=True)):
        goes_on = call + 1 < len(places) and decodes[call + 1]
        if not goes_on and call and decodes[call]:  # what follows the last call is not generation
            stop = min(stop, 2 * first - places[call - 1])
        start, end = int(moments[first]), int(moments[stop] if goes_on else moments[stop - 1])
        if decodes[call]:
            steps.append(NamedStep(start, end, "decode", batch, batch, batch * (length - 1)))
        else:
            steps.append(NamedStep(start, end, "prefill", batch * length, batch))
    return steps


def _lookup(cell: str) -> tuple[tuple[int, ...], int, int] | None:
    """For an embedding op: the table's shape, the number of sequences and their length."""
    for op in decode_ops(cell):
        tensors = [value for value in op.args or () if isinstance(value, Tensor)][:2]
        if _EMBEDDING.fullmatch(op.op) and len(tensors) == 2:
            table, indices = tensors[::-1] if op.source == "pyprof" else tensors
            if len(indices.shape) >= 2:
                return table.shape, math.prod(indices.shape[:-1]), indices.shape[-1]
    return None
