"""Turns this process, for good, into one that has a GPU and computes nothing."""

import importlib
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import torch

from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches
from pyprof.pretend.gpu.autocast import use_gpu_autocast
from pyprof.pretend.gpu.budget import Budget
from pyprof.pretend.gpu.compiled.cuda_graphs import model_cuda_graphs
from pyprof.pretend.gpu.compiled.entry_points import model_compilation
from pyprof.pretend.gpu.cuda import pretend_cuda
from pyprof.pretend.gpu.device_numbers import take_numbers_for_devices
from pyprof.pretend.gpu.feeding import watch_feeding
from pyprof.pretend.gpu.flex import model_flex_attention
from pyprof.pretend.gpu.gpu_ops import choose_gpu_ops
from pyprof.pretend.gpu.libraries import adapt_libraries
from pyprof.pretend.gpu.loading import read_no_weights
from pyprof.pretend.gpu.log import log
from pyprof.pretend.gpu.mode import MODE
from pyprof.pretend.gpu.placement import pretend_placement
from pyprof.pretend.gpu.saving import save_nothing
from pyprof.pretend.gpu.values import make_up_values
from pyprof.pretend.gpu.workspaces import workspaces
from pyprof.pretend.protocol import Card, Extent, Run, World

_library = torch.library.Library("aten", "IMPL")  # Its kernels last as long as it does.


@contextmanager
def _in_the_mode(thread: threading.Thread) -> Iterator[None]:
    private.push_mode(MODE)
    try:
        yield
    finally:
        private.pop_mode()


def begin(card: Card, extent: Extent, world: World, run: Run, stop: Callable[[], NoReturn]) -> None:
    """Fills in `run` as the script goes, and calls `stop` when it has seen enough."""
    log.run, log.stop = run, stop
    patches = Patches()
    if private.IMPORTING_DYNAMO_RUNS_OPS:
        importlib.import_module(
            private.DYNAMO_MODULE
        )  # They would fail inside the meta kernel that needs it.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that kernels are replaced
        choose_gpu_ops(_library, card)
        use_gpu_autocast(_library, patches)
    pretend_cuda(patches, card, world.gpus_on_node)
    pretend_placement(patches)
    take_numbers_for_devices(patches)
    model_compilation(patches)
    model_flex_attention(patches)
    workspaces.use(card)
    adapt_libraries(patches)
    make_up_values(patches)
    read_no_weights(patches)
    save_nothing(patches)
    watch_feeding(patches)
    budget = Budget(extent)
    budget.watch()
    model_cuda_graphs(patches, budget.end_step)
    patches.around_threads(_in_the_mode)
    private.push_mode(MODE)


def end() -> None:
    """Call it before the run is stored."""
    while log.before_end:
        log.before_end.pop()()
