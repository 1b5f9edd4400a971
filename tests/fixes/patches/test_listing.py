"""What is known of the patches before a script runs."""

import os

import pytest

from pyprof.fixes.catalogue import CATALOGUE, patches_for
from pyprof.fixes.patches.listing import PATCHES, worker_counts
from tests.conftest import ROOT


@pytest.mark.parametrize(
    ("cores", "ranks", "counts"),
    [(1, 1, (1, 2)), (2, 4, (1, 2)), (4, 1, (4, 8, 2)), (64, 8, (4, 8, 2)), (128, 1, (8, 16, 4))],
)
def test_workers_share_the_usable_cores_among_the_ranks(monkeypatch, cores, ranks, counts):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(cores), raising=False)
    assert worker_counts(ranks) == counts


def test_each_patch_can_be_suggested_and_is_in_the_manual():
    named = {name for fix in CATALOGUE for name in fix.patches}
    assert named | {name for name, patch in PATCHES.items() if patch.suggests_itself} == PATCHES.keys()
    manual = (ROOT / "docs/patches.md").read_text()
    assert [name for name in PATCHES if f"\n| `{name}` |" not in manual] == []


def test_a_name_stands_for_a_patch_or_for_those_of_a_finding():
    assert patches_for("tf32") == ("tf32",)
    assert patches_for("unfused-optimizer") == ("fused-optimizer",)
    assert patches_for("straggler") == patches_for("no such name") == ()


def test_applying_loads_no_analysis_and_asks_nothing_of_cuda(python):
    program = """
import sys, torch
from pyprof.fixes.patches.applying import Choice, PATCHES, apply
torch.cuda.is_available = torch.cuda.device_count = torch.cuda._lazy_init = None
apply(map(Choice, PATCHES))
print([name for name in ("polars", "pyprof.analysis", "transformers") if name in sys.modules])
"""
    assert python("-c", program).stdout == "[]\n"
