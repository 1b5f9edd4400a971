"""Makes this process the first rank of a job, however the script starts its ranks and joins them.

Every process group is torch's fake one, and every store is in memory, so no connection is ever opened.
"""

import importlib
import inspect
import multiprocessing.process
import sys
from collections.abc import Callable
from datetime import timedelta
from functools import partial, wraps
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import torch
from torch import distributed

from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches
from pyprof.pretend.gpu.log import log
from pyprof.pretend.gpu.mode import MODE
from pyprof.pretend.protocol import World

_STORE_TIMEOUT = timedelta(seconds=1)  # A key that isn't there at once is another rank's, and never comes.
_NCCL_VERSION = 2, 27, 5  # Libraries check that it is new enough for bfloat16.
_BY_HAND = (
    "this starts a rank as a process of its own, which can't be followed; "
    "use torch.multiprocessing.spawn, or read the rank from a launcher's variables"
)
_A_LAUNCHER = "this is a launcher; predict the script that it would start, with --gpus"


def _store(*args: Any, **kwargs: Any) -> Any:
    store = distributed.HashStore()
    store.set_timeout(_STORE_TIMEOUT)
    return store


def _refuse(cause: str, *args: Any, **kwargs: Any) -> NoReturn:
    log.refuse(cause)


def _refuse_count(what: str, count: int, world: World) -> NoReturn:
    log.refuse(f"this {what}, but the prediction is for {world.gpus} GPU(s); use --gpus {count}")


def _joining(world: World, join: Callable[..., None]) -> Callable[..., None]:
    @wraps(join)
    def joined(*args: Any, **kwargs: Any) -> None:
        given = inspect.signature(join).bind(*args, **kwargs).arguments
        if (size := given.get("world_size", -1)) not in (-1, world.gpus):
            _refuse_count(f"joins a group of {size} rank(s)", size, world)
        if given.get("rank", 0) > 0:
            log.refuse(f"this joins as rank {given['rank']}, and only the first rank can be run")
        backend = given.get("backend") or ("nccl" if given.get("device_id") is not None else None)
        log.run.has_joined_a_group, log.run.replicas = True, world.gpus
        join(
            backend or "cpu:gloo,cuda:nccl",
            store=_store(),
            rank=0,
            world_size=world.gpus,
            timeout=_STORE_TIMEOUT,
        )

    return joined


def _with_the_fake_backend(make: Callable[..., Any]) -> Callable[..., Any]:
    """The group still gives the name that the script asked for, as scripts and libraries branch on it."""

    def made(size: int, rank: int, members: list[int], backend: str, *args: Any, **kwargs: Any) -> Any:
        importlib.import_module(private.FAKE_BACKEND_MODULE)
        kwargs |= {"backend_options": None, "device_id": None}
        group, store = make(size, rank, members, distributed.Backend("fake"), *args, **kwargs)
        if isinstance(group, distributed.ProcessGroup):
            private.name_backend(group, backend)
        return group, store

    return made


def _split_group(parent_pg: Any = None, split_ranks: Any = None, *args: Any, **kwargs: Any) -> Any:
    members = distributed.get_process_group_ranks(parent_pg or distributed.group.WORLD)
    own = next((ranks for ranks in split_ranks if 0 in ranks), None)
    return own and distributed.new_group([members[rank] for rank in own], group_desc=kwargs.get("group_desc"))


def _spawning(world: World) -> Callable[..., Any]:
    def spawn(
        fn: Callable[..., Any], args: Any = (), nprocs: int = 1, join: bool = True, *_: Any, **__: Any
    ) -> Any:
        if nprocs not in (world.gpus, world.gpus_on_node):
            _refuse_count(f"starts {nprocs} rank(s)", nprocs, world)
        fn(0, *args)
        return None if join else SimpleNamespace(join=lambda *args, **kwargs: True, pids=list, processes=[])

    return spawn


def _may_join(function: Any, seen: set[Any]) -> bool:
    """Whether it, or a function that it names, calls `init_process_group`."""
    function = function.func if isinstance(function, partial) else function
    function = function.__func__ if inspect.ismethod(function) else function
    if not inspect.isfunction(function) or function in seen:
        return False
    seen.add(function)
    names = function.__code__.co_names
    return "init_process_group" in names or any(
        _may_join(function.__globals__.get(name), seen) for name in names
    )


