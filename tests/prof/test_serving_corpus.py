"""Real traces of vLLM and SGLang, against the corpus's answers and the counts that TraceLens publishes."""

import json
from functools import cache

import polars as pl
import pytest

import pyprof

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

REPLAY, PIECEWISE = "kineto/vllm-graph-replay.json.gz", "serving/vllm-piecewise.json.gz"
SGLANG, B200 = "serving/sglang-prefill.json.gz", "kineto/vllm-fp8-b200.json.gz"
CAPTURES = {
    REPLAY: "serving/vllm-decode-capture.json.gz",
    PIECEWISE: "serving/vllm-piecewise-capture.json.gz",
}
LAYERS = {REPLAY: 24, PIECEWISE: 24, B200: 36}  # gpt-oss, whose even layers have a window of 128


@pytest.fixture(scope="module")
def rows_of(corpus, tmp_path_factory):
    @cache
    def load(name, configured=False):
        options = {"capture": corpus / CAPTURES[name], "device": "MI300X"} if name in CAPTURES else {}
        if configured:
            options["config"] = tmp_path_factory.mktemp("model") / "config.json"
            kinds = ["sliding_attention", "full_attention"] * (LAYERS[name] // 2)
            options["config"].write_text(json.dumps({"sliding_window": 128, "layer_types": kinds}))
        return pyprof.load(corpus / name, **options).rows

    return load


def calls(rows, op):
    return rows.filter(pl.col("flops") > 0, op=op)["flops"].to_list()


@pytest.mark.parametrize(
    ("name", "target"), [(REPLAY, 0.98), (PIECEWISE, 0.98), (SGLANG, 0.995), (B200, 0.98)]
)
def test_coverage_times_and_products(corpus, rows_of, name, target):
    rows = rows_of(name)
    assert rows.drop_nulls("flops")["duration"].sum() >= target * rows["duration"].sum()
    found = {
        "time_ns": rows["duration"].sum(),
        "gemm_flops": rows.filter(pl.col("op").is_in(["mm", "addmm"]))["flops"].sum(),
    }
    for key, answer in json.loads((corpus / "answers.json").read_text()).get(name, {}).items():
        assert found[key] == pytest.approx(answer, rel=0.01)


def test_attention_has_the_published_counts_plus_the_diagonal(rows_of):
    op = "vllm::unified_attention_with_output"
    # Without the model's configuration, only the twelve layers that see every key are priced.
    assert calls(rows_of(REPLAY), op) == [902_529_024] * 12
    assert calls(rows_of(PIECEWISE), op) == [65_010_180_096 + 2 * 64 * 64 * 8155] * 12
    assert calls(rows_of(SGLANG), "aiter::mha_batch_prefill") == [128_849_018_880 + 2 * 32 * 128 * 15360] * 36


@pytest.mark.parametrize(
    ("name", "published"),
    [(REPLAY, (4_831_838_208, 2_415_919_104)), (PIECEWISE, (1_236_950_581_248, 618_475_290_624))],
)
def test_experts_have_the_published_counts_at_their_real_width(rows_of, name, published):
    """The weights are (32, 1536, 5888) and (32, 1472, 3072) bytes, so an expert is 2,944 wide and not 3,072."""
    assert calls(rows_of(name), "vllm::moe_forward") == [flops * 2944 // 3072 for flops in published] * 24


def test_the_configuration_gives_the_quicker_layers_their_window(rows_of):
    op = "vllm::unified_attention_with_output"
    assert calls(rows_of(REPLAY, True), op) == [4 * 64 * 64 * 32 * 128, 902_529_024] * 12
    sliding = rows_of(B200, True).filter(pl.col("kernel").cast(pl.String).str.contains("Sliding"))
    assert calls(sliding, op) == [4 * 8 * 64 * (128 * 129 // 2 + (888 - 128) * 128)] * 18


@pytest.mark.parametrize(
    ("name", "configured"),
    [(REPLAY, False), (REPLAY, True), (PIECEWISE, False), (SGLANG, False), (B200, False), (B200, True)],
)
def test_nothing_is_above_its_roofline(rows_of, name, configured):
    rows = rows_of(name, configured)
    assert rows["eff"].count() > 200
    assert rows.filter(pl.col("eff") > 1.05).select("op", "eff").rows() == []
