"""Loading a checkpoint. Its file is mapped, and the large tensors in it are made up, so they are never read."""

import ctypes
import mmap
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import IO, Any

import torch

from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches
from pyprof.pretend.gpu.blocks import (
    HOST,
    NO_RESERVE,
    block_of_storage,
    is_gpu,
    is_too_large_to_read,
    mapped_files,
)

_ZIP = b"PK\x03\x04"
# Our mapping holds its file open, so smaller files, of which a data set may have thousands, are left to torch.
_LARGE_FILE = 1 << 26
_COUNT_BYTES = 8  # In the older format, each storage's content follows the number of its elements.


def is_path(file: Any) -> bool:
    return isinstance(file, (str, os.PathLike))


def goes_to_gpu(map_location: Any, saved_on: str) -> bool:
    if callable(map_location):  # nearly always `lambda storage, location: storage`
        return False
    where = map_location.get(saved_on) if isinstance(map_location, dict) else map_location
    return saved_on.startswith("cuda") if where is None else is_gpu(where)


def _mapping(from_file: Callable[..., Any]) -> Callable[..., Any]:
    """Torch's own private mapping reserves memory, so it fails for a file that is larger than the machine's."""

    def mapped(filename: Any, shared: bool = False, nbytes: int = 0) -> torch.UntypedStorage:
        if shared or nbytes < _LARGE_FILE:
            return from_file(filename, shared, nbytes)
        with open(filename, "rb") as file:
            pages = mmap.mmap(file.fileno(), nbytes, flags=mmap.MAP_PRIVATE | NO_RESERVE)
        address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        storage: Any = private.storage_at(address, HOST, nbytes)
        vars(storage)["pyprof_pages"] = pages  # Each tensor's storage keeps this one alive.
        mapped_files[range(address, address + nbytes)] = pages
        return storage

    return mapped


@contextmanager
def _skipping_large_storages() -> Iterator[None]:
    """Torch's older format can't be mapped. The memory for its storages is only reserved until it is written."""

    def fill(storage: Any, file: IO[bytes], offset: int | None, is_plain: bool, item_bytes: int) -> None:
        dtype = torch.int64 if item_bytes == torch.int64.itemsize else torch.uint8  # Only its size is told.
        file.seek((file.tell() if offset is None else offset) + _COUNT_BYTES)
        if storage.device.type == "meta" or is_too_large_to_read(dtype, storage.nbytes()):
            file.seek(storage.nbytes(), os.SEEK_CUR)
            block_of_storage(storage).make_up()
        else:
            content = file.read(storage.nbytes())
            ctypes.memmove(storage.data_ptr(), content, len(content))

    with Patches() as patches:
        patches.replace(*private.FILL_STORAGE_SLOT, fill)
        yield


def load_lazily(
    load: Callable[..., Any], file: Any, is_zip: bool, map_location: Any, *args: Any, **options: Any
) -> Any:
    def placed(storage: torch.UntypedStorage, saved_on: str) -> torch.UntypedStorage:
        block_of_storage(storage, goes_to_gpu(map_location, saved_on))
        return storage

    where = map_location if str(map_location) == "meta" else placed
    name: Any = file if is_path(file) else getattr(file, "name", None)
    if is_zip and is_path(name) and os.path.isfile(name) and (is_path(file) or _is_plain_file(file)):
        return load(name, where, *args, **options | {"mmap": True})
    with _skipping_large_storages():
        return load(file, where, *args, **options | {"mmap": False})


def _is_plain_file(stream: Any) -> bool:
    """A compressed file or a member of an archive has a name too, but other bytes lie under it."""
    with open(stream.name, "rb") as file:
        return stream.tell() == 0 and file.read(len(_ZIP)) == _ZIP


def is_zip(start: bytes) -> bool:
    return start.startswith(_ZIP)


class _SafetensorsFile:
    """Safetensors itself would ask a driver to put tensors on a GPU."""

    def __init__(self, file: Any, device: Any) -> None:
        self._file, self._device = file, device

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __enter__(self) -> "_SafetensorsFile":
        self._file = self._file.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._file.__exit__(*error)

    def __getitem__(self, index: Any) -> torch.Tensor:
        return self._file[index].to(self._device)

    def get_tensor(self, name: str) -> torch.Tensor:
        return self._file.get_tensor(name).to(self._device)

    def get_tensors(self) -> dict[str, torch.Tensor]:
        return {name: self.get_tensor(name) for name in self._file.keys()}  # noqa: SIM118

    def get_slice(self, name: str) -> "_SafetensorsFile":
        return _SafetensorsFile(self._file.get_slice(name), self._device)


def _opening(safe_open: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(safe_open, updated=())
    def opened(filename: Any, framework: str, device: Any = "cpu", **options: Any) -> Any:
        if framework not in ("pt", "torch", "pytorch"):
            return safe_open(filename, framework, device, **options)
        return _SafetensorsFile(safe_open(filename, framework), HOST if device is None else device)

    return opened


def read_no_weights(patches: Patches) -> None:
    patches.replace(torch.UntypedStorage, "from_file", staticmethod(_mapping(torch.UntypedStorage.from_file)))
    patches.when_imported("safetensors", lambda module: patches.wrap(module, "safe_open", _opening))
