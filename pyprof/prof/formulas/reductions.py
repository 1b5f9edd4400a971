"""Reductions, all that torch tags as such and those listed here; scans; softmax; distances."""

import math
from dataclasses import replace

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost, NotRecorded
from pyprof.prof.formulas.pointwise import pointwise
from pyprof.prof.formulas.registry import prices
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.dtypes import dtype_named, is_float, real_of, short_name
from pyprof.prof.ops.schemas import tags
from pyprof.prof.ops.tensors import Shape, axis, broadcast, like, one_pass, resized, size_of, tuple_text

# Steps for each input element, and for each output element, where they are not 1 and 0.
_STEPS = {
    **dict.fromkeys(("mean", "nanmean"), (1, 1)),
    **dict.fromkeys(("norm", "linalg_vector_norm", "frobenius_norm", "native_norm"), (2, 1)),
    **dict.fromkeys(("aminmax", "_aminmax", "linalg__powsum"), (2, 0)),
    **dict.fromkeys(("var", "var_mean", "std", "std_mean", "logsumexp"), (4, 2)),
}
_WITH_PLACES = ("max", "min", "median", "nanmedian", "mode", "kthvalue")
_TWO_RESULTS = ("aminmax", "_aminmax", "var_mean", "std_mean")
SOFTMAX_STEPS = 5


def reduced_shape(call: Call, shape: Shape) -> Shape:
    if call.outs and call.outs[0].numel:
        return call.outs[0].shape
    if not call.known("dim"):
        call.note("`dim` was not recorded; the result is counted as one element")
        return ()
    dims = {axis(dim, shape) for dim in call.integers("dim")}
    if not dims and not (call.value("dim") == () and call.name in ("all", "any")):
        dims = set(range(len(shape)))
    keep = call.arguments.get("keepdim") is True
    return tuple(1 if dim in dims else size for dim, size in enumerate(shape) if keep or dim not in dims)


def _reduced_dtype(name: str, dtype: str | None) -> str | None:
    if name in ("all", "any", "_is_all_true", "_is_any_true"):
        return "bool"
    if name in ("argmax", "argmin", "count_nonzero") or (
        name in ("sum", "nansum", "prod") and not is_float(dtype)
    ):
        return "int64"
    if name == "hash_tensor":
        return "uint64"
    return real_of(dtype) if "norm" in name else dtype


@prices(
    "reduction",
    "median nanmedian mode kthvalue nanmean frobenius_norm native_norm "
    "_aminmax _is_all_true _is_any_true hash_tensor",
    covers=lambda name: "reduction" in tags(name),
)
def reduction(call: Call) -> Cost:
    """1 step for each input element; 2 for a norm, 4 for a variance or logsumexp; a mean's divisions."""
    if "other" in call.arguments:
        return replace(pointwise(call), category="elementwise", rule="1 step for each output element.")
    source = call.tensor("self")
    output = Tensor(
        reduced_shape(call, source.shape), call.result_dtype(_reduced_dtype(call.name, source.dtype))
    )
    outputs = [output] * (2 if call.name in _TWO_RESULTS else 1)
    if call.name in _WITH_PLACES and "dim" in call.arguments:
        outputs.append(like(output, dtype="int64"))
    per_input, per_output = _STEPS.get(call.name, (1, 0))
    cost = one_pass(call, per_input * source.numel + per_output * output.numel, *outputs)
    return replace(cost, params=f"T={tuple_text(source.shape)},{short_name(source.dtype)},")


@prices("reduction", "equal allclose dist")
def comparison(call: Call) -> Cost:
    """1 step for each pair of elements; 3 for a distance or a tolerance."""
    pairs = max(call.tensor("self").numel, call.tensor("other").numel)
    return one_pass(call, pairs * (1 if call.name == "equal" else 3))


@prices("reduction", "linalg_norm linalg_matrix_norm")
def any_norm(call: Call) -> Cost:
    """2 steps for each input element and a root for each result."""
    source, order = call.tensor("self"), call.arguments.get("ord")
    dims = call.integers("dim") or source.shape
    if order == "nuc" or (order in (2, -2) and len(dims) == 2):
        raise NotRecorded("this norm is a singular value decomposition, which was not recorded")
    output = like(source, reduced_shape(call, source.shape), call.result_dtype(real_of(source.dtype)))
    return one_pass(call, 2 * source.numel + output.numel, output)


