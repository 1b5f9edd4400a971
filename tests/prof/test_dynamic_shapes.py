"""Pricing many sizes or names at once gives what pricing each alone does."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from pyprof.parse.reading import read
from pyprof.prof import families, patterns, pricing
from pyprof.prof.kernels.names import describe
from pyprof.prof.kernels.numbered import stand_ins
from tests.prof.building import ADD, HGEMM, REDUCE, capture, nvtx, op, row, sizes, t


def alone_and_together(unpriced, monkeypatch, smallest):
    """Also how many patterns were priced together."""
    with monkeypatch.context() as patch:
        patch.setattr(pricing, "price_families", lambda *_: ())
        patch.setattr(patterns, "stand_ins", lambda kernels: kernels)
        alone = pricing.price(unpriced)
    found = []
    monkeypatch.setattr(families, "SMALLEST_FAMILY", smallest)
    monkeypatch.setattr(
        pricing, "price_families", lambda *args: found.extend(families.price_families(*args)) or found
    )
    together = pricing.price(unpriced)
    assert_frame_equal(alone.work, together.work, check_exact=True)
    assert dict(alone.warnings) == dict(together.warnings)
    return sum(len(family.patterns) for family in found)


def two_passes(n):
    norm = op("native_layer_norm", t(n, 8), (8,), t(8), t(8), 1e-5)
    return [row("moments", norm, duration=n), row("apply", norm, duration=77)]


@pytest.mark.parametrize(
    ("rows", "least"),
    [
        (lambda n: [row(HGEMM, op("mm", t(n, 64, strides=(64, 1)), t(64, 3 * n)))], 110),
        (lambda n: [row(HGEMM, op("mm", t(2**21 * n, 2**16), t(2**16, 2**18)))], 0),  # most are beyond belief
        (lambda n: [row(HGEMM, op("mm", t(4, n), t(n + n % 2, 4)))], 110),  # every other one is a misfit
        (lambda n: [row(ADD, op("add", t(n, 1), t(n % 3 or 1)))], 110),
        (lambda n: [row(REDUCE, op("sum", t(n, 5, 7), (n % 3,)))], 0),
        (lambda n: [row(REDUCE, op("sort", t(3, n)))], 0),
        (
            lambda n: [
                row(
                    "fmha",
                    op("scaled_dot_product_attention", t(1, 2, 60, 8), *[t(1, 2, n, 8)] * 2, is_causal=True),
                )
            ],
            100,
        ),
        (
            lambda n: [
                row(
                    "conv",
                    op("convolution", t(1, 3, n, 9), t(4, 3, 3, 3), None, (2,), (1,), (1,), False, (0,), 1),
                )
            ],
            100,
        ),
        (lambda n: [row(name := f"triton_poi_fused_add_{n + 1000}", op(name, t(n), t(n), n))], 100),
        (lambda n: [row(name := f"triton_red_fused_sum_{n + 1000}", op(name, t(n, 8), t(n), n, 8))], 100),
        (two_passes, 110),
        (lambda n: [row(HGEMM, nvtx("mm", sizes(n, 64), sizes(64, 8)))], 110),  # the dtype is deduced
    ],
)
def test_sizes_priced_together_cost_what_they_do_alone(monkeypatch, rows, least):
    unpriced = capture(*(each for n in range(1, 121) for each in rows(n)))
    assert alone_and_together(unpriced, monkeypatch, 5) >= least


def test_so_do_those_of_a_real_trace(corpus, monkeypatch):
    assert alone_and_together(read(corpus / "kineto/resnet18-train-mi300.json.gz"), monkeypatch, 4) > 10


def test_a_stand_in_says_the_same_of_its_kernel():
    numbers = (0, 1, 16, 32, 100, 120, 884, 1688, 1689, 8816, 16816, 16832, 161616, 54321, 54399, 99999)
    forms = (
        "ampere_h{}gemm_nn",
        "sm{}_xmma_gemm",
        "gemm_i{}",
        "gemm_f{}_nn",
        "reduce_{}block_kernel",
        "k<{}>(int)",
    )
    names = pl.Series([form.format(number) for form in forms for number in numbers], dtype=pl.Categorical)
    alike = stand_ins(names)
    assert alike.n_unique() < len(names) - 10
    assert list(map(describe, alike)) == list(map(describe, names))
