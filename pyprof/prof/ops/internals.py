"""Tells torch's own ops from those of the user and of other libraries."""

import re

from pyprof.prof.ops.schemas import overloads

_NAMESPACES = "aten|prims?|torch|c10d|_c10d_functional\\w*|fsdp|inductor|quantized|mkldnn|onednn|mkl|fbgemm"
_OWN = re.compile(
    rf"({_NAMESPACES})::.*|Compiled(Function(Backward)?|FxGraph)|\w+Backward\d+|(triton|cpp)_.*"
)


def is_torchs_own(op: str) -> bool:
    """Whether torch or FBGEMM defines it, so that no user should be asked for its formula. `op` has no `aten::`."""
    return bool(_OWN.fullmatch(op) or ("::" not in op and overloads(op)))
