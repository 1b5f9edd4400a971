"""flex_attention, float8, workspaces and CUDA graphs on the pretend GPU. Expected figures are counted by hand."""

import polars as pl
import pytest

from pyprof.model.signature import decode_ops
from pyprof.pretend.protocol import ALLOCATION
from pyprof.pretend.tables.launches import unpacked
from tests.pretend.gpu.layers import MIB, Layers


@pytest.fixture(scope="module")
def rows():
    rows = Layers(__file__, "kernels_and_graphs.py")
    assert (rows.run.error, rows.run.made_up) == (None, [])
    return rows


@pytest.mark.parametrize("length", [2048, 32768])
@pytest.mark.parametrize("hiding", ["causal", "documents"])
def test_flex_attention_computes_only_the_visible_blocks(rows, hiding, length):
    side = (length if hiding == "causal" else 512) // 128
    blocks = side * (side + 1) // 2 * (length // 128 // side)
    forward = 4 * 2 * 8 * 64 * blocks * 128 * 128
    assert rows(f"{hiding} {length}", category="attention")["flops"].to_list() == [forward, 2.5 * forward]


def test_flex_attention_is_plain_products_unless_it_is_compiled(rows):
    assert rows("unfused", category="gemm")["flops"].to_list() == [2 * 2 * 8 * 1024 * 1024 * 64] * 2
    assert any("outside torch.compile" in note for note in rows.run.notes)


def test_float8_training_multiplies_in_8_bits_and_fuses_its_casts(rows):
    products = rows("float8", category="gemm")
    assert products["flops"].to_list() == pytest.approx([2 * 4096 * 1024 * 2048] * 3, rel=0.01)
    assert all(dtype.startswith("float8") for dtype in products["dtype"])
    # Forward reads each operand for its largest value, and again to write it in 8 bits.
    casts = rows("float8", phase="forward").filter(pl.col("category") != "gemm")
    assert casts["bytes"].sum() == pytest.approx((2 + 2 + 1) * (4096 + 2048) * 1024, rel=0.01)


def test_the_scripts_choice_of_kernels_is_heeded(rows):
    forward = 4 * 2 * 8 * 1024 * 1024 * 64
    assert rows("cudnn", category="attention")["flops"].to_list() == [forward, 2.5 * forward]
    assert rows("tf32", op="addmm")["dtype"].to_list() == ["tf32"]


@pytest.mark.parametrize(("optimizer", "updates"), [("SGD", 1), ("SparseAdam", 3), ("Adagrad", 2)])
def test_a_sparse_gradient_updates_only_the_rows_that_were_looked_up(rows, optimizer, updates):
    """The weight and each of its states is updated once, in each of two tables."""
    moved = rows(optimizer, op="index_add_", phase="optimizer")["bytes"].to_list()
    assert moved == pytest.approx([3 * 2560 * 64 * 4] * 2 * updates, rel=0.02)


def workspaces(rows, layer=None):
    run = rows.run
    events = unpacked(run.allocations, ALLOCATION).filter(pl.col("bytes") > 0, pl.col("op") >= 0)
    return [
        size
        for op, site, size in events.select("op", "site", "bytes").iter_rows()
        if decode_ops(run.ops[op])[0].op == "workspace" and layer in (None, *run.sites[site].layers)
    ]


def test_workspaces(rows):
    assert workspaces(rows).count(32 * MIB) == 2  # cuBLAS's, for the forward and the backward thread
    assert workspaces(rows, "flash") == [4 * 2 * 8 * 1024 * (64 + 1)]
    assert workspaces(rows, "channels first") == [2 * (2 * 8 * 64 * 32 * 32 + 64 * 64 * 9)]
    assert workspaces(rows, "channels last") == []


def test_each_replay_of_a_graph_is_a_step_and_its_capture_is_none(rows):
    assert rows("graph", category="gemm")["launcher"].to_list() == ["graph"] * 2 * 5
    assert len(rows.run.step_ends) == 3 + 5  # after the sparse optimizers' steps
    assert [feed.shape for feed in rows.run.feeds] == [(4096, 1024)] * 5
