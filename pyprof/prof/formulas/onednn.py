"""The cost of a oneDNN primitive, from the tensors and sizes that its descriptors give."""

import math
import re
from collections.abc import Callable
from typing import cast

from pyprof.model.signature import Signature, Tensor
from pyprof.prof.cost import Cost, Unpriceable
from pyprof.prof.ops.dtypes import element_size, short_name

_MATH_TYPES = {"bf16": "bfloat16", "f16": "float16", "tf32": "tf32"}
_FPMATH = re.compile(rf"attr-fpmath(?:_mode)?:({'|'.join(_MATH_TYPES)})(:true)?")
_ONLY_FLOAT32 = re.compile(r"^ref|\b(sse41|avx|avx2\w*|avx512_core(_vnni)?|f32|jit|blas)$")


class _Call:
    def __init__(self, signature: Signature) -> None:
        self.primitive = str(signature.fact("primitive"))
        self.prop_kind = str(signature.fact("prop_kind"))
        self.backward = self.prop_kind.startswith("backward")
        self.auxiliary = str(signature.fact("auxiliary"))
        self.sizes = dict(cast(tuple[tuple[str, int], ...], signature.fact("sizes")))
        self.reads = cast(tuple[Tensor, ...], signature.args)
        self.writes = cast(tuple[Tensor, ...], dict(signature.kwargs)["out"])
        descriptors = str(signature.fact("memory_descriptors")).split()
        self.has_bias = any("bia" in text[:8] and "undef" not in text[:14] for text in descriptors)

    def volume(self, letter: str) -> int:
        return math.prod(self.sizes.get(letter + axis, 1) for axis in "dhw")


