"""Tells torch's own ops from those of the user and of other libraries."""

import re

from pyprof.prof.ops.schemas import overloads

_NAMESPACES = (
    r"aten|prims?|torch|autograd|c10d|_c10d_functional\w*|_?dtensor|fsdp|symm_mem|inductor|profiler|_?quantized"
    r"|mkldnn|onednn|mkl|fbgemm|nccl|gloo|higher_order"
)
_OWN = re.compile(
    rf"({_NAMESPACES}):.*|Compiled(Function(Backward)?|FxGraph)|\w+Backward\d+|(triton|cpp)_.*"
    r"|(torch\.|Torch-Compiled|Optimizer\.).*|record_param_comms|AccumulateGrad|CopySlices|CopyBackwards"
)


def is_torchs_own(op: str) -> bool:
    """Whether torch or FBGEMM defines it, so that no user should be asked for its formula. `op` has no `aten::`."""
    return bool(_OWN.fullmatch(op) or ("::" not in op and overloads(op)))
