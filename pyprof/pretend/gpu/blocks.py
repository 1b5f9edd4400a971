"""Storages with no memory behind them, and what is known of every storage."""

import ctypes
import mmap
import resource
import sys
import weakref
from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any

import torch

from pyprof.nvtx import private
from pyprof.pretend.gpu.log import log
from pyprof.pretend.protocol import UNKNOWN, Sync

HOST = torch.device("cpu")
_MOST_ADDRESSES, _LEAST_ADDRESSES = 1 << 40, 1 << 26
_SHARE_OF_LIMIT = 1 / 8  # of `ulimit -v`; torch and the script's own data need the rest
_ALIGNMENT = 64
NO_RESERVE = 0x4000 if sys.platform == "linux" else 0
_ORDINARY = (torch.Tensor, torch.nn.Parameter)
_NO_STREAMS: frozenset[int] = frozenset()
_numbers = count(1)
MOST_BYTES_READ = 1 << 18  # of a checkpoint, at once
mapped_files: weakref.WeakValueDictionary[range, mmap.mmap] = (
    weakref.WeakValueDictionary()
)  # by their addresses


class Block:
    """Hangs on a storage, so it ends when the last tensor that uses the storage does."""

    __slots__ = (
        "bytes",
        "is_in_file",
        "is_made_up",
        "number",
        "on_gpu",
        "other_streams",
        "pending",
        "recipe",
        "stand_in",
    )

    def __init__(self, size: int, on_gpu: bool, is_made_up: bool, op: int, site: int) -> None:
        self.bytes, self.on_gpu, self.is_made_up = size, on_gpu, is_made_up
        self.stand_in = 1  # what every element is said to be, if made up; 1 can be divided by
        self.pending: Any = None  # what a stream must wait for before it uses the block, such as a collective
        self.other_streams: frozenset[int] = _NO_STREAMS  # those that `record_stream` was told of
        self.is_in_file = False
        self.recipe: Any = None  # how `deferred` can compute a made-up block after all
        self._allocate(op, site)

    def _allocate(self, op: int, site: int) -> None:
        self.number = next(_numbers)
        if self.bytes:
            log.allocation(self.number, self.bytes, self.on_gpu, op, site)

    def _free(self) -> None:
        if self.bytes:
            log.allocation(self.number, -self.bytes, self.on_gpu, UNKNOWN, UNKNOWN)
            for stream in self.other_streams:
                log.run.deferred.append((self.number, log.sync(Sync.RECORD, stream)))
            self.other_streams = _NO_STREAMS

    def make_up(self) -> None:
        self.is_made_up, self.recipe = True, None

    def become(self, size: int, on_gpu: bool, op: int, site: int) -> None:
        if (size, on_gpu) != (self.bytes, self.on_gpu):
            self._free()
            self.bytes, self.on_gpu = size, on_gpu
            self._allocate(op, site)

    __del__ = _free


def block_of(tensor: torch.Tensor, on_gpu: bool = False, op: int = UNKNOWN, site: int = UNKNOWN) -> Block:
    """The other arguments describe a storage that is met for the first time, and holds real values."""
    if type(tensor) not in _ORDINARY:
        tensor = private.innermost(tensor)
    storage = tensor.untyped_storage()
    return vars(storage).get("pyprof_block") or block_of_storage(storage, on_gpu, op, site)


def block_of_storage(
    storage: torch.UntypedStorage, on_gpu: bool = False, op: int = UNKNOWN, site: int = UNKNOWN
) -> Block:
    block = vars(storage).get("pyprof_block")
    if block is None:
        block = vars(storage)["pyprof_block"] = Block(storage.nbytes(), on_gpu, False, op, site)
        block.is_in_file = any(storage.data_ptr() in addresses for addresses in mapped_files)
    return block


def is_too_large_to_read(dtype: torch.dtype, size: int) -> bool:
    """Weights, quantised ones too, are never of the types that tokens, labels and masks have."""
    return size > MOST_BYTES_READ and dtype not in (torch.int64, torch.bool)


