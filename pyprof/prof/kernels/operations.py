"""Which op a kernel computes, from its name alone, for work whose op was not recorded.

Ops are spelled as ATen spells them, where it has one for the work.
"""

import re
from functools import lru_cache

from pyprof.model.kernel_signs import names_backward
from pyprof.prof.kernels.fused import fused_ops
from pyprof.prof.kernels.names import KernelInfo, describe, first_match, function_name, searched_text

# These only loop over elements. What they compute is among their template arguments.
_LOOPS = re.compile(
    r"elementwise_(kernel|grid_stride)|(^|::)reduce_kernel$|multi_tensor_apply|pointwise_?apply"
)
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*(?:::[A-Za-z_]\w*)*")
_MANGLED_LENGTH = re.compile(r"\d+(?=[A-Za-z_])")
_ANONYMOUS = re.compile(r"(\(anonymous namespace\)|<unnamed>)::")
_NOT_A_FUNCTOR = re.compile(
    r"(void|bool|char|short|int|long|float|double|signed|unsigned|const|true|false|lambda|instance|operator|u?l?"
    r"|at|native|std|c10|detail|memory|cuda|templates|binary_internal|type|array|Array|complex|Half|BFloat16|Float8\w*"
    r"|T\d+|_GLOBAL__N\w*|Scalar|Tensor(Iterator\w*|Info|ListMetadata|ListScalarListMetadata)?|OpaqueType"
    r"|\w*(gpu_kernel|elementwise_kernel|elementwise_grid|multi_tensor_apply|OffsetCalculator|Cast$)\w*"
    r"|reduce_kernel|ReduceOp|func_wrapper_t|([AB]?Unary|Binary)Functor|distribution_nullary_kernel"
    r"|(Unary|Binary|Ternary|Pointwise)Op\w*Functor|FusedOptimizerTensorListMetadata|type_specialized\w*|apply)"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*[a-z]*|\d+D(?![a-z])|\d+[a-z]*")
_FILLER = re.compile(
    r"kernels?\d*|cuda|hip|gpu|cunn|impl|functor|ops?|launch|internal|vec|vectorized|tensor|scalar|on|self|other"
    r"|fwd|forward|bwd|backward|out|frame|template|n[cdhw]{3,4}|v\d+|\d+|b?fp?(16|32)"
)
_WHOLE_CATEGORY = {
    "gemm": "mm",
    "conv": "convolution",
    "attention": "attention",
    "triton_pointwise": "fused_pointwise",
    "triton_reduction": "fused_reduction",
    "triton_persistent_reduction": "fused_reduction",
    "triton_template": "mm",
}
_MOST_FUSED_OPS = 6  # of a generated kernel's ops, so that its row fits a line


@lru_cache(maxsize=65536)
def operation(name: str) -> str | None:
    """The op, such as `gelu_backward`, or None if the name tells nothing that we know."""
    info = describe(name)
    if ops := fused_ops(name):
        return "+".join(ops[:_MOST_FUSED_OPS]) + ("+more" if len(ops) > _MOST_FUSED_OPS else "")
    op = _forward_op(name, info)
    is_backward = names_backward(name) or info.role in ("dgrad", "wgrad")
    return f"{op}_backward" if op and is_backward and "backward" not in op else op


def _forward_op(name: str, info: KernelInfo) -> str | None:
    text = searched_text(name)
    function = function_name(text)
    if info.role == "layout":
        return "layout_conversion"
    if info.category in _WHOLE_CATEGORY:
        return first_match("products", function, text).op or _WHOLE_CATEGORY[info.category]
    if known := first_match("operations", function, text).op:
        return known
    if _LOOPS.search(function):
        functor = _functor(name)
        return f"_foreach_{functor}" if functor and "multi_tensor" in function else functor
    if info.category in ("other", "triton"):
        return None
    own = function.rpartition("::")[2]
    start = name.lower().find(own)
    return _plain(name[start : start + len(own)]) or info.category


def _functor(name: str) -> str | None:
    """The first of a loop's template arguments that is not a type or a wrapper."""
    if name.startswith("_Z"):
        identifiers = _mangled_identifiers(name)
    else:
        identifiers = _IDENTIFIER.findall(_ANONYMOUS.sub("", name).partition("<")[2])
    for identifier in identifiers:
        for part in identifier.split("::"):
            if not _NOT_A_FUNCTOR.fullmatch(part) and (plain := _plain(part)):
                return first_match("functors", plain, plain).op or plain
    return None


def _mangled_identifiers(name: str) -> list[str]:
    """Each follows its length. A number after `Li` or `S` is a template's value or a back reference."""
    identifiers, position = [], 0
    while length := _MANGLED_LENGTH.search(name, position):
        position = length.end()
        if not re.search(r"(L[a-z]|[STE]|DF)$", name[: length.start()]) or name[position] not in "E_b":
            position += int(length[0][-3:])
            identifiers.append(name[length.end() : position])
    return identifiers


def _plain(identifier: str) -> str:
    """`GeluCUDAKernelImpl` and `gelu_kernel_cuda` both give `gelu`."""
    words = (word.lower() for word in _WORD.findall(identifier))
    return "_".join(word for word in words if not _FILLER.fullmatch(word))
