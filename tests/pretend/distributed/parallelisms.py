"""Trains a small model in each way of parallelism, for real on Gloo or on the pretend GPU.

    parallelisms.py [FOLDER]

With FOLDER, it is one of two real ranks, and the first writes there the collectives that each way's last step made.
"""

import json
import os
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import torch
from torch import distributed, nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import (
    FullyShardedDataParallel,
    MixedPrecisionPolicy,
    ShardingStrategy,
    fully_shard,
)
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.distributed.tensor import Shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    RowwiseParallel,
    SequenceParallel,
    parallelize_module,
)
from torch.nn.parallel import DistributedDataParallel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

import pyprof

IS_REAL = len(sys.argv) > 1
DEVICE = torch.device("cpu" if IS_REAL else "cuda:0")
WIDTH = 256


class Block(nn.Module):
    def __init__(self, recomputes):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 1024), nn.Linear(1024, WIDTH)
        self.recomputes = recomputes

    def inner(self, x):
        return x + self.down(self.up(self.norm(x)).relu())

    def forward(self, x):
        return checkpoint(self.inner, x, use_reentrant=False) if self.recomputes else self.inner(x)


def blocks(recomputes=False, device=DEVICE):
    with torch.device(device):
        return nn.Sequential(*(Block(recomputes) for _ in range(3)))


def ddp(**options):
    model = nn.Sequential(blocks(), nn.BatchNorm1d(8, device=DEVICE))
    return DistributedDataParallel(model, bucket_cap_mb=2, **options)


def ddp_compressed():
    model = ddp(gradient_as_bucket_view=True)
    model.register_comm_hook(None, fp16_compress_hook)
    return model


def fsdp1(**options):
    policy = ModuleWrapPolicy([Block])
    return FullyShardedDataParallel(blocks(), auto_wrap_policy=policy, device_id=DEVICE, **options)


def fsdp2(recomputes=False, **options):
    model = blocks(recomputes, "meta")
    for module in (*model, model):
        fully_shard(module, mesh=init_device_mesh(DEVICE.type, (2,)), **options)
    model.to_empty(device=DEVICE)
    for parameter in model.parameters():
        nn.init.constant_(parameter, 0.01)
    return model


def tensor_parallel(**plan):
    model = blocks()
    for block in model:
        plan = {"up": ColwiseParallel(), "down": RowwiseParallel()} | plan
        parallelize_module(block, init_device_mesh(DEVICE.type, (2,)), plan)
    return model


WAYS = {
    "ddp": ddp,
    "ddp-unused": partial(ddp, find_unused_parameters=True),
    "ddp-compressed": ddp_compressed,
    "fsdp1": fsdp1,
    "fsdp1-kept": partial(fsdp1, sharding_strategy=ShardingStrategy.SHARD_GRAD_OP, use_orig_params=True),
    "fsdp2": partial(fsdp2, True, mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32)),
    "fsdp2-kept": partial(fsdp2, reshard_after_forward=False),
    "tensor": tensor_parallel,
    "sequence": partial(
        tensor_parallel,
        norm=SequenceParallel(),
        up=ColwiseParallel(input_layouts=Shard(1)),
        down=RowwiseParallel(output_layouts=Shard(1)),
    ),
}


class Watcher(TorchDispatchMode):
    """Lists each collective op with the bytes of its largest argument or result."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if any(kind is not torch.Tensor and kind is not nn.Parameter for kind in types):
            return NotImplemented
        result = func(*args, **(kwargs or {}))
        if "c10d" in func.namespace and "wait" not in func.name() and "wrap" not in func.name():
            values = [tree_leaves(each) for each in (*args, result)]
            sizes = [sum(item.nbytes for item in each if isinstance(item, torch.Tensor)) for each in values]
            self.seen.append((func.name(), max(sizes)))
        return result


def step(model, optimizer):
    """Two batches, of which DDP synchronises only the second."""
    for context in (
        model.no_sync if isinstance(model, DistributedDataParallel) else nullcontext,
        nullcontext,
    ):
        with context():
            model(torch.randn(4, 8, WIDTH, device=DEVICE)).float().sum().backward()
    optimizer.step()
    optimizer.zero_grad()


if IS_REAL:
    rank = int(os.environ["RANK"])
    distributed.init_process_group("gloo", f"file://{sys.argv[1]}/store", rank=rank, world_size=2)
else:
    distributed.init_process_group("nccl", device_id=DEVICE)
seen = {}
for name, build in WAYS.items():
    model = build()
    optimizer = torch.optim.SGD(model.parameters(), 0.01, foreach=False)
    step(model, optimizer)
    step(model, optimizer)
    with Watcher() if IS_REAL else pyprof.layer(name) as watcher:
        step(model, optimizer)
    seen[name] = watcher.seen if IS_REAL else None
if IS_REAL:
    if rank == 0:
        Path(sys.argv[1], "collectives.json").write_text(json.dumps(seen))
    distributed.barrier()
    os._exit(0)  # Gloo's threads can abort a process that is shutting down.
