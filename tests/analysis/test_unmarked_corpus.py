"""Every GPU trace of the corpus, with its ops, shapes and markers taken out, against the whole trace."""

from dataclasses import replace

import polars as pl
import pytest

from pyprof.analysis.findings.measure import Findings
from pyprof.analysis.request import Request
from pyprof.model.errors import Warnings
from pyprof.parse import reading
from pyprof.pipeline.digest import summarise
from pyprof.prof.pricing import price
from tests.conftest import CORPUS

_WITHOUT_TORCHS_KERNELS = (
    *(
        "cpu-only-gloo",
        "failed-export",
        "no-kernel-table",
        "no-kernels",
        "range-counters-a100",
    ),  # no GPU work
    *("vllm-decode-capture", "vllm-piecewise-capture"),  # read with their replays
)
_PATTERNS = (
    "kineto/*",
    "nsys/*",
    "nvprof/*",
    "fixes/*",
    "pairs/*",
    "serving/*",
    "memory/*.gz",
    "ranks/*/rank0*",
)
TRACES = [
    str(path.relative_to(CORPUS))
    for pattern in _PATTERNS
    for path in sorted(CORPUS.glob(pattern))
    if path.name.partition(".")[0] not in _WITHOUT_TORCHS_KERNELS
]
# A database's own kernels, which are no op of torch's. They keep the names that their author gave them.
_NO_LIBRARYS_KERNELS = "nsys/old-schema.sqlite"
_NEED_SHAPES = ("far-from-roofline", "unaligned-gemm")


def whole_and_stripped(path, monkeypatch):
    """Reads the file once, and links its events twice."""
    stripped, linked = [], reading._linked

    def link_both(events):
        work = events.work.with_columns(own_ops=None)
        bare = replace(events, texts=[], ranges=events.ranges.clear(), work=work, warnings=Warnings())
        stripped.append(linked(bare))
        return linked(events)

    with monkeypatch.context() as patch:
        patch.setattr(reading, "_linked", link_both)
        whole = reading.read(path)
    return price(whole), price(stripped[0])


def share(rows, condition):
    return rows.filter(condition)["duration"].sum() / rows["duration"].sum()


def findings_of(capture):
    return [finding.id for finding in summarise(capture, Request(("op",)))[Findings]]


@pytest.mark.parametrize("name", TRACES or ["absent"])
def test_a_stripped_trace_tells_what_the_whole_one_does(corpus, name, monkeypatch):
    whole, stripped = whole_and_stripped(corpus / name, monkeypatch)
    assert stripped.work["ops"].is_null().all()
    kernels = stripped.work.with_columns(true_dir=whole.work["dir"]).filter(kind="kernel")
    if name == _NO_LIBRARYS_KERNELS:
        assert set(kernels["short_name"]) == {"build_GPU2", "probe_group_by_GPU2"}
        assert kernels["op"].is_null().all()
    else:
        assert share(kernels, pl.col("op").is_null()) <= 0.05
    assert share(kernels, pl.col("dir") == pl.col("true_dir")) >= 0.95
    assert kernels["flops"].is_null().all()

    if whole.work["ops"].is_null().all():  # There was nothing to take out.
        return
    expected, found = findings_of(whole), findings_of(stripped)
    if expected and expected[0] not in _NEED_SHAPES:
        assert found[:1] == expected[:1]
    # A pipeline's receive and an all-to-all have the same kernel.
    assert "pipeline-bubble" not in found