@prices("reduction", "linalg_vecdot pairwise_distance cosine_similarity")
def compare_rows(call: Call) -> Cost:
    """For each pair of elements 2 steps for a dot product, 4 for a distance and 6 for a cosine."""
    left, right = call.tensor("x1", "x"), call.tensor("x2", "y")
    pairs = like(left, broadcast(left.shape, right.shape))
    results = like(left, resized(pairs.shape, int(call.setting("dim", -1)), 1))
    steps = {"linalg_vecdot": 2, "pairwise_distance": 4}.get(call.name, 6)
    return Cost(steps * pairs.numel, size_of(left, right, results))


@prices("reduction", "trace")
def trace(call: Call) -> Cost:
    """An addition for each element of the diagonal, which is all that is read."""
    source = call.tensor("self")
    return one_pass(call, min(source.shape), like(source, ()), reads=[like(source, [min(source.shape)])])


@prices("reduction", "segment_reduce")
def segments(call: Call) -> Cost:
    """1 step for each input element."""
    data, lengths = call.tensor("data"), call.optional("lengths")
    dim = call.integer("dim")
    count = lengths.shape[-1] if lengths else call.tensor("offsets").shape[-1] - 1
    return one_pass(call, data.numel, like(data, (*data.shape[:dim], count, *data.shape[dim + 1 :])))


@prices("reduction", "_segment_reduce_backward")
def segments_backward(call: Call) -> Cost:
    """1 step for each element of the data."""
    return one_pass(call, call.tensor("data").numel, like(call.tensor("data")))


@prices("reduction", "renorm")
def renorm(call: Call) -> Cost:
    """A norm's 2 steps and a multiplication for each element."""
    return one_pass(call, 3 * call.tensor("self").numel, like(call.tensor("self")))


@prices(
    "scan",
    "cumsum cumprod _cumsum _cumprod cummax cummin _cummax_helper _cummin_helper logcumsumexp _logcumsumexp",
)
def scan(call: Call) -> Cost:
    """1 step for each element; 4 for logcumsumexp."""
    source, extremes = call.tensor("self"), "cumm" in call.name
    usual = source.dtype if is_float(source.dtype) or extremes or call.stem != call.name else "int64"
    outputs = [like(source, dtype=call.result_dtype(usual))]
    if extremes:
        outputs.append(like(source, dtype="int64"))
    return one_pass(call, source.numel * (4 if "exp" in call.name else 1), *outputs, reads=[source])


@prices(
    "softmax",
    "softmax _softmax log_softmax _log_softmax _safe_softmax _masked_softmax softmin "
    "special_softmax special_log_softmax",
)
def softmax(call: Call) -> Cost:
    """5 steps for each element: maximum, subtraction, exp, sum, and a division or subtraction."""
    source = call.tensor("self")
    widens = source.dtype == "float16" and call.setting("half_to_float", False)
    output = like(source, dtype=call.result_dtype("float32" if widens else source.dtype))
    return one_pass(call, SOFTMAX_STEPS * source.numel, output)


@prices("softmax", "_softmax_backward_data _log_softmax_backward_data _masked_softmax_backward")
def softmax_backward(call: Call) -> Cost:
    """4 steps for each element; the gradient and the forward's output are read."""
    gradient = call.tensor("grad_output")
    output = like(gradient, dtype=dtype_named(call.arguments.get("input_dtype")))
    return Cost(
        4 * gradient.numel, size_of(gradient, call.tensor("output"), call.optional("mask"), output), (output,)
    )


@prices("reduction", "cdist _cdist_forward _euclidean_dist")
def distances(call: Call) -> Cost:
    """3 steps for each pair of rows and each column, and a root for each pair."""
    left, right = call.tensor("x1"), call.tensor("x2")
    output = like(left, (*broadcast(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-2]))
    return one_pass(call, output.numel * (3 * left.shape[-1] + 1), output)


@prices("reduction", "pdist _pdist_forward")
def pair_distances(call: Call) -> Cost:
    """3 steps for each pair of rows and each column, and a root for each pair."""
    source = call.tensor("self")
    pairs = math.comb(source.shape[0], 2)
    return one_pass(call, pairs * (3 * source.shape[1] + 1), like(source, [pairs]))


@prices("reduction", "_cdist_backward _pdist_backward")
def distances_backward(call: Call) -> Cost:
    """4 steps for each pair of rows and each column."""
    rows, pairs = call.tensor("x1", "self"), call.tensor("cdist", "pdist")
    batch = pairs.shape[:-2] if pairs.numel else rows.shape[:-2]
    return one_pass(call, 4 * pairs.numel * rows.shape[-1], like(rows, (*batch, *rows.shape[-2:])))
