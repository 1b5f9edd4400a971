"""Forks, and sets CUDA_VISIBLE_DEVICES, after its imports. Both work only while nothing has started CUDA."""

import multiprocessing
import os
from collections.abc import Callable

import torch

from pyprof.machine.self_test.claims import SIDE
from pyprof.nvtx.private import has_gpu_context


def use_a_gpu() -> None:
    assert torch.ones(2, device="cuda").sum().item() == 2


def hide_the_gpus() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    assert not torch.cuda.is_available(), "CUDA_VISIBLE_DEVICES came too late"


def succeeds_in_a_child(action: Callable[[], None]) -> bool:
    child = multiprocessing.get_context("fork").Process(target=action)
    child.start()
    child.join()
    return child.exitcode == 0


if __name__ == "__main__":
    torch.ones(2).sum()
    assert not torch.cuda.is_initialized(), "CUDA was started before the script used it"
    assert succeeds_in_a_child(use_a_gpu), "a forked child could not use CUDA"
    assert succeeds_in_a_child(hide_the_gpus), "setting CUDA_VISIBLE_DEVICES had no effect"
    last = torch.cuda.device_count() - 1
    x = torch.ones(SIDE, SIDE, device=f"cuda:{last}")
    x @ x
    assert last == 0 or not has_gpu_context(0), "a GPU that the script never used has a context"
