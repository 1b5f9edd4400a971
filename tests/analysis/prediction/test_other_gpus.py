"""Traces carried to other GPUs. Two made-up cards with round constants let the times be worked out by hand."""

import json
from dataclasses import replace as changed

import pytest
from msgspec.structs import replace

import pyprof
from pyprof.analysis.prediction.predicting import predict_on
from pyprof.analysis.request import Faster, Request, Scenario
from pyprof.model.device import Device
from pyprof.model.errors import PyprofError
from pyprof.model.tables import Gpu
from pyprof.pipeline.digest import summarise
from pyprof.prof.hardware.device_file import devices_as_yaml
from pyprof.report.data.prediction import predictions_record
from tests.analysis.made import US, capture, collective, copy, kernel, on_cpu
from tests.prof.hardware.test_attainable import PLAIN

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Every launch takes 1 us, and then the peaks are reached.
IDEAL = {name: value or 1e-9 for name, value in PLAIN.items()}
SLOW = Device("Slow", gb_per_s=1000, vector_tflops={"float32": 10}, attainable=IDEAL)
FAST = Device("Fast", gb_per_s=2000, vector_tflops={"float32": 40}, attainable=IDEAL)
PRODUCT = {"flops": 10**9, "bytes": 1}  # 101 us on SLOW and 26 us on FAST
STREAM = {"op": "add", "flops": 1, "bytes": 10**8}  # 101 us and 51 us
UNPRICED = {"flops": None, "bytes": None, "basis": "none", "unpriced": "no-op", "op": None}


@pytest.fixture
def carried(tmp_path):
    def carry(rows, target=FAST, source=SLOW, scenario=Scenario()):  # noqa: B008
        paths = [tmp_path / "source.yaml", tmp_path / "target.yaml"]
        for path, device in zip(paths, (source or SLOW, target), strict=True):
            path.write_text(devices_as_yaml([device]))
        made = capture([row | {"gpu": row["gpu"] and Gpu("Odd").encode()} for row in rows])
        choice = source and str(paths[0])
        predictions = predict_on(
            lambda asked: summarise(made, asked, choice), Request(), scenario, [str(paths[1])]
        )
        return predictions_record(predictions)

    return carry


def us(value):
    return pytest.approx(value * US, rel=0.002)


def test_a_call_keeps_its_distance_from_the_model_with_its_helpers(carried):
    rows = [kernel(0, 303, **PRODUCT, call=1), kernel(303, 101, helper=True, call=1)]
    assert carried(rows)["time_ns"] == us(4 * 26)


def test_another_makers_product_keeps_the_root_of_that_distance(carried):
    other = replace(FAST, name="AMD Fast")
    assert carried([kernel(0, 404, **PRODUCT)], other)["time_ns"] == us(2 * 26)
    assert carried([kernel(0, 404, **STREAM)], other)["time_ns"] == us(4 * 51)


def test_unpriced_work_goes_as_its_category_and_transfers_stay(carried):
    rows = [
        kernel(0, 401, **UNPRICED, category="gemm"),
        kernel(401, 201, **UNPRICED, category="other"),
        copy(602, 100),
        collective(702, 102),
    ]
    result = carried(rows)
    assert result["time_ns"] == us(101 + 101 + 100 + 102)
    assert result["shares"] == pytest.approx({"modelled": 0, "scaled": 0.5, "kept": 0.5}, abs=0.001)


def test_only_a_run_that_waits_for_the_gpu_gets_shorter(carried):
    queued = [kernel(101 * n, 101, **PRODUCT, launched=n * 3 - 5) for n in range(10)]
    paced = [kernel(200 * n, 101, **PRODUCT) for n in range(10)]
    assert carried(queued)["span_ns"] == us(260)
    assert carried(paced)["span_ns"] == us(9 * 200 + 26)


def test_the_roofline_is_the_new_devices(carried):
    """Ten FLOPs a byte is at the ridge of SLOW, so 15 is bound by compute there and by memory on FAST."""
    (group,) = carried([kernel(0, 151, flops=15 * 10**8, bytes=10**8)])["groups"]
    assert (group["bound"], group["eff"]) == ("memory", pytest.approx(50 / 51, rel=0.002))


def test_other_changes_come_on_top(carried):
    scenario = changed(Scenario(), faster=(Faster("op", "mm", 2),))
    assert carried([kernel(0, 101, **PRODUCT)], scenario=scenario)["time_ns"] == us(13)


def test_convolutions_take_tf32_where_it_is_the_default_and_products_dont(carried):
    ampere = replace(FAST, matrix_tflops={"tf32": 100})
    result = carried([kernel(0, 101, **PRODUCT, category="conv")], ampere)
    # Two more launches convert the layout.
    assert (result["time_ns"], "run as tf32" in result["notes"][0]) == (us(13), True)
    assert carried([kernel(0, 101, **PRODUCT)], ampere)["time_ns"] == us(26)


@pytest.mark.parametrize("place", [list, on_cpu])
def test_from_an_unknown_device_the_model_alone_speaks(carried, place):
    rows = place([kernel(0, 2600, **PRODUCT), kernel(2600, 1000, **UNPRICED)])
    result = carried(rows, source=None)
    assert (result["time_ns"], len(result["notes"])) == (us(26 + 10), 1)
    with pytest.raises(PyprofError, match="most of the work is unpriced"):
        carried(rows[1:], source=None)


def test_a_trace_on_its_own_gpu_is_unchanged_and_several_are_compared(corpus):
    view = pyprof.load(corpus / "pairs/vit-h100.json.gz").predict(on=["H100 SXM", "L4", "h100-sxm"])
    own, small = view.to_dict()["devices"]
    assert {key: own[key] for key in own["measured"]} == own["measured"]
    assert small["time_ns"] > 3 * own["time_ns"]
    assert dict(view.groups.select("device", "time_ns").group_by("device").sum().rows()) == {
        "H100 SXM": own["time_ns"],
        "L4": small["time_ns"],
    }
    assert all(text in repr(view) for text in ("~L4", "~H100 SXM", "The range is for"))
    assert small["span_range_ns"][0] < small["span_ns"] < small["span_range_ns"][1]


def test_the_recorded_peak_is_held_against_the_cards_memory(cli, corpus, tmp_path):
    (tmp_path / "small.yaml").write_text(devices_as_yaml([replace(FAST, memory_gb=1)]))
    arguments = (
        "predict",
        corpus / "kineto/qwen-h100.json.gz",
        "--on",
        tmp_path / "small.yaml",
        "--on",
        "T4",
    )
    text = " ".join(cli(*arguments).stdout.split())
    assert "does not fit the Fast's 1 GiB; fits the T4's 16 GiB" in text
    assert "no matrix cores for bfloat16" in text
    assert json.loads(cli(*arguments, "--json").stdout)["peak_bytes"] > 2**30


@pytest.mark.parametrize(
    ("name", "said"), [("H100", "--on H100: name"), ("P100 PCIe 12GB", "known bandwidth")]
)
def test_a_device_that_wont_do_is_refused(cli, corpus, name, said):
    done = cli("predict", "--on", name, corpus / "pairs/vit-h100.json.gz")
    assert (done.returncode, said in done.stderr) == (2, True)
