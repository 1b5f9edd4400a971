"""Recognises the names of collective ops and kernels, and says which kind of collective each is."""

import re

from pyprof.model.signature import Signature

RECORD = "record_param_comms"  # the range in which a process group describes its message
MESSAGE_SIZES = ("In msg nelems", "Out msg nelems")  # its facts that count elements
QUEUED_BY = "Queued by"  # a fact of Gloo's range: encode_ops() of the call that handed it over
WORLD_SIZE = "World size"  # stands in for `Group size` where the trace doesn't list its groups
_NAMESPACES = ("c10d::", "_c10d_functional::", "c10d_functional::", "symm_mem::")
_BACKEND_RANGE = re.compile(r"(nccl|gloo|rccl|xccl|mpi|ucc):\w+( .*)?")
# Each kind, and what finds it in an op's or a kernel's name. The first match wins.
_KINDS = {
    "reduce_scatter": "reducescatter",
    "all_reduce": "allreduce|crossdevicereduce",
    "all_gather": "allgather",
    "all_to_all": "alltoall|all2all",
    "broadcast": "broadcast",
    "barrier": "barrier",
    "send_recv": "sendrecv",
    "send": "send",
    "recv": "recv",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
}


def kind_in(name: str) -> str | None:
    """The kind that a name of a collective op or kernel spells."""
    plain = name.lower().replace("_", "")
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, plain)), None)


def is_backend_range(op: str) -> bool:
    """Whether this is the range that a backend puts around its own work, such as `nccl:all_reduce`."""
    return bool(_BACKEND_RANGE.fullmatch(op))


def is_frontend_op(op: str) -> bool:
    """An op of torch.distributed, which hands its work to a backend."""
    return op == RECORD or op.startswith(_NAMESPACES)


def is_gloo_range(op: str) -> bool:
    """Gloo runs a collective on a host thread of its own, so its range is the work."""
    return op.startswith("gloo:")


def describes_message(op: Signature) -> bool:
    return bool(op.extra) and any(op.fact(size) is not None for size in MESSAGE_SIZES)


def is_collective(op: str) -> bool:
    """An op that sends a message, and computes nothing besides."""
    sends = kind_in(op) is not None or "coalesced" in op
    return op == RECORD or ((is_frontend_op(op) or is_backend_range(op)) and sends and "matmul" not in op)


def is_library_kernel(kernel: str) -> bool:
    """Whether the kernel is from NCCL or a similar library. Such a kernel lasts until the last rank arrives."""
    return "ccl" in kernel.lower()
