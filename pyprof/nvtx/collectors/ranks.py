"""Asks torch for this process's rank, for jobs whose launcher sets no environment variables."""

import multiprocessing
import secrets
from contextlib import suppress

import torch

from pyprof.nvtx import private


def has_process_group() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def rank_and_job() -> tuple[int, bytes] | None:
    """The rank, and a secret that only the processes of its job have."""
    is_one_of_many = has_process_group() and torch.distributed.get_world_size() > 1
    rank = torch.distributed.get_rank() if is_one_of_many else private.spawned_index()
    if rank is None:
        return None
    if private.spawned_index() is not None:
        return rank, bytes(multiprocessing.current_process().authkey)
    with suppress(RuntimeError):  # The store of a fake process group keeps nothing.
        return rank, private.default_store().compare_set("pyprof job", "", secrets.token_hex())
    return None
