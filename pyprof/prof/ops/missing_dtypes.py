"""Deducing the dtypes that a recorder left out."""

from dataclasses import replace

from pyprof.model.signature import Tensor, Value
from pyprof.prof.kernels.names import describe
from pyprof.prof.ops.call import Call, tensors_in
from pyprof.prof.ops.dtypes import HALVES, accumulator, element_size

_FIXED = {
    **dict.fromkeys(("index", "indices", "offsets", "offset2bag", "bag_size", "targets"), "int64"),
    **dict.fromkeys(("mask", "condition"), "bool"),
    **dict.fromkeys(("cum_seq_q", "cum_seq_k", "cu_seqlens_q", "cu_seqlens_k", "pivots"), "int32"),
}
_STATISTICS = ("running_", "save_", "mean", "rstd", "invstd", "logsumexp")
_NO_EVIDENCE = "dtypes were not recorded and nothing shows them; bytes are for float32"
_BY_SIZE = {1: "uint8", 2: "float16", 4: "float32", 8: "int64", 16: "complex128"}


def kernel_dtype(kernels: tuple[str, ...]) -> str | None:
    """The operands' dtype as the kernels' names give it. Helper kernels are consulted last."""
    infos = sorted(map(describe, kernels), key=lambda info: info.helper)
    dtype = next((info.dtype for info in infos if info.dtype), None)
    return "float32" if dtype == "tf32" else dtype


def likely_dtype(call: Call) -> str:
    """The type of the call's data where its arguments do not say. The evidence is noted."""
    context = call.context
    shapes = [tensor.shape for tensor in call.inputs if tensor.shape]  # no set, as `Lanes` have no hash
    around = tensors_in(signature.args for signature in (*context.enclosing, *context.forward))
    recorded = next((tensor.dtype for tensor in around if tensor.dtype and tensor.shape in shapes), None)
    size = next((info.element_bytes for info in map(describe, context.kernels) if info.element_bytes), 0)
    usual = context.usual_dtype
    sized = None if usual and element_size(usual) == size else _BY_SIZE.get(size)
    for dtype, evidence in (
        (kernel_dtype(context.kernels), "from the kernel's name"),
        (recorded, "from an enclosing or forward op"),
        (sized, "by the element size in the kernel's name"),
        (usual, "like most kernels of this capture"),
    ):
        if dtype:
            call.note(f"dtype was not recorded; taken as {dtype} {evidence}")
            return dtype
    call.note(_NO_EVIDENCE)
    call.doubts.append(_NO_EVIDENCE)  # one warning for all ops, as it is the capture that lacks them
    return "float32"


def fill_dtypes(call: Call) -> Call:
    """Give every tensor of the call a dtype."""
    if all(tensor.dtype for tensor in (*call.inputs, *call.outs)):
        return call
    recorded = next((tensor.dtype for tensor in call.inputs if tensor.dtype and tensor.shape), None)
    if recorded:
        call.note(f"some dtypes were not recorded; taken as {recorded}, like the other operands")
    main = recorded or likely_dtype(call)
    for name, value in call.arguments.items():
        dtype = _FIXED.get(name, main)
        if name.startswith(_STATISTICS) and "normal" not in call.name:
            dtype = accumulator(main)
        elif name == "target" and ("nll_loss" in call.name or "cross_entropy_loss" in call.name):
            dtype = "int64"
        call.arguments[name] = _retyped(value, None, dtype)
    call.outs = tuple(replace(tensor, dtype=tensor.dtype or main) for tensor in call.outs)
    return call


def follow_autocast(call: Call) -> None:
    """A Python-level marker shows a matrix op's operands before autocast; its kernel shows them after."""
    dtype = kernel_dtype(tuple(name for name in call.context.kernels if describe(name).tensor_cores))
    if dtype in HALVES and any(tensor.dtype == "float32" for tensor in call.inputs):
        call.note(f"the kernel ran in {dtype}, so autocast is taken to have cast the float32 operands")
        call.arguments = {name: _retyped(value, "float32", dtype) for name, value in call.arguments.items()}


def _retyped(value: Value, old: str | None, new: str | None) -> Value:
    if isinstance(value, tuple):
        return tuple(_retyped(item, old, new) for item in value)
    return replace(value, dtype=new) if isinstance(value, Tensor) and value.dtype == old else value