def _unless_a_rank(start: Callable[[Any], None]) -> Callable[[Any], None]:
    """Such a process would run outside the pretend GPU, and wait for its peers on a real socket."""

    def started(process: Any) -> None:
        if not distributed.is_initialized() and _may_join(private.code_run_by(process), set()):
            log.refuse(_BY_HAND)
        start(process)

    return started


def _with_no_empty_rank(forward: Callable[..., Any]) -> Any:
    """SyncBatchNorm has the host wait to learn which ranks had no samples, unless a graph is being captured."""

    def wait_and_skip() -> bool:
        torch.cuda.current_stream().synchronize()
        return True

    def run(*args: Any) -> Any:
        with Patches() as patches:
            patches.replace(torch.cuda, "is_current_stream_capturing", wait_and_skip)
            return forward(*args)

    return staticmethod(run)


def pretend_ranks(world: World) -> None:
    if not distributed.is_available():
        return
    from pyprof.pretend.distributed.collectives import POINT_TO_POINT, Collectives
    from pyprof.pretend.distributed.objects import exchange_no_objects
    from pyprof.pretend.distributed.shards import run_on_shards

    patches, collectives, c10d = Patches(), Collectives(world), distributed.distributed_c10d
    collectives.take_over(patches)
    exchange_no_objects(patches, collectives)
    patches.replace(MODE, "shortcut", run_on_shards)
    join = _joining(world, c10d.init_process_group)
    for module in (distributed, c10d):
        patches.replace(module, "init_process_group", join)
        patches.replace(module, "split_group", _split_group)
        patches.replace(module, "monitored_barrier", lambda *args, **kwargs: None)
    patches.replace(distributed.device_mesh, "init_process_group", join)
    patches.wrap(c10d, private.NEW_GROUP, _with_the_fake_backend)
    patches.replace(c10d, "default_pg_nccl_timeout", _STORE_TIMEOUT)  # A build without NCCL has none.
    patches.replace(importlib.import_module("torch.cuda.nccl"), "version", lambda: _NCCL_VERSION)
    patches.replace(distributed, "is_nccl_available", lambda: True)
    for module in (distributed, sys.modules["torch.distributed.rendezvous"]):
        patches.replace(module, "TCPStore", type("TCPStore", (), {"__new__": _store}))
    patches.replace(*private.ACCELERATOR_SLOT, lambda *args: torch.device("cuda"))
    for module in (torch.multiprocessing, sys.modules["torch.multiprocessing.spawn"]):
        for name in ("spawn", "start_processes"):
            patches.replace(module, name, _spawning(world))
    patches.wrap(*private.SYNC_BATCH_NORM_SLOT, _with_no_empty_rank)
    patches.wrap(multiprocessing.process.BaseProcess, "start", _unless_a_rank)

    def draw_like_any_tensor(module: ModuleType) -> None:
        """DTensor would move the GPU's generator to each shard's own offset, and there is no such generator."""
        never = property(lambda tracker: False, lambda tracker, value: None)
        patches.replace(module.OffsetBasedRNGTracker, "distribute_region_enabled", never)

    def start_no_driver(module: ModuleType) -> None:
        """DTensor finds its shapes with fake tensors, the first of which would put a real one on the GPU."""
        patches.replace(module, private.FAKE_GPU_CONTEXT[1], lambda device: None)

    def refuse_stages(package: ModuleType) -> None:
        patches.replace(package.PipelineStage, "__init__", partial(_refuse, POINT_TO_POINT))

    def refuse_call(name: str, cause: str, module: ModuleType) -> None:
        patches.replace(module, name, partial(_refuse, cause))

    patches.when_imported(private.DTENSOR_RANDOM_MODULE, draw_like_any_tensor)
    patches.when_imported(private.FAKE_GPU_CONTEXT[0], start_no_driver)
    patches.when_imported("torch.distributed.pipelining", refuse_stages)
    patches.when_imported("torch.distributed.launcher.api", partial(refuse_call, "launch_agent", _A_LAUNCHER))
    patches.when_imported("torch.distributed.rpc", partial(refuse_call, "init_rpc", POINT_TO_POINT))
