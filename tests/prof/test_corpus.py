"""Real captures, against figures computed independently of this project."""

import json
from functools import cache
from pathlib import Path

import polars as pl
import pytest

from pyprof.model.tables import COPY_KINDS
from pyprof.parse.reading import read
from pyprof.prof.options import PricingOptions
from pyprof.prof.pricing import price

OP = pl.col("op").cast(pl.String)
FAMILIES = {
    "gemm_flops": OP.is_in(["mm", "bmm", "addmm", "baddbmm"]),
    "conv_flops": OP.str.contains("conv") & (pl.col("category") == "conv"),
}


# The last-level caches in MiB, from the makers' architecture whitepapers.
CACHES = {"P100": 4, "V100": 6, "Quadro RTX 6000": 6, "A100": 40, "H100": 50, "MI300X": 256}


@cache
def priced_rows(path):
    return price(read(path)).work


def kernels(path):
    return priced_rows(path).filter(~pl.col("kind").is_in(COPY_KINDS))


def priced_share(work):
    return work.filter(pl.col("basis") != "none")["duration"].sum() / work["duration"].sum()


def test_products_sum_to_the_expected_flops(corpus):
    expected = json.loads((corpus / "expected.json").read_text())
    wanted = {(file, key): facts[key] for file, facts in expected.items() for key in FAMILIES if key in facts}
    found = {
        (file, key): kernels(corpus / file).filter(FAMILIES[key], pl.col("basis") != "matched")["flops"].sum()
        for file, key in wanted
    }
    assert len(wanted) > 20
    assert found == pytest.approx(wanted, rel=0.01)


@pytest.mark.parametrize(
    ("file", "share"),
    [
        ("nsys/transformer-train-a100.sqlite", 0.99),
        ("kineto/bert-h100.json.gz", 0.99),
        ("kineto/resnet18-train-mi300.json.gz", 0.99),
        ("kineto/triton-mi300.json.gz", 0.99),
        ("kineto/diffusion-compiled-mi300.json.gz", 0.99),
        ("kineto/qwen-h100.json.gz", 0.95),
        ("kineto/norms-mi300.json.gz", 0.95),
        ("kineto/resnet50-workers4-v100.json.gz", 0.95),
        ("nsys/unet-pyprof-markers.sqlite", 0.65),
    ],
)
def test_most_kernel_time_is_priced(corpus, file, share):
    assert priced_share(kernels(corpus / file)) >= share


def test_resnet50_without_strides_has_its_published_flops(corpus):
    """Six steps of 32 images. Of torchvision's 4.089 G multiply-adds, the classifier has 2,048,000."""
    work = kernels(corpus / "kineto/resnet50-workers4-v100.json.gz").filter(category="conv")
    forward, first_layer = 2 * 192 * (4.089e9 - 2_048_000), 2 * 192 * 64 * 112 * 112 * 3 * 49
    assert work.filter(dir="fprop")["flops"].sum() == pytest.approx(forward, rel=0.001)
    assert work.filter(dir="bprop")["flops"].sum() == pytest.approx(2 * forward - first_layer, rel=0.001)


def test_a_custom_linear_in_pyprofs_records(corpus):
    work = kernels(corpus / "dict/custom-linear-p100.dict")
    assert work.filter(OP.is_in(["mm", "addmm_"]))["flops"].sum() == 102_364_160
    assert not work["flops"][45]
    assert work.filter(op="addr_")["flops"].to_list() == [64_000, 64_000, 1_280]
    assert work.filter(op="mv")["flops"].to_list() == [1_280, 64_000, 64_000]


def test_an_old_backward_costs_twice_its_forward(corpus):
    for file in ("nvprof/language-model.sql", "dict/language-model.dict"):
        work = kernels(corpus / file).filter(category="gemm")
        assert work.filter(dir="bprop")["flops"].sum() == 2 * work.filter(dir="fprop")["flops"].sum() > 0


def test_a_database_and_pyprofs_records_of_it_cost_the_same(corpus):
    ours, theirs = (kernels(corpus / f) for f in ("nvprof/language-model.sql", "dict/language-model.dict"))
    assert ours.select("flops", "bytes").rows() == theirs.select("flops", "bytes").rows()


def test_the_example_prices_vllms_norms(corpus):
    example = Path(__file__).parents[2] / "examples" / "formulas.py"
    result = price(read(corpus / "kineto/vllm-fp8-b200.json.gz"), PricingOptions((str(example),)))
    norms = result.work.filter(op="_C::fused_add_rms_norm")
    assert set(norms.select("flops", "bytes").rows()) == {(5 * 888 * 2880, 2 * (4 * 888 + 1) * 2880)}


def test_only_data_that_fits_the_cache_is_above_the_roof(corpus):
    """Over every trace that names its GPU and has shapes or copies. The serving traces have tests of their own."""
    folders = ("kineto", "nsys", "nvprof", "pairs", "syncs", "ranks/dlrm-v100")
    rated = 0
    for path in sorted(path for folder in folders for path in (corpus / folder).iterdir()):
        rows = priced_rows(path)
        rated += rows["eff"].count()
        above = rows.filter(pl.col("eff") > 1.05).select("gpu", "bound", "bytes", "op")
        for gpu, bound, moved, op in above.unique().rows():
            [cache] = (size for name, size in CACHES.items() if name in gpu)
            assert bound == "memory" and moved <= cache * 2**20, (path.name, op)
    assert rated > 30_000


def test_unfused_winograd_products_are_below_their_roof(corpus):
    """cuDNN's 4×4 tiles do a quarter of the multiplications. These kernels reach three times the V100's peak."""
    work = kernels(corpus / "kineto/resnet50-workers4-v100.json.gz").filter(pl.col("tflops") > 2 * 15.7)
    assert work.height > 100 and work["eff"].is_between(0.5, 1).all()
