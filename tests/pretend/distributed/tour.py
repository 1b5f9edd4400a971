"""Uses torch.distributed as scripts do, on 16 pretended GPUs. A wrong answer makes it fail."""

import os
import sys

import torch
import torch.distributed.checkpoint as checkpoints
from torch import distributed, nn
from torch.distributed import _functional_collectives as functional
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.utils.data import DistributedSampler

import pyprof

GPUS = 16


def plain_calls():
    assert (distributed.get_rank(), distributed.get_world_size(), distributed.get_backend()) == (
        0,
        GPUS,
        "nccl",
    )
    assert len(DistributedSampler(range(160))) == 10
    count = torch.tensor([3], device="cuda")
    distributed.all_reduce(count)
    assert count.item() == 3 * GPUS
    distributed.all_reduce(count, distributed.ReduceOp.MAX, async_op=True).wait()
    assert count.item() == 3 * GPUS
    counts = [torch.empty_like(count) for _ in range(GPUS)]
    distributed.all_gather(counts, count)
    assert torch.cat(counts).tolist() == [3 * GPUS] * GPUS
    for_each_rank, from_each_rank = (
        torch.arange(2 * GPUS).cuda(),
        torch.empty(2 * GPUS, dtype=torch.int64).cuda(),
    )
    distributed.all_to_all_single(from_each_rank, for_each_rank)
    assert from_each_rank.tolist() == [0, 1] * GPUS
    share = for_each_rank.new_empty(2)
    distributed.reduce_scatter(share, list(for_each_rank.chunk(GPUS)))
    assert share.tolist() == [0, GPUS]
    assert functional.all_reduce(share, "sum", distributed.group.WORLD).tolist() == [0, GPUS * GPUS]
    objects = [None] * GPUS
    distributed.all_gather_object(objects, {"loss": 1})
    distributed.broadcast_object_list(objects)
    assert objects == [{"loss": 1}] * GPUS
    distributed.barrier(device_ids=[0])
    distributed.barrier(distributed.new_group(backend="gloo"))
    assert distributed.new_group([1, 2]) == distributed.GroupMember.NON_GROUP_MEMBER


def model_on(mesh, name):
    with torch.device("meta"):
        model = nn.Sequential(
            *(nn.Sequential(nn.Linear(1024, 4096), nn.Linear(4096, 1024)) for _ in range(2))
        )
    for block in model:
        if name == "2d":
            parallelize_module(block, mesh["inner"], {"0": ColwiseParallel(), "1": RowwiseParallel()})
        fully_shard(block, mesh=mesh["outer"] if name == "2d" else mesh)
    fully_shard(model, mesh=mesh["outer"] if name == "2d" else mesh)
    model.to_empty(device="cuda")
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    return model


def worker(local_rank):
    torch.cuda.set_device(local_rank)
    distributed.init_process_group(
        "nccl", "tcp://127.0.0.1:1", world_size=int(os.environ["WORLD_SIZE"]), rank=0
    )
    plain_calls()
    with pyprof.layer("norm"):
        nn.SyncBatchNorm(32).cuda()(
            torch.randn(4, 32, 8, 8, device="cuda", requires_grad=True)
        ).sum().backward()
    mesh = init_device_mesh("cuda", (2, 8), mesh_dim_names=("outer", "inner"))
    for name in ("hybrid", "2d"):
        model = model_on(mesh, name)
        with pyprof.layer(name):
            model(torch.randn(64, 1024, device="cuda")).sum().backward()
        checkpoints.save(model.state_dict(), checkpoint_id="saved")
    distributed.destroy_process_group()


def no_sockets(event, arguments):
    assert event not in ("socket.connect", "socket.bind"), arguments


sys.addaudithook(no_sockets)
torch.multiprocessing.spawn(worker, nprocs=torch.cuda.device_count())
