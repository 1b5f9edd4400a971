"""The kernels and the memory that are predicted for compiled code. Expected bytes are counted by hand."""

import polars as pl
import pytest

from pyprof.model.signature import decode_ops
from pyprof.pretend.protocol import ALLOCATION
from pyprof.pretend.tables.launches import unpacked
from tests.pretend.gpu.layers import MIB, Layers

X, HIDDEN, LOGITS = 8, 32, 256  # MiB of the script's tensors, in 16 bits


@pytest.fixture(scope="module")
def rows():
    rows = Layers(__file__, "compiled.py")
    assert rows.run.error is None
    return rows


@pytest.mark.parametrize(
    ("layer", "mebibytes"),
    [
        ("chain", [2 * X]),
        ("norm", [2 * X]),
        ("returned", [3 * X]),
        ("other back end", [2 * X] * 2),
        ("disabled", [2 * X] * 4),
        ("read", [2 * X] * 2),
        # Backward reads the gradient and both products, and writes a gradient for each.
        ("gated", [3 * HIDDEN, 5 * HIDDEN]),
        ("in place", [3 * HIDDEN, 5 * HIDDEN]),
        ("checkpoint", [3 * HIDDEN, 3 * HIDDEN, 5 * HIDDEN]),
        ("loss", [LOGITS, 2 * LOGITS]),
        ("casts", [3 * X, 6, 6]),
        ("batch norm", [24.5, 49]),
        # The arguments of the four kernels that Inductor made for a GPU. The last two write over an input.
        ("block", [2 * 128, 3 * 128, 3 * 512, 4 * 128]),
    ],
)
def test_a_fused_kernel_moves_only_its_inputs_and_what_escapes(rows, layer, mebibytes):
    moved = (
        rows(layer).filter(~pl.col("category").is_in(["gemm", "attention"]), pl.col("bytes") > MIB)["bytes"]
        / MIB
    )
    assert moved.to_list() == pytest.approx(mebibytes, rel=0.01)


def test_products_keep_their_kernels(rows):
    assert rows("gated", category="gemm")["flops"].to_list() == [2 * 4096 * 1024 * 4096] * 7


def test_a_compiled_convolution_has_its_channels_last(rows):
    (call,) = decode_ops(rows("convolution", category="conv")["ops"].item())
    assert call.args[0].strides == (56 * 56 * 64, 1, 56 * 64, 64)


def test_what_launches_each_kernel(rows):
    assert rows("disabled")["launcher"].to_list() == ["compiled", "eager", "eager", "compiled"]
    assert rows("graphed")["launcher"].to_list() == ["graph"]


def held_by_forward(rows, layer):
    """The MiB that were allocated in the layer's forward pass, and are alive when its backward pass starts."""
    first, backward = rows(layer)["correlation"][0], rows(layer, phase="backward")["correlation"][0]
    events = unpacked(rows.run.allocations, ALLOCATION).filter(
        pl.col("launches_before").is_between(first, backward, "left")
    )
    return events.filter(pl.col("bytes").first().over("block") > 0)["bytes"].sum() / MIB


def test_a_cheap_activation_is_not_saved(rows):
    assert held_by_forward(rows, "eager memory") == 4 * HIDDEN + X
    assert held_by_forward(rows, "compiled memory") == 3 * HIDDEN + X


def test_every_block_is_allocated_once_and_before_it_is_freed(rows):
    events = unpacked(rows.run.allocations, ALLOCATION)
    assert events["launches_before"].is_sorted()
    signs = events.group_by("block", maintain_order=True).agg(pl.col("bytes").sign())["bytes"]
    assert {tuple(each) for each in signs.to_list()} == {(1,), (1, -1)}
