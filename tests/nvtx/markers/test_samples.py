"""A seeded part of what benchmarks/transparency.py runs in full."""

import random

import pytest

from pyprof.nvtx.markers import redispatch
from tests.nvtx.samples import Differences, entries

pytestmark = pytest.mark.filterwarnings("ignore")


def test_markers_change_nothing_but_what_the_docs_list():
    found = Differences()
    for info in random.Random(0).sample(entries(), 120):
        found.compare(info, limit=2)
    assert found.faults == []
    assert len(found.runs) == 7 and min(found.runs.values()) >= 10


def test_the_comparison_notices_a_lost_version(monkeypatch):
    monkeypatch.setattr(redispatch, "_VIEW_TRACKING", redispatch._key_set())
    found = Differences()
    found.compare(next(info for info in entries() if info.name == "_foreach_neg"), limit=1)
    assert any("in place, inputs' versions" in fault for fault in found.faults)
