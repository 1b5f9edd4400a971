"""`torch.save` and its like. They leave out what was never computed, and keep no tensor alive."""

import ctypes
import hashlib
import json
import os
import pickle
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from types import ModuleType
from typing import IO, Any

import torch

from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches
from pyprof.pretend.gpu.blocks import HOST, MOST_BYTES_READ, block_of, block_of_storage, is_made_up
from pyprof.pretend.gpu.loading import goes_to_gpu, is_path, is_zip, load_lazily

# What follows it is unpickled without checks, so it differs from run to run: no other file can start with it.
_SIGNATURE = b"pyprof" + hashlib.sha256(os.fsencode(os.environ.get("PYPROF_SCRATCH", ""))).digest()
_MADE_UP = "pyprof_made_up"
_IRREGULAR_TYPE_NAMES = {
    torch.bool: "BOOL",
    torch.bfloat16: "BF16",
    torch.float8_e4m3fn: "F8_E4M3",
    torch.float8_e5m2: "F8_E5M2",
}


class _Saver(pickle.Pickler):
    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._contents: dict[int, bytes | None] = {}  # Pickle writes the same object only once.

    def persistent_id(self, obj: Any) -> Any:
        if not torch.is_storage(obj):
            return None
        dtype = obj.dtype if isinstance(obj, torch.TypedStorage) else None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that typed storages, which tensors pickle, are deprecated
            storage = obj.untyped()
        if storage.device.type == "meta":
            return None
        block, size = block_of_storage(storage), storage.nbytes()
        if block.number not in self._contents:
            is_left_out = block.is_made_up or (block.is_in_file and size > MOST_BYTES_READ)
            self._contents[block.number] = None if is_left_out else ctypes.string_at(storage.data_ptr(), size)
        return block.number, dtype, size, block.on_gpu, self._contents[block.number]


class _Loader(pickle.Unpickler):
    def __init__(self, stream: IO[bytes], map_location: Any) -> None:
        super().__init__(stream)
        self._map_location = map_location
        self._storages: dict[int, torch.UntypedStorage] = {}

    def persistent_load(self, saved: Any) -> Any:
        number, dtype, size, was_on_gpu, content = saved
        if number not in self._storages:
            on_gpu = goes_to_gpu(self._map_location, "cuda:0" if was_on_gpu else "cpu")
            self._storages[number] = _storage(size, on_gpu, content)
        storage = self._storages[number]
        return torch.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True) if dtype else storage


def _storage(size: int, on_gpu: bool, content: bytes | None) -> torch.UntypedStorage:
    if content is None:
        tensor = torch.empty(size, dtype=torch.uint8, device="cuda" if on_gpu else HOST)
        block_of(tensor).make_up()
        return tensor.untyped_storage()
    storage = torch.UntypedStorage(size)
    ctypes.memmove(storage.data_ptr(), content, size)
    block_of_storage(storage, on_gpu)
    return storage


def _save(obj: Any, f: Any, *args: Any, **kwargs: Any) -> None:
    with open(f, "wb") if is_path(f) else nullcontext(f) as stream:
        stream.write(_SIGNATURE)
        _Saver(stream).dump(obj)


def _save_no_program(program: Any, f: Any, *args: Any, **kwargs: Any) -> None:
    _save(None, f)


def _loading(load: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(load)
    def loaded(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        with open(f, "rb") if is_path(f) else nullcontext(f) as stream:
            start = stream.tell()
            if (first_bytes := stream.read(len(_SIGNATURE))) == _SIGNATURE:
                return _Loader(stream, map_location).load()
            stream.seek(start)
        return load_lazily(load, f, is_zip(first_bytes), map_location, *args, **kwargs)

    return loaded


def _safetensors_type(dtype: torch.dtype) -> str:
    letter = "C" if dtype.is_complex else "F" if dtype.is_floating_point else "I" if dtype.is_signed else "U"
    return _IRREGULAR_TYPE_NAMES.get(dtype, f"{letter}{8 * dtype.itemsize}")


def _save_safetensors(tensors: dict[str, torch.Tensor], filename: Any, metadata: Any = None) -> None:
    """A true safetensors file, for any reader. Made-up tensors are holes in it, which take no room on the disk."""
    made_up = {name for name, tensor in tensors.items() if is_made_up(tensor)}
    header: dict[str, Any] = {"__metadata__": {**(metadata or {}), _MADE_UP: json.dumps(sorted(made_up))}}
    widest_first = sorted(
        tensors.items(), key=lambda item: -item[1].element_size()
    )  # so that each is aligned
    end = 0
    for name, tensor in widest_first:
        start, end = end, end + tensor.nbytes
        header[name] = {
            "dtype": _safetensors_type(tensor.dtype),
            "shape": tensor.shape,
            "data_offsets": [start, end],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with open(filename, "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, tensor in widest_first:
            if name in made_up:
                file.seek(tensor.nbytes, os.SEEK_CUR)
            else:
                with private.DisableTorchDispatch():
                    dense = tensor.contiguous()
                file.write(ctypes.string_at(dense.data_ptr(), dense.nbytes))
        file.truncate()


def save_nothing(patches: Patches) -> None:
    def patch_safetensors(module: ModuleType) -> None:
        load = module.load_file

        def load_file(filename: Any, device: Any = "cpu", **options: Any) -> dict[str, torch.Tensor]:
            with module.safe_open(filename, "pt") as file:
                made_up = json.loads((file.metadata() or {}).get(_MADE_UP, "[]"))
            tensors = load(filename, **options)
            for name in made_up:
                tensors[name] = torch.empty(tensors[name].shape, dtype=tensors[name].dtype, device=HOST)
                block_of(tensors[name]).make_up()
            return {name: tensor.to(device) for name, tensor in tensors.items()}

        patches.replace(module, "save_file", _save_safetensors)
        patches.replace(module, "load_file", load_file)

    for owner in (torch, torch.serialization):
        patches.replace(owner, "save", _save)
        patches.wrap(owner, "load", _loading)
    for program in (
        torch.jit,
        torch.jit.ScriptModule,
        torch.jit.RecursiveScriptModule,
        torch.jit.ScriptFunction,
    ):
        patches.replace(program, "save", _save_no_program)
    patches.when_imported("safetensors.torch", patch_safetensors)
    patches.when_imported("torch.export", lambda module: patches.replace(module, "save", _save_no_program))
    patches.when_imported(
        "torch.onnx",
        lambda module: patches.replace(
            module, "export", lambda model, args=(), f=None, *_, **__: _save(None, f or os.devnull)
        ),
    )
