"""Mixtures of experts, whose routing is taken to be even. The FLOPs are counted by hand."""

import pytest

from tests.pretend.gpu.layers import Layers

TOKENS, WIDTH, HIDDEN, EXPERTS, CHOSEN, WORDS = 4096, 256, 512, 8, 2, 100
PASSES = 3  # A product's backward is two more.


@pytest.fixture(scope="module")
def rows():
    rows = Layers(__file__, "experts.py")
    assert rows.run.error is None
    return rows


@pytest.mark.parametrize("way", ["mask", "where", "counts", "histogram", "gates", "sorting", "the_best"])
def test_each_expert_gets_an_equal_share(rows, way):
    share = TOKENS * (1 if way == "the_best" else CHOSEN) // EXPERTS
    router, expert = 2 * TOKENS * WIDTH * EXPERTS, 2 * share * WIDTH * WIDTH
    flops = rows(f"by_{way}", category="gemm")["flops"]
    assert sorted(flops) == PASSES * [router] + PASSES * EXPERTS * [expert]
    assert rows(f"by_{way}", basis="none").is_empty()


@pytest.mark.parametrize(
    "layer",
    [
        *(f"{model} {way}" for model in ("Mixtral", "Qwen") for way in ("eager", "grouped_mm", "batched_mm")),
        "Qwen compiled",
    ],
)
def test_every_implementation_in_transformers_does_the_same_products(rows, layer):
    weights_of_a_token = WIDTH * (4 * WIDTH + EXPERTS + CHOSEN * 3 * HIDDEN + WORDS)
    # The rotary angles may be a small product too.
    expected = pytest.approx(PASSES * 2 * TOKENS * weights_of_a_token, rel=1e-4)
    assert rows(layer, category="gemm")["flops"].sum() == expected


def test_the_assumption_is_stated_and_no_count_is_made_up(rows):
    assert any("Routing is taken to be even" in note for note in rows.run.notes)
    assert [each for each in rows.run.made_up if each.reading == "count"] == []
