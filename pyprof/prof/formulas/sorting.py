"""Sorting, searching and counting. A comparison is one step."""

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost
from pyprof.prof.formulas.registry import prices
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.tensors import length_along, like, one_pass, resized, size_of


def halvings(length: int) -> int:
    """log2, rounded up."""
    return max(0, length - 1).bit_length()


@prices("sort", "sort argsort msort")
def sort(call: Call) -> Cost:
    """n·log2(L) comparisons for rows of length L."""
    source = call.tensor("self")
    length = length_along(source.shape, int(call.setting("dim", 0 if call.name == "msort" else -1)))
    values, indices = like(source), like(source, dtype="int64")
    outputs = {"argsort": [indices], "msort": [values]}.get(call.name, [values, indices])
    return one_pass(call, source.numel * halvings(length), *outputs)


@prices("sort", "topk")
def top(call: Call) -> Cost:
    """A comparison for each element, and k·log2(k) to order each row's k results."""
    source, count = call.tensor("self"), int(call.setting("k", 1))
    values = like(source, resized(source.shape, int(call.setting("dim", -1)), count))
    return one_pass(call, source.numel + values.numel * halvings(count), values, like(values, dtype="int64"))


@prices("sort", "unique _unique _unique2 unique_dim unique_consecutive unique_dim_consecutive")
def unique(call: Call) -> Cost:
    """A sort, unless only neighbours are compared, and a comparison for each element."""
    source = call.tensor("self", "0")
    call.note("the trace lacks the result's size; it is counted at the input's size")
    steps = 1 if "consecutive" in call.name else 1 + halvings(source.numel)
    return Cost(steps * source.numel, size_of(source, like(source)))


@prices("sort", "searchsorted bucketize isin")
def search(call: Call) -> Cost:
    """A binary search for each value."""
    values = call.tensor("self", "elements", "element")
    table = call.tensor("sorted_sequence", "boundaries", "test_elements", "test_element")
    dtype = "bool"
    if call.name != "isin":
        dtype = "int32" if call.setting("out_int32", False) else "int64"
    steps = values.numel * halvings(1 + (table.numel if call.name == "isin" else table.shape[-1]))
    return one_pass(
        call, steps, like(values, dtype=dtype), reads=(values, like(table, [min(steps, table.numel)]))
    )


@prices(
    "reduction",
    "histc histogram bincount _histogramdd_from_bin_cts _histogramdd_from_bin_tensors _histogramdd_bin_edges",
)
def histogram(call: Call) -> Cost:
    """2 steps for each element: finding its bin, and adding to it."""
    source, bins = call.tensor("self"), call.arguments.get("bins")
    if isinstance(bins, int):
        return one_pass(call, 2 * source.numel, Tensor((bins,), source.dtype))
    call.note("the bins are not counted in the bytes")
    return one_pass(call, 2 * source.numel)
