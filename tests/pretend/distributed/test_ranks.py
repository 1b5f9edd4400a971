"""`pyprof predict --gpus`, against sums by hand."""

from collections import Counter
from functools import partial
from pathlib import Path

import polars as pl
import pytest

from pyprof.analysis.measures.wall_time import WallTime
from pyprof.analysis.prediction.predicting import predict
from pyprof.analysis.request import Faster, Request, Scenario
from pyprof.model.errors import PyprofError
from pyprof.pipeline.digest import summarise
from pyprof.pretend.protocol import LAUNCH, Extent
from pyprof.pretend.running import Script, run_with_shapes
from pyprof.pretend.tables.launches import unpacked
from pyprof.pretend.tables.linking import linked
from pyprof.prof.hardware.devices import target_devices
from pyprof.prof.options import PricingOptions

(H100,) = target_devices(["H100 SXM"])
WHOLE = Extent(seconds=300)
WIDTH, LAYERS, GPUS = 8192, 8, 16
LAYER_BYTES = 4 * WIDTH * WIDTH
SHARDED = f"""
import torch
from torch.distributed.fsdp import fully_shard
torch.distributed.init_process_group()
model = torch.nn.Sequential(*(torch.nn.Linear({WIDTH}, {WIDTH}, bias=False, device="meta") for _ in range({LAYERS})))
for module in (*model, model):
    fully_shard(module)
optimizer = torch.optim.SGD(model.to_empty(device="cuda").parameters(), 0.1)
for _ in range(3):
    model(torch.randn(1024, {WIDTH}, device="cuda")).sum().backward()
    optimizer.step(), optimizer.zero_grad()
"""


@pytest.fixture(scope="module")
def tour():
    run = run_with_shapes(Script(str(Path(__file__).with_name("tour.py")), extent=WHOLE, gpus=GPUS), H100)
    assert run.error is None and not run.unwritten
    return run


def collectives_in(run, layer):
    launches = unpacked(run.launches, LAUNCH).iter_rows()
    calls = (run.calls[call].collective for call, site in launches if layer in run.sites[site].layers)
    return Counter((each.kind, each.bytes, each.ranks, each.nodes) for each in calls if each)


def test_hybrid_sharding_gathers_in_a_node_and_sums_between_nodes(tour):
    block = 4 * (2 * 1024 * 4096 + 4096 + 1024)
    assert collectives_in(tour, "hybrid") == {
        ("all_gather", block, 8, 1): 4,
        ("reduce_scatter", block, 8, 1): 2,
        ("all_reduce", block // 8, 2, 2): 2,
    }


def test_a_synchronised_batch_norm_exchanges_its_statistics(tour):
    assert collectives_in(tour, "norm") == {
        ("all_gather", GPUS * 4 * (2 * 32 + 1), GPUS, 2): 1,
        ("all_reduce", 4 * 2 * 32, GPUS, 2): 1,
    }


def test_a_mesh_of_two_dimensions_splits_products_in_a_node_and_shards_between_nodes(tour):
    block = 4 * ((2 * 1024 * 4096 + 4096) // 8 + 1024)
    assert collectives_in(tour, "2d") == {
        ("all_gather", block, 2, 2): 4,
        ("reduce_scatter", block, 2, 2): 2,
        ("all_reduce", 4 * 64 * 1024, 8, 1): 3,  # The first block's input needs no gradient.
    }
    assert tour.replicas == 2


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    """The capture of one run, on a network of that many Gb/s."""
    path = tmp_path_factory.mktemp("sharded") / "train.py"
    path.write_text(SHARDED)
    script = Script(str(path), extent=WHOLE, gpus=GPUS)
    run = run_with_shapes(script, H100)
    return lambda network: linked(run, script._replace(network_gbit_per_s=network), H100, PricingOptions())


def test_gathered_weights_are_freed_again(sharded):
    """At the peak, a few layers are whole: in use, prefetched, as a gradient and on its way to the other ranks."""
    allocations = sharded(3200).allocations
    activations, shards = LAYERS * 4 * 1024 * WIDTH, LAYERS * LAYER_BYTES // GPUS
    assert 3 * LAYER_BYTES < allocations["allocated"].max() < activations + 2 * shards + 6 * LAYER_BYTES
    assert allocations["reserved"].max() >= allocations["allocated"].max()


@pytest.mark.parametrize(("network", "least", "most"), [(3200, 0.01, 0.3), (10, 0.9, 1)])
def test_a_slow_network_is_exposed_and_a_fast_one_is_hidden(sharded, network, least, most):
    capture = sharded(network)
    wall = summarise(capture, Request())[WallTime]
    assert least < wall.split.communication_ns / wall.split.total_ns < most
    assert wall.communication_ns == capture.work.filter(category="communication")["duration"].sum()


def test_the_simulator_replays_the_waits_between_streams(sharded):
    """With products that take no time, what is left of a step is its communication."""
    capture = sharded(3200)
    faster = Scenario(faster=(Faster("op", "mm", 1e6),))
    prediction = predict(partial(summarise, capture), Request(), faster)
    sent = capture.work.filter(pl.col("category") == "communication")["duration"].sum()
    assert sent < prediction.predicted[WallTime].split.total_ns < 1.6 * sent


JOIN = "torch.distributed.init_process_group('nccl'{})\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("torch.ones(8, 8).cuda() @ torch.ones(8, 8).cuda()", "never joins a process group"),
        (JOIN.format("") + "torch.distributed.send(torch.ones(8).cuda(), 1)", r"train.py:3: .* pipeline"),
        (JOIN.format(", world_size=4, rank=0"), "use --gpus 4"),
        (
            f"def join():\n    {JOIN.format('')}torch.multiprocessing.Process(target=lambda: join()).start()",
            "use torch.multiprocessing.spawn",
        ),
    ],
)
def test_what_one_rank_cannot_stand_for_is_refused(tmp_path, text, message):
    (tmp_path / "train.py").write_text(f"import torch\n{text}")
    script = Script(str(tmp_path / "train.py"), gpus=8)
    with pytest.raises(PyprofError, match=message):
        linked(run_with_shapes(script, H100), script, H100, PricingOptions())


def test_a_script_that_needs_a_launcher_runs_on_one_gpu_without_collectives(tmp_path):
    (tmp_path / "train.py").write_text(
        "import os, torch\ntorch.cuda.set_device(int(os.environ['LOCAL_RANK']))\n"
        + JOIN.format("")
        + "torch.distributed.all_reduce(torch.ones(8).cuda())"
    )
    run = run_with_shapes(Script(str(tmp_path / "train.py")), H100)
    assert run.error is None and run.has_joined_a_group and not any(call.collective for call in run.calls)