def record_stream(tensor: torch.Tensor, stream: Any) -> None:
    block_of(tensor).other_streams |= {stream.stream_id}


def resizing(resize: Callable[..., Any]) -> Callable[..., Any]:
    """FSDP frees a storage by resizing it to nothing, and brings it back later. It then only says the new size."""

    def resized(storage: torch.UntypedStorage, size: int) -> torch.UntypedStorage:
        block = vars(storage).get("pyprof_block")
        if block is None:
            return resize(storage, size)
        if storage.resizable() and size > torch.UntypedStorage.nbytes(storage):
            resize(storage, size)
        block.is_made_up |= size < block.bytes
        block.become(size, block.on_gpu, UNKNOWN, log.site(sys._getframe(1)) if size else UNKNOWN)
        vars(storage).update(dict.fromkeys(("nbytes", "size"), lambda: block.bytes))
        return storage

    return resized


def leave_out_of_the_log(storage: torch.UntypedStorage) -> None:
    """It holds real values for our own use, and is no memory of the script's."""
    if "pyprof_block" not in vars(storage):
        vars(storage)["pyprof_block"] = Block(0, False, False, UNKNOWN, UNKNOWN)


def known_block(storage: torch.UntypedStorage) -> Block | None:
    return vars(storage).get("pyprof_block")


def has_block(tensor: torch.Tensor) -> bool:
    is_dense = tensor.layout is torch.strided and not tensor.is_meta
    return is_dense and (type(tensor) in _ORDINARY or not torch.nn.parameter.is_lazy(tensor))


def is_gpu(device: Any) -> bool:
    if not (isinstance(device, int) or torch.device(device).type == "cuda"):
        return False
    if device if isinstance(device, int) else torch.device(device).index:
        log.refuse("this uses a second GPU, and a prediction is for one GPU to each process")
    return True


def is_on_gpu(tensor: torch.Tensor) -> bool:
    return has_block(tensor) and block_of(tensor).on_gpu


def is_made_up(tensor: torch.Tensor) -> bool:
    return has_block(tensor) and block_as_read(tensor).is_made_up


def block_as_read(tensor: torch.Tensor) -> Block:
    """Its block, marked as made up if it holds a weight: however small those are, they are never trained."""
    block = block_of(tensor)
    if not block.is_made_up or block.recipe:
        is_learnt = tensor.requires_grad and (tensor.is_leaf or not block.is_made_up)
        is_in_checkpoint = block.is_in_file and is_too_large_to_read(tensor.dtype, tensor.nbytes)
        if is_learnt or is_in_checkpoint or isinstance(tensor, torch.nn.Parameter):
            block.make_up()
    return block


@cache
def _untouched_pages() -> tuple[mmap.mmap, int]:
    """Addresses that read as zeros and take no memory, in case native code follows a tensor's pointer."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    size = _MOST_ADDRESSES if limit == resource.RLIM_INFINITY else int(limit * _SHARE_OF_LIMIT)
    while True:
        try:
            pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | NO_RESERVE)
        except OSError:  # `ulimit -d` and strict overcommit count even pages that are never touched.
            size //= 8
            if size < _LEAST_ADDRESSES:
                log.refuse("the limits on memory (see `ulimit -a`) leave no room for a run with shapes only")
        else:
            return pages, ctypes.addressof(ctypes.c_char.from_buffer(pages))


def hollow_storage(size: int, on_gpu: bool, op: int, site: int) -> torch.UntypedStorage:
    block = Block(size, on_gpu, True, op, site)
    # Libraries tell shared weights by their pointers, so each gets its own.
    pages, first_address = _untouched_pages()
    offset = _ALIGNMENT * (block.number % (len(pages) // (2 * _ALIGNMENT)))
    storage: Any = private.storage_at(first_address + offset, HOST, size)
    vars(storage)["pyprof_block"] = block
    return storage


def stand_in_for(tensor: torch.Tensor) -> torch.Tensor:
    """A real tensor of its shape, with one element of memory."""
    with private.DisableTorchDispatch():
        return torch.tensor(block_of(tensor).stand_in, dtype=tensor.dtype, device=HOST).expand(tensor.shape)
