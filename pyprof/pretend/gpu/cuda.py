"""What `torch.cuda` and its kin answer when there is no GPU."""

import sys
from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches
from pyprof.pretend.gpu.blocks import is_gpu
from pyprof.pretend.gpu.log import log
from pyprof.pretend.gpu.streams import STREAM_FUNCTIONS
from pyprof.pretend.protocol import Card

_BUS_BITS = 4096
_CUDA_VERSION = "12.8"
_DO_NOTHING = (
    *(
        "init",
        "empty_cache",
        "ipc_collect",
        "manual_seed",
        "manual_seed_all",
        "seed",
        "seed_all",
    ),
    *("set_rng_state", "set_rng_state_all", "reset_peak_memory_stats", "reset_max_memory_allocated"),
    *("reset_accumulated_memory_stats", "set_per_process_memory_fraction", "set_sync_debug_mode"),
)


def _answer(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class _AnyGenerator(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _Generator)

    def __call__(cls, device: Any = "cpu") -> Any:
        return _Generator()


_Generator = torch.Generator


class Generator(metaclass=_AnyGenerator):
    """Every generator is the CPU's."""


def _rng_state(device: Any = None) -> torch.Tensor:
    """A seed and an offset, which DTensor reads."""
    with private.DisableTorchDispatch():
        return torch.zeros(16, dtype=torch.uint8, device="cpu")


def _about_the_card(answer: Callable[..., Any]) -> Callable[..., Any]:
    def asked(*args: Any, **kwargs: Any) -> Any:
        log.run.asks_about_gpu = True
        return answer(*args, **kwargs)

    return asked


def _memory_stats(device: Any = None) -> dict[str, int]:
    """Any other count, such as that of the allocator's retries, is 0."""
    figures = {"current": log.gpu_bytes, "peak": log.most_gpu_bytes}
    kinds = ("allocated", "active", "reserved", "requested")
    return defaultdict(
        int, {f"{kind}_bytes.all.{when}": size for kind in kinds for when, size in figures.items()}
    )


def _in_this_process(make_iterator: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Workers would need real tensors to send."""

    def iterator(loader: Any) -> Any:
        vars(loader).update(
            num_workers=0, pin_memory=False, timeout=0, persistent_workers=False, prefetch_factor=None
        )
        return make_iterator(loader)

    return iterator


def _on_the_host(initialise: Callable[..., None]) -> Callable[..., None]:
    """The script's own profiler would ask a driver for events."""

    def initialised(profiler: Any, *args: Any, **kwargs: Any) -> None:
        kwargs.pop("use_cuda", None)
        initialise(profiler, *args, **kwargs | {"use_device": None, "use_cpu": True})

    return initialised


def _refusing(cause: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: log.refuse(f"{cause}; record a real run, and predict from its trace")


def pretend_cuda(patches: Patches, card: Card, gpus: int) -> None:
    major, minor = card.capability
    properties = SimpleNamespace(
        name=card.name,
        major=major,
        minor=minor,
        total_memory=card.memory_bytes,
        multi_processor_count=card.sm_count,
        warp_size=32,
        max_threads_per_multi_processor=2048,
        # Libraries multiply these two for the bandwidth. The clock is in kHz, with two transfers a tick.
        memory_bus_width=_BUS_BITS,
        memory_clock_rate=card.bytes_per_second * 8 // (2000 * _BUS_BITS),
    )
    answers = {
        **dict.fromkeys(_DO_NOTHING),
        **dict.fromkeys(("is_available", "is_initialized"), True),
        **dict.fromkeys(("is_bf16_supported", "is_tf32_supported"), major >= 8),
        **dict.fromkeys(("current_device", *private.GPU_SWITCHES), 0),
        "device_count": gpus,
        "get_device_name": card.name,
        "get_device_capability": card.capability,
        "get_device_properties": properties,
        "get_rng_state_all": [_rng_state()] * gpus,
        "memory_summary": "",
        "memory_snapshot": [],
        "get_arch_list": [f"sm_{major}{minor}"],
    }
    functions: dict[str, Any] = {
        **{name: _answer(value) for name, value in answers.items()},
        **dict.fromkeys(("memory_allocated", "memory_reserved"), lambda device=None: log.gpu_bytes),
        **dict.fromkeys(
            ("max_memory_allocated", "max_memory_reserved"), lambda device=None: log.most_gpu_bytes
        ),
        "memory_stats": _memory_stats,
        "mem_get_info": lambda device=None: (card.memory_bytes - log.gpu_bytes, card.memory_bytes),
        "synchronize": lambda device=None: log.wait(),
        "set_device": is_gpu,
        "get_rng_state": _rng_state,
        **STREAM_FUNCTIONS,
    }
    for name in ("get_device_name", "get_device_capability", "get_device_properties", "mem_get_info"):
        functions[name] = _about_the_card(functions[name])
    for name, function in functions.items():
        for module in (torch.cuda, torch.cuda.random, torch.cuda.memory):
            if module is torch.cuda or name in vars(module):
                patches.replace(module, name, function)
    accelerator = {name: functions[name] for name in vars(torch.accelerator) if name in functions}
    accelerator |= {"current_accelerator": _answer(torch.device("cuda")), "current_device_index": _answer(0)}
    for name, function in accelerator.items():
        patches.replace(torch.accelerator, name, function)
    patches.replace(*private.CUDA_INIT_SLOT, _answer(None))
    for name in ("start", "stop"):
        patches.replace(torch.cuda.profiler, name, _answer(None))
    for name in ("range_push", "range_pop", "mark"):
        patches.replace(torch.cuda.nvtx, name, _answer(0))
    patches.wrap(torch.autograd.profiler.profile, "__init__", _on_the_host)
    patches.replace(
        torch.backends.cudnn, "is_acceptable", _answer(False)
    )  # Then RNNs don't repack their weights.
    patches.replace(torch, "Generator", Generator)
    patches.replace(torch, "Event", functions["Event"])
    if torch.version.cuda is None:  # Libraries read it to tell whether TF32 and bfloat16 can be used.
        patches.replace(torch.version, "cuda", _CUDA_VERSION)
    patches.wrap(*private.LOADER_ITERATOR_SLOT, _in_this_process)
    module_name, name = private.FOREACH_DEVICES
    patches.replace(sys.modules[module_name], name, _answer(["cuda", "cpu"]))
    # Its one op hides the products, and its nested tensors need values.
    torch.backends.mha.set_fastpath_enabled(False)
