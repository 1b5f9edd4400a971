"""Inside a loader's worker, notes how long each batch takes to make, and the signs that workers repeat each other."""

import os
import pickle
import random
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from itertools import islice
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

import msgspec
import torch
from torch.utils.data import get_worker_info

from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches
from pyprof.trials.protocol import Fetch

# The search for generators goes this deep into the data set, and through this many items of each container.
_DEPTH, _ITEMS = 6, 64


def is_loader_worker() -> bool:
    return get_worker_info() is not None


def watch_workers(patches: Patches, log: Path) -> None:
    worker = _Worker(log)
    for slot in private.FETCH_SLOTS:
        patches.wrap(*slot, worker.timing)
    patches.wrap(*private.MAKE_FETCHER_SLOT, worker.starting)
    for module in private.WORKER_INFO_MODULES:
        patches.wrap(module, "get_worker_info", worker.noting_question)


class _Worker:
    def __init__(self, log: Path) -> None:
        self._log, self._descriptor = log, -1
        self._knows_workers = False
        self._generators: dict[str, tuple[Any, int]] | None = (
            None  # each with its state, until the first batch
        )

    def noting_question(self, ask: Callable[[], Any]) -> Callable[[], Any]:
        @wraps(ask)
        def note_and_ask() -> Any:
            answer = ask()
            if answer and sys._getframe(1).f_globals.get("__name__") != private.COLLATE_MODULE:
                self._knows_workers = True
            return answer

        return note_and_ask

    def starting(self, make_fetcher: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(make_fetcher)
        def note_and_make(kind: Any, data_set: Any, collates: bool, collate: Any, *others: Any) -> Any:
            if is_loader_worker() and self._descriptor < 0:
                self._descriptor = os.open(self._log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
                self._generators = {}
                with suppress(Exception):  # No oddity of the user's objects may fail the trial.
                    for name, each in _generators_of({"dataset": data_set, "collate_fn": collate}):
                        self._generators[name] = each, _state(each)
            return make_fetcher(kind, data_set, collates, collate, *others)

        return note_and_make

    def timing(self, fetch: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(fetch)
        def timed_fetch(fetcher: Any, /, *args: Any) -> Any:
            info = get_worker_info()
            if info is None or fetcher.dataset is not info.dataset:
                return fetch(fetcher, *args)
            began = time.perf_counter_ns()
            batch = fetch(fetcher, *args)
            ended = time.perf_counter_ns()
            entry = Fetch(info.seed - info.id, info.id, ended, ended - began)
            if self._generators is not None:
                entry.knows_workers = self._knows_workers
                entry.generators = {
                    name: state for name, (each, state) in self._generators.items() if _state(each) != state
                }
                self._generators = None
            with suppress(OSError):
                os.write(self._descriptor, msgspec.json.encode(entry) + b"\n")
            return batch

        return timed_fetch


def _generators_of(roots: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The global generators, and those that the roots hold or that their code names."""
    kinds: tuple[type, ...] = (random.Random, torch.Generator)
    yield "random", random
    yield "torch.default_generator", torch.default_generator
    if numpy_random := sys.modules.get("numpy.random"):
        kinds += (numpy_random.Generator, numpy_random.RandomState)
        yield "numpy.random", numpy_random
    level, seen = list(roots.items()), set()
    for _ in range(_DEPTH):
        below: list[tuple[str, Any]] = []
        for name, value in level:
            if id(value) in seen or isinstance(value, random.SystemRandom):
                continue
            seen.add(id(value))
            if isinstance(value, kinds):
                yield name, value
            elif len(below) < _ITEMS**2:
                below += _parts(name, value)
        level = below


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, ModuleType | type | torch.Tensor):
        return
    if isinstance(value, list | tuple):
        yield from ((f"{name}[{place}]", each) for place, each in enumerate(islice(value, _ITEMS)))
    elif isinstance(value, dict):
        yield from ((f"{name}[{key!r}]", each) for key, each in islice(value.items(), _ITEMS))
    elif isinstance(value, MethodType):
        yield from ((name, value.__self__), (name, value.__func__))
    elif isinstance(value, FunctionType):
        code = value.__code__
        yield from ((each, value.__globals__[each]) for each in code.co_names if each in value.__globals__)
        for each, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                yield each, cell.cell_contents
    elif type(value).__module__ != "builtins":
        with suppress(AttributeError):
            attributes = object.__getattribute__(value, "__dict__")  # A lazy object must not wake.
            yield from ((f"{name}.{key}", each) for key, each in islice(attributes.items(), _ITEMS))
        yield from ((f"{name}.{key}", each) for key, each in islice(vars(type(value)).items(), _ITEMS))


def _state(generator: Any) -> int:
    if isinstance(generator, torch.Generator):
        return zlib.crc32(bytes(generator.get_state().tolist()))
    if hasattr(type(generator), "bit_generator"):
        return zlib.crc32(pickle.dumps(generator.bit_generator.state))
    return zlib.crc32(
        pickle.dumps(generator.getstate() if hasattr(generator, "getstate") else generator.get_state())
    )
