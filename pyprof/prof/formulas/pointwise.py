"""Ops that treat each element by itself: all that torch tags `pointwise`, and those listed here."""

from dataclasses import replace

from pyprof.model.signature import Tensor, Value
from pyprof.prof.cost import Cost, Unpriceable
from pyprof.prof.formulas.registry import each, prices
from pyprof.prof.ops.call import MISFIT, Call
from pyprof.prof.ops.dtypes import complex_of, is_float, promote, real_of
from pyprof.prof.ops.schemas import tags
from pyprof.prof.ops.tensors import broadcast, length_along, like, one_pass, operands_text, resized, size_of


def _table(names_by_steps: dict[int, str]) -> dict[str, int]:
    return {name: steps for steps, names in names_by_steps.items() for name in names.split()}


# Steps on each element where that is not 1. A named function (exp, erf, tanh, sigmoid) is one step.
STEPS = _table(
    {
        0: "positive complex",
        2: "addcmul addcdiv silu leaky_relu prelu _prelu_kernel hardtanh relu6 hardshrink softshrink "
        "_add_relu xlogy native_dropout_backward _masked_scale leaky_relu_backward hardtanh_backward "
        "hardshrink_backward softshrink_backward rrelu rrelu_with_noise rrelu_with_noise_backward tanhshrink",
        3: "lerp elu selu celu softsign log_sigmoid log_sigmoid_forward sigmoid_backward tanh_backward "
        "elu_backward hardsigmoid_backward log_sigmoid_backward _prelu_kernel_backward logit_backward",
        4: "hardsigmoid softplus mish logaddexp logaddexp2 hypot softplus_backward polar isclose",
        5: "gelu hardswish silu_backward hardswish_backward "
        "fake_quantize_per_tensor_affine_cachemask _fake_quantize_per_tensor_affine_cachemask_tensor_qparams",
        10: "gelu_backward infinitely_differentiable_gelu_backward mish_backward",
    }
)
_UNTAGGED = (
    "_s_where floor_divide absolute negative divide multiply subtract fix "
    "greater greater_equal less less_equal not_equal isreal special_expit special_ndtr special_logit "
    "__and__ __or__ __iand__ __ior__ __irshift__ _standard_gamma_grad _dirichlet_grad"
    + each("arc{} arc{}h", "sin", "cos", "tan")
)
_PREDICATES = frozenset(
    {"eq", "ne", "lt", "le", "gt", "ge", "greater", "greater_equal", "less", "less_equal", "not_equal"}
    | {"isfinite", "isinf", "isnan", "isneginf", "isposinf", "isreal", "isclose", "signbit"}
    | {"logical_and", "logical_or", "logical_xor", "logical_not"}
)
# Any other op gives floats for integers, as `div` and `sqrt` do.
_KEEP_INTEGERS = frozenset(
    {"add", "sub", "rsub", "mul", "neg", "abs", "pow", "square", "addcmul", "positive", "conj_physical"}
    | {"clamp", "clamp_min", "clamp_max", "clip", "max", "min", "maximum", "minimum", "fmax", "fmin"}
    | {"remainder", "fmod", "floor_divide", "floor", "ceil", "round", "trunc", "sign", "sgn", "gcd", "lcm"}
    | {"where", "_s_where", "relu", "relu6", "hardtanh", "threshold", "heaviside", "nan_to_num"}
)
_OPERANDS = ("self", "other", "exponent")
_UNREAD = ("buffer", "noise")


def _is_python_number(value: Value, operands: list[Tensor]) -> bool:
    """Torch wraps a Python number in a 64-bit tensor on the host, and its own ranges show that tensor."""
    if not isinstance(value, Tensor) or value.shape or value.dtype not in ("float64", "int64"):
        return False
    return any(other != value for other in operands)


def _ran_strided(call: Call) -> bool:
    """Whether the strided kernel ran. Torch uses the vectorised one when all operands are dense and alike."""
    # PyProf's traces may be of releases that had no vectorised kernel.
    kernels = () if call.recorder.python_level else call.context.kernels
    return any("elementwise_kernel" in name and "vectorized" not in name for name in kernels)


def _scales(call: Call, name: str) -> bool:
    """Whether a scale factor is not 1. Our markers omit a number that keeps changing, so that one is not 1."""
    return (call.recorder.hides_little and not call.known(name)) or call.setting(name, 1) != 1


