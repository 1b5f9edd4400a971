"""The ops and values of a run with shapes only."""

from pathlib import Path

import pytest

from pyprof.pretend.running import Script, run_with_shapes
from pyprof.pretend.tables.launches import counted_launches
from pyprof.pretend.tables.rows import priced_launches
from pyprof.prof.hardware.devices import target_devices
from pyprof.prof.options import PricingOptions

TOUR = Path(__file__).with_name("tour.py")
(H100,) = target_devices(["H100 SXM"])


@pytest.fixture(scope="module")
def run():
    run = run_with_shapes(Script(str(TOUR)), H100)
    assert run.error is None
    return run


@pytest.fixture(scope="module")
def rows(run):
    work = priced_launches(run, counted_launches(run, "tour.py"), "tour.py", H100, PricingOptions()).work
    return lambda layer, **cells: work.filter(layer=f'["{layer}"]', **cells)


@pytest.mark.parametrize(
    ("layer", "ops"),
    [
        ("flash", "_scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_backward"),
        (
            "efficient",
            "_scaled_dot_product_efficient_attention _scaled_dot_product_efficient_attention_backward",
        ),
        ("inference", "_scaled_dot_product_efficient_attention"),
        ("image", "cudnn_batch_norm cudnn_batch_norm_backward native_dropout native_dropout_backward"),
        ("recurrent", "_cudnn_rnn _cudnn_rnn_backward"),
    ],
)
def test_the_ops_are_a_gpus_and_all_are_priced(rows, layer, ops):
    assert set(ops.split()) <= set(rows(layer)["op"])
    assert rows(layer, basis="none")["op"].to_list() == []


def test_attention_has_its_flops(rows):
    forward = 4 * 2 * 4 * 128 * 128 * 64
    assert rows("flash", category="attention")["flops"].to_list() == [forward, 2.5 * forward]


def test_autocast_casts_a_weight_once(rows):
    assert rows("autocast", op="mm").select("dtype", "flops").rows() == [("float16", 2 * 8 * 64 * 32)] * 2
    assert len(rows("autocast", op="_to_copy", shape="[[32, 64]]")) == 1


def test_only_convolutions_use_tf32_by_default(rows):
    assert rows("image", op="convolution")["dtype"].to_list() == ["tf32"]
    assert rows("placing", category="gemm")["dtype"].unique().to_list() == ["float32"]


def test_backward_rows_have_their_forwards_module(rows):
    assert rows("image", op="convolution_backward").select("path", "phase").rows() == [("0", "backward")]


def test_a_checkpoint_is_run_again(rows):
    assert rows("checkpoint", op="sigmoid")["phase"].to_list()[1:] == ["recompute"]


def test_a_move_to_the_gpu_is_a_copy(rows):
    assert rows("placing", copy_direction="HtoD")["copy_bytes"].to_list()[:3] == [4000, 4000, 2000]


def test_each_made_up_value_has_its_line(run):
    lines = TOUR.read_text().splitlines()
    found = {
        (lines[int(each.line.rpartition(":")[2]) - 1].rpartition("# ")[2], each.reading)
        for each in run.made_up
    }
    assert found == {
        *(("finite", "branch"), ("printed", "value"), ("compared", "value"), ("compared", "branch")),
        *(("counted", "count"), ("finished", "branch"), ("timed", "value")),
    }
