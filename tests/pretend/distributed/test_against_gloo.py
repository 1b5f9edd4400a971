"""The pretended collectives against those that two real ranks make."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from pyprof.model.collectives import kind_in
from pyprof.model.tables import decode_list
from pyprof.pretend.protocol import Extent
from pyprof.pretend.running import Script, run_with_shapes
from pyprof.pretend.tables.launches import counted_launches
from pyprof.pretend.tables.rows import priced_launches
from pyprof.prof.hardware.devices import target_devices
from pyprof.prof.options import PricingOptions

SCRIPT = str(Path(__file__).with_name("parallelisms.py"))
WAYS = (
    *("ddp", "ddp-unused", "ddp-compressed"),
    *("fsdp1", "fsdp1-kept", "fsdp2", "fsdp2-kept"),
    *("tensor", "sequence"),
)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gloo")
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": loopback}
    ranks = [
        subprocess.Popen([sys.executable, SCRIPT, folder], env=environment | {"RANK": rank}) for rank in "01"
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    seen = json.loads((folder / "collectives.json").read_text())
    return {way: [(kind_in(op), size) for op, size in calls] for way, calls in seen.items()}


@pytest.fixture(scope="module")
def pretended():
    (device,) = target_devices(["H100 SXM"])
    run = run_with_shapes(Script(SCRIPT, extent=Extent(seconds=300), gpus=2), device)
    assert run.error is None
    work = priced_launches(run, counted_launches(run, SCRIPT), SCRIPT, device, PricingOptions()).work
    calls = defaultdict(list)
    for layers, kernel, size, params in work.filter(category="communication")[
        "layer", "kernel", "bytes", "params"
    ].rows():
        assert "ranks=2," in params
        for way in decode_list(layers):
            calls[way].append((kind_in(kernel), size))
    return calls


@pytest.mark.parametrize("way", WAYS)
def test_the_collectives_and_their_bytes_are_a_real_runs(real, pretended, way):
    assert len(real[way]) > 3
    assert pretended[way] == real[way]