def steps_of(call: Call, stem: str) -> int:
    """Steps for each element: those of the op, and one more for a scale factor or a second bound."""
    steps = STEPS.get(stem, 1)
    if stem in ("add", "sub", "rsub"):
        return steps + 1 if _scales(call, "alpha") else steps
    if stem in ("addcmul", "addcdiv"):
        return steps + 1 if _scales(call, "value") or "scalars" in call.arguments else steps
    if stem in ("clamp", "clip"):
        return max(1, sum(call.arguments.get(bound) is not None for bound in ("min", "max")))
    return steps


def _result_dtype(call: Call, operands: list[Value]) -> str | None:
    stem = call.stem
    if stem != call.name or stem == "masked_fill":
        return call.tensor("self", "grad_output").dtype
    if stem in _PREDICATES:
        return "bool"
    dtype = promote(operands)
    if stem in ("abs", "angle"):
        return real_of(dtype)
    if stem in ("complex", "polar"):
        return complex_of(dtype)
    rounds = isinstance(call.arguments.get("rounding_mode"), str)
    keeps = rounds or stem in _KEEP_INTEGERS or stem.startswith(("bitwise", "__"))
    if stem == "float_power":
        return "float64"
    return dtype if is_float(dtype) or keeps else "float32"


@prices(
    "elementwise",
    _UNTAGGED + " ".join(STEPS),
    covers=lambda name: "pointwise" in tags(name) and "reduction" not in tags(name),
)
def pointwise(call: Call) -> Cost:
    """A fixed number of steps for each output element: 1 for most ops, and 1 more for a scale factor."""
    named = {name: value for name, value in call.arguments.items() if name not in _UNREAD}
    if not call.inputs:
        named = {"self": call.tensor("self", "0")}
    elif call.stem == "prelu":  # its weight lies along the channels
        named["weight"] = like(call.tensor("weight"), ())
    wraps = call.recorder.wraps_numbers
    numbers = [name for name, value in named.items() if wraps and _is_python_number(value, call.inputs)]
    tensors = [value for name, value in named.items() if isinstance(value, Tensor) and name not in numbers]
    if not tensors or any(named.get(name) == MISFIT for name in _OPERANDS):
        raise Unpriceable("an operand is not a tensor or a number")
    operands: list[Value] = [
        value for name, value in named.items() if name in _OPERANDS and name not in numbers
    ]
    operands += [0.0 if call.tensor(name).dtype == "float64" else 0 for name in numbers]
    operands += [tensor for tensor in tensors if tensor is not named.get("condition")]
    dtype = call.result_dtype(_result_dtype(call, operands))
    output = Tensor(broadcast(*(tensor.shape for tensor in tensors)), dtype)
    if all(t.strides is None and t.shape == output.shape for t in tensors) and _ran_strided(call):
        call.note(
            "strides were not recorded, and the kernel is the strided one; an expanded operand moves less"
        )
    cost = one_pass(call, steps_of(call, call.stem) * output.numel, output, reads=tensors)
    scalars = [Tensor((), promote([value])) for value in operands if isinstance(value, int | float)]
    return replace(cost, params=operands_text(tensors + scalars), dtype=promote(operands))


@prices("elementwise", "glu")
def gated_unit(call: Call) -> Cost:
    """A sigmoid and a multiplication for each output element."""
    source, dim = call.tensor("self"), int(call.setting("dim", -1))
    output = like(source, resized(source.shape, dim, length_along(source.shape, dim) // 2))
    return one_pass(call, 2 * output.numel, output)


@prices("elementwise", "glu_backward")
def gated_unit_backward(call: Call) -> Cost:
    """6 steps for each element of the incoming gradient."""
    return one_pass(call, 6 * call.tensor("grad_output").numel, like(call.tensor("self")))


@prices("elementwise", "cross linalg_cross")
def cross_product(call: Call) -> Cost:
    """Two multiplications and a subtraction for each output element."""
    output = like(call.tensor("self"), broadcast(call.tensor("self").shape, call.tensor("other").shape))
    return one_pass(call, 3 * output.numel, output)


@prices("elementwise", "quantize_per_tensor quantize_per_channel dequantize")
def quantise(call: Call) -> Cost:
    """A scale and a shift for each element."""
    source = call.tensor("self")
    output = like(source, dtype=call.result_dtype("float32" if call.name == "dequantize" else "qint8"))
    return Cost(2 * source.numel, size_of(*call.inputs, output), (output,))
