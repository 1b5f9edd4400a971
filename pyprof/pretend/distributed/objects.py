"""Collectives of Python objects, and distributed checkpoints. Every other rank is taken to hold what this one does."""

import pickle
from concurrent.futures import Future
from types import ModuleType
from typing import Any

import torch
from torch import distributed
from torch.distributed import distributed_c10d

from pyprof.nvtx.patching import Patches
from pyprof.pretend.distributed.collectives import Collectives
from pyprof.pretend.gpu.log import log

_FROM_ANOTHER = "this receives an object from another rank, and only the first rank is run, so it is unknown"


class _Objects:
    """The methods have the signatures of torch's functions, which would unpickle bytes that were never sent."""

    def __init__(self, collectives: Collectives) -> None:
        self._collectives = collectives

    def all_gather_object(self, object_list: list[Any], obj: Any, group: Any = None, **options: Any) -> None:
        data, ranks = pickle.dumps(obj), distributed.get_world_size(group)
        if self._send("all_gather", len(data) * ranks, group) and object_list is not None:
            object_list[:ranks] = [pickle.loads(data) for _ in range(ranks)]

    def gather_object(
        self, obj: Any, object_gather_list: Any = None, dst: Any = None, group: Any = None, **options: Any
    ) -> None:
        self.all_gather_object(object_gather_list, obj, group)

    def broadcast_object_list(
        self, object_list: list[Any], src: Any = None, group: Any = None, device: Any = None, **options: Any
    ) -> None:
        if self._send("broadcast", len(pickle.dumps(object_list)), group) and (
            src or options.get("group_src")
        ):
            log.refuse(_FROM_ANOTHER)

    def scatter_object_list(
        self,
        scatter_object_output_list: list[Any],
        scatter_object_input_list: Any = None,
        src: Any = None,
        group: Any = None,
        **options: Any,
    ) -> None:
        if self._send("scatter", len(pickle.dumps(scatter_object_input_list)), group):
            if src or options.get("group_src"):
                log.refuse(_FROM_ANOTHER)
            scatter_object_output_list[0] = scatter_object_input_list[0]

    def _send(self, kind: str, size: int, process_group: Any) -> bool:
        """False if this rank is not in the group."""
        if distributed.get_rank(process_group) < 0:
            return False
        group = self._collectives.group_of(process_group or distributed.group.WORLD)
        if group.size > 1 and "gloo" not in group.backends:
            self._collectives.launch(f"c10d::{kind}_", kind, group, size, torch.uint8, waits=True)
        return True


def _skip_checkpoint(*args: Any, **kwargs: Any) -> None:
    """Torch would check that the ranks' shards cover each tensor, and they are all the first rank's."""
    log.note("Distributed checkpoints are neither written nor read, and their time is left out.")


def _skip_in_the_background(*args: Any, **kwargs: Any) -> Future[None]:
    future: Future[None] = Future()
    _skip_checkpoint()
    future.set_result(None)
    return future


def _own_optimizer_state(model: Any, optim: Any, *args: Any, **kwargs: Any) -> Any:
    """FSDP 1 would look on the other ranks for the parameters of which this one has no part."""
    return optim.state_dict()


def exchange_no_objects(patches: Patches, collectives: Collectives) -> None:
    objects = _Objects(collectives)
    for name in ("all_gather_object", "gather_object", "broadcast_object_list", "scatter_object_list"):
        for module in (distributed, distributed_c10d):
            patches.replace(module, name, getattr(objects, name))

    def patch_checkpoints(package: ModuleType) -> None:
        skipped = dict.fromkeys(("save", "save_state_dict", "load", "load_state_dict"), _skip_checkpoint)
        for module in (package, package.state_dict_saver, package.state_dict_loader):
            for name, function in (skipped | {"async_save": _skip_in_the_background}).items():
                if name in vars(module):
                    patches.replace(module, name, function)

    def patch_fsdp(package: ModuleType) -> None:
        for name in ("optim_state_dict", "full_optim_state_dict", "sharded_optim_state_dict"):
            patches.replace(package.FullyShardedDataParallel, name, staticmethod(_own_optimizer_state))

    patches.when_imported("torch.distributed.fsdp", patch_fsdp)
    patches.when_imported("torch.distributed.checkpoint", patch_checkpoints)
