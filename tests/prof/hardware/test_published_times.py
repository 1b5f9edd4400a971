"""The shipped constants against published times. benchmarks/prediction.py scores rows that a fit has not seen."""

import importlib
import json
from pathlib import Path

import polars as pl
import pytest

from pyprof.prof.hardware.collectives import shipped_collectives
from pyprof.prof.hardware.constants import shipped_table

PRODUCTS = ["16-bit products", "8-bit products", "4-bit products"]


@pytest.fixture
def errors_of(corpus, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "tools")

    def errors(module, name, table):
        sources = getattr(importlib.import_module(f"timings.{module}"), name)(corpus)
        return pl.concat(
            source.rows.select(
                "kind",
                gpu=pl.lit(source.device.name),
                error=(pl.lit(source.modelled(table)) / pl.col("ns") - 1).abs(),
            )
            for source in sources
        )

    return errors


def test_products_are_within_8_percent_and_12_on_each_gpu(errors_of):
    errors = errors_of("kernels", "products", shipped_table()).filter(pl.col("kind").is_in(PRODUCTS))
    assert (len(errors), errors["error"].median() < 0.08) == (7500, True)
    assert errors.group_by("gpu").agg(pl.median("error"))["error"].max() < 0.12


def test_attention_is_within_12_percent(errors_of):
    errors = errors_of("kernels", "attention", shipped_table())
    assert errors.group_by("kind").agg(pl.median("error"))["error"].max() < 0.12


def test_collectives_are_within_12_percent(errors_of):
    errors = errors_of("collectives", "collectives", shipped_collectives())
    assert errors.filter(kind="collectives in a node")["error"].median() < 0.12


def test_a_resnet_step_is_within_10_percent_and_inside_its_range(cli, corpus):
    runs = pl.read_csv(corpus / "runs/resnet50.tsv", separator="\t", infer_schema_length=None)
    batch, step_ms = runs.filter(device="H100 SXM", gpus=1, precision="amp").select("batch", "step_ms").row(0)
    script = corpus.parent / "tools/resnet_model.py"
    answer = json.loads(
        cli("predict", "--json", "--seconds=0", "--on=H100 SXM", script, str(batch), "amp").stdout
    )
    low, high = answer["step_range_ns"]
    assert answer["step_ns"] == pytest.approx(step_ms * 1e6, rel=0.1)
    assert low < step_ms * 1e6 < high < 1.6 * low