def cost(signature: Signature) -> Cost | None:
    """None for a primitive that has no formula."""
    primitive = str(signature.fact("primitive"))
    if primitive not in _FORMULAS:
        return None
    if signature.args is None:
        raise Unpriceable(f"the descriptors of this oneDNN {primitive} are not understood")
    category, formula = _FORMULAS[primitive]
    try:
        call = _Call(signature)
        flops, rule = formula(call)
        if post_ops := len(cast(tuple[str, ...], signature.fact("post_ops"))):
            flops, rule = flops + post_ops * call.writes[0].numel, f"{rule}, plus 1 per result and post-op"
        size = sum(map(_stored_bytes, call.reads + call.writes))
        dtype = call.reads[0].dtype
    except (LookupError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise Unpriceable(f"the sizes of this oneDNN {primitive} are incomplete") from error
    params = f"{_sizes_text(call, str(signature.fact('problem_desc')))},{short_name(dtype)},"
    if category in ("gemm", "conv", "rnn"):
        dtype = _arithmetic_type(signature, dtype)
    return Cost(flops, size, call.writes, params=params, dtype=dtype, category=category, rule=rule)


def _arithmetic_type(signature: Signature, stored: str | None) -> str | None:
    """`attr-fpmath` lets float32 be narrowed, and with `:true` integers be widened, where the hardware can."""
    mode = _FPMATH.search(str(signature.fact("attributes")))
    if mode is None or not (stored == "float32" or (mode[2] and "int" in str(stored))):
        return stored
    on_cpu = str(signature.fact("engine")).startswith("cpu")
    if stored == "float32" and on_cpu and _ONLY_FLOAT32.search(str(signature.fact("implementation"))):
        return stored
    return _MATH_TYPES[mode[1]]


def _stored_bytes(tensor: Tensor) -> int:
    strides = tensor.strides or (1,) * len(tensor.shape)
    count = math.prod(size for size, stride in zip(tensor.shape, strides, strict=False) if stride)
    packed = tensor.dtype in ("int4", "uint4", "float4_e2m1fn_x2")
    return (count + 1) // 2 if packed else count * element_size(tensor.dtype)


def _sizes_text(call: _Call, problem: str) -> str:
    """PyProf's form for planar convolutions, else oneDNN's own."""
    if call.primitive != "convolution" or "kd" in call.sizes:
        return problem.strip().replace(" ", ":")
    letters = zip("NCHWKPQRS", ("mb", "ic", "ih", "iw", "oc", "oh", "ow", "kh", "kw"), strict=True)
    size = call.sizes.get
    fields = {
        **{letter: size(name, 1) for letter, name in letters},
        "ph": size("ph", 0),
        "pw": size("pw", 0),
        "U": size("sh", 1),
        "V": size("sw", 1),
        "dh": size("dh", 0) + 1,
        "dw": size("dw", 0) + 1,  # oneDNN counts the gaps
        "g": size("g", 1),
    }
    return ",".join(f"{letter}={value}" for letter, value in fields.items())


def _convolution(call: _Call) -> tuple[int, str]:
    sizes = call.sizes
    positions = call.volume("o" if call.primitive == "convolution" else "i")
    products = sizes["mb"] * sizes["oc"] * (sizes["ic"] // sizes.get("g", 1)) * positions * call.volume("k")
    bias = sizes["mb"] * sizes["oc"] * call.volume("o") if call.has_bias else 0
    return (
        2 * products + bias,
        "2 × batch × oc × ic / groups × positions × filter, plus the result for a bias",
    )


def _inner_product(call: _Call) -> tuple[int, str]:
    results = call.sizes["mb"] * call.sizes["oc"]
    return _product(call, results, call.sizes["ic"] * call.volume("i"))


def _matmul(call: _Call) -> tuple[int, str]:
    return _product(call, call.writes[0].numel, call.reads[0].shape[-1])


def _product(call: _Call, results: int, inner: int) -> tuple[int, str]:
    bias = results if call.has_bias else 0
    return 2 * results * inner + bias, "2MNK, plus MN for a bias"


def _rnn(call: _Call) -> tuple[int, str]:
    products = call.sizes["t"] * call.sizes["mb"] * (call.reads[1].numel + call.reads[2].numel)
    passes = 2 if call.backward else 1
    return 2 * products * passes, "2 × steps × batch × weights, twice that backward; gates left out"


def _pooling(call: _Call) -> tuple[int, str]:
    results = call.sizes["mb"] * call.sizes["ic"] * call.volume("o")
    if "max" not in call.auxiliary:
        return results * (call.volume("k") + 1), "1 per element of each window, and a division"
    if call.backward:
        return results, "1 per window"
    return results * call.volume("k"), "1 per element of each window"


def _resampling(call: _Call) -> tuple[int, str]:
    results = call.sizes["mb"] * call.sizes["ic"] * call.volume("o")
    if "nearest" in call.auxiliary:
        return results if call.backward else 0, "a copy; backward 1 per gradient"
    return results * 2 * 2 ** (len(call.reads[0].shape) - 2), "a multiply-add per neighbour of each result"


def _normalization(call: _Call) -> tuple[int, str]:
    """As for torch's own norms. The flags are G for given statistics, C for a scale, H for a shift, M for RMS."""
    flags = call.auxiliary.partition("flags:")[2].partition(" ")[0].replace("S", "CH")
    forward, backward = (3, 7) if "M" in flags else (5, 9)
    if "G" in flags:
        forward, backward = 1 if "M" in flags else 2, 2
    for parameter, gradient_steps in (("C", 2), ("H", 1)):
        if parameter in flags:
            forward += 1
            if call.prop_kind == "backward":  # `backward_data` leaves the parameters' gradients out.
                backward += gradient_steps
    return _per_element(forward, backward)(call)


def _lrn(call: _Call) -> tuple[int, str]:
    window = call.sizes["ls"] ** (1 if "across" in call.auxiliary else len(call.reads[0].shape) - 2)
    return _per_element(2 * window + 4, 2 * (2 * window + 4))(call)


def _sum(call: _Call) -> tuple[int, str]:
    return (len(call.reads) - 1) * call.writes[0].numel, "1 per element and addition"


def _per_element(forward: int, backward: int) -> Callable[[_Call], tuple[int, str]]:
    def formula(call: _Call) -> tuple[int, str]:
        steps = backward if call.backward else forward
        return steps * max(call.reads[0].numel, call.writes[0].numel), f"{steps} per element"

    return formula


_FORMULAS: dict[str, tuple[str, Callable[[_Call], tuple[int, str]]]] = {
    **dict.fromkeys(("convolution", "deconvolution"), ("conv", _convolution)),
    **dict.fromkeys(("matmul", "gemm_api"), ("gemm", _matmul)),
    **dict.fromkeys(("reorder", "concat", "shuffle"), ("copy", _per_element(0, 0))),
    **dict.fromkeys(("eltwise", "binary", "prelu"), ("elementwise", _per_element(1, 1))),
    **dict.fromkeys(("softmax", "softmax_v2", "logsoftmax"), ("softmax", _per_element(5, 4))),
    **dict.fromkeys(("pooling", "pooling_v2"), ("pooling", _pooling)),
    **{f"{kind}_normalization": ("norm", _normalization) for kind in ("batch", "layer", "group")},
    "inner_product": ("gemm", _inner_product),
    "rnn": ("rnn", _rnn),
    "resampling": ("pooling", _resampling),
    "lrn": ("norm", _lrn),
    "sum": ("elementwise", _sum),
    "reduction": ("reduction", _per_element(1, 1)),
}
