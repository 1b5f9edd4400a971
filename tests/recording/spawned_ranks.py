"""Two ranks without a launcher's variables, run by test_rank_files.py. Rank r multiplies r + 1 rows."""

import os
import sys
from pathlib import Path

import torch
from torch import distributed as dist

import pyprof


def record(rank, file):
    with pyprof.profile(file) as recording:
        torch.ones(rank + 1, 8) @ torch.ones(8, 8)
    return recording


def in_a_group(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", init_method=f"file://{folder}/meet", rank=rank, world_size=2)
    recording = record(rank, folder / "group.json.gz")
    record(rank, folder / f"own{rank}.json")
    if rank == 1:
        record(rank, folder / "lone.json")
    dist.barrier()
    assert recording.trace == folder / f"group.rank{rank}.json.gz"
    dist.destroy_process_group()


def spawned(index, folder):
    record(index, folder / "groupless.json")
    in_a_group(1 - index, folder)


if __name__ == "__main__":
    if sys.argv[2:]:
        in_a_group(int(sys.argv[2]), Path(sys.argv[1]))
    else:
        torch.multiprocessing.spawn(spawned, (Path(sys.argv[1]),), nprocs=2)
