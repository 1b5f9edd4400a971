"""Adds the tensors that are used inside an inference engine's op to that op's signature.

Some of those ops take a layer's name in place of its weights or cache. The tensors that they allocate and
view are then the only evidence of the sizes. Likewise for the tokens that Transformer Engine's layers gather.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from msgspec import structs

from pyprof.model.engine_steps import INSIDE
from pyprof.model.signature import Signature, Tensor
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.nesting import Points, Track

_HIDES_SIZES = re.compile(
    r"(vllm|sglang)::(moe_forward|unified_attention)\w*|_(LayerNorm)?Linear|_LayerNormMLP"
)
_MOST_TENSORS = 64  # keeps the signature small; the weights and the cache come early


def add_inner_tensors(host: HostRanges, track: Track) -> None:
    """Give each such call a new label in `track`. Calls with the same ops inside share one."""
    opaque = host.per_label(
        lambda label: label.signature is not None and bool(_HIDES_SIZES.fullmatch(label.name))
    )
    if not opaque.any():
        return
    calls = np.flatnonzero(opaque[track.label])
    stops = track.last_before(Points(track.thread[calls], 2 * track.end[calls])) + 1
    labels, track.label, known = track.label, track.label.copy(), dict[bytes, int]()
    for call, stop in zip(calls.tolist(), stops.tolist(), strict=True):
        run = labels[call : max(stop, call + 1)]
        if (key := run.tobytes()) not in known:
            outer, *inner = (host.labels[number] for number in run)
            tensors = dict.fromkeys(
                t for label in inner if label.signature for t in _tensors(label.signature)
            )
            assert outer.signature
            extra = (*outer.signature.extra, (INSIDE, tuple(tensors)[:_MOST_TENSORS]))
            described = structs.replace(outer, signature=replace(outer.signature, extra=extra))
            known[key] = int(host.new_labels([described], like=run[:1])[0])
        track.label[call] = known[key]


def _tensors(op: Signature) -> Iterator[Tensor]:
    first = next(iter(op.args or ()), None)
    if isinstance(first, Tensor) and len(first.shape) > 1:
        yield Tensor(first.shape, first.dtype)
    elif op.op == "aten::empty" and isinstance(first, tuple) and first:
        yield Tensor(tuple(size for size in first if isinstance(size, int)) or (0,))
