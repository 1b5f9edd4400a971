"""Which peaks apply to a trace's device: the user's choice, an exact name, or what the trace records."""

import difflib
import math
import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from pyprof.model.device import Device
from pyprof.model.errors import UsageError
from pyprof.model.tables import Gpu
from pyprof.prof.hardware.derived import MIG, from_architecture, recorded_bandwidth, share_of
from pyprof.prof.hardware.device_file import read_devices

_LEAST_SIMILARITY = 0.75  # for a name to be suggested; it allows one wrong character in four
_SAME_CHIP = 0.1  # Rates this close, in logarithms, are one chip's at another clock.
_SAME_MEMORY = 0.1  # The driver and error correction take up to this share.
_MEMORY_WEIGHT = 0.05  # of the bandwidth beside a rate, in how far apart two GPUs are


@cache
def known_devices() -> tuple[Device, ...]:
    return read_devices(Path(__file__).with_name("devices.yaml"))


def chosen_devices(choice: str | None, option: str = "--device") -> tuple[Device, ...]:
    """What `--device NAME|FILE.yaml` stands for."""
    if choice is None:
        return ()
    if choice.lower().endswith((".yaml", ".yml")):
        return read_devices(choice)
    wanted = _simplified(choice)
    named = [device for device in known_devices() if _simplified(device.name) == wanted] or [
        device for device in known_devices() if wanted in map(_simplified, device.device_names)
    ]
    if device := _by_memory(named, None):
        return (device,)
    if os.path.isfile(choice):
        return read_devices(choice)
    names = [device.name for device in known_devices()]
    similar = (
        [device.name for device in named]
        or [name for name in names if wanted and wanted in _simplified(name)]
        or difflib.get_close_matches(choice.upper(), names, cutoff=_LEAST_SIMILARITY)
    )
    raise UsageError(f"{option} {choice}: name a .yaml file, or one of: {', '.join(similar or names)}")


def target_devices(choices: Iterable[str]) -> list[Device]:
    """The GPUs that the values of `--on` stand for, each once."""
    targets: list[Device] = []
    for choice in choices:
        gpus = [device for device in chosen_devices(choice, "--on") if device.kind == "gpu"]
        if not gpus:
            raise UsageError(f"--on {choice}: it describes no GPU")
        for gpu in gpus:
            if not (gpu.gb_per_s and "float32" in gpu.vector):
                raise UsageError(
                    f"--on {choice}: the {gpu.name} needs a known bandwidth and float32 vector rate"
                )
            if not gpu.memory_gb and (size := re.search(r"(\d+)GB$", choice, re.IGNORECASE)):
                gpu = replace(gpu, memory_gb=int(size[1]))
            if gpu not in targets:
                targets.append(gpu)
    return targets


def described_device(gpu: Gpu, choice: str | None) -> Device | None:
    """`find_device`, with what the trace adds to a derived or a user's device."""
    device = find_device(gpu, choice)
    return device and replace(
        device,
        sm_count=device.sm_count or gpu.sm_count,
        compute_capability=device.compute_capability or gpu.compute_capability,
    )


def find_device(gpu: Gpu | None, device: str | None = None) -> Device | None:
    """The peaks of a GPU, or of the CPU if `gpu` is None. `device` is the value of `--device`."""
    return match_device(gpu, chosen_devices(device))


def match_device(gpu: Gpu | None, chosen: tuple[Device, ...]) -> Device | None:
    candidates = [device for device in chosen if device.kind == ("gpu" if gpu else "cpu")]
    if len(candidates) == 1:
        return candidates[0]
    if gpu is None:
        return None
    if own := _named(gpu, candidates):
        return own
    if known := _named(gpu, known_devices()):
        return replace(known, gb_per_s=known.gb_per_s or recorded_bandwidth(gpu))
    if not gpu.name and len(alike := _with_its_sizes(gpu)) == 1:
        return alike[0]
    wholes = _variants(MIG.sub("", gpu.name), known_devices())
    return (share_of(wholes[0], gpu) if len(wholes) == 1 else None) or from_architecture(gpu)


def _with_its_sizes(gpu: Gpu) -> list[Device]:
    """Some recorders leave the name out. The listed devices with its SM count, capability and memory."""
    memory_gb = (gpu.memory_bytes or 0) / 2**30
    return [
        device
        for device in known_devices()
        if device.name in lookalikes(gpu)
        and math.isclose(device.memory_gb or -1, memory_gb, rel_tol=_SAME_MEMORY)
    ]


def lookalikes(gpu: Gpu) -> list[str]:
    """The names of listed devices with the same SM count and capability, to suggest to the user."""
    return [
        device.name
        for device in known_devices()
        if gpu.sm_count
        and (device.sm_count, device.compute_capability) == (gpu.sm_count, gpu.compute_capability)
    ]


def nearest_listed(device: Device) -> Device:
    """The listed GPU that is most like this one."""

    def distance(listed: Device) -> tuple[bool, float]:
        # Variants of one chip differ most in their memory, so that only settles a tie.
        memory = _MEMORY_WEIGHT * abs(math.log((device.gb_per_s or 1) / (listed.gb_per_s or 1)))
        is_other_generation = device.compute_capability not in (None, listed.compute_capability)
        return is_other_generation, sum(_differences(device, listed)) + memory

    return min(known_devices(), key=distance)


def completed(device: Device) -> Device:
    """What a device file leaves out is taken from a listed GPU with the same rates, if there is one.

    Calibrated rates were measured under the power limit, so those stay as they are.
    """
    if (
        device.kind == "cpu"
        or device.attainable
        or (device.compute_capability and device.sm_count and device.watts)
    ):
        return device
    twin = nearest_listed(device)
    if not device.matrix or max(_differences(device, twin)) > _SAME_CHIP:
        return device
    return replace(
        device,
        compute_capability=device.compute_capability or twin.compute_capability,
        device_names=device.device_names or twin.device_names,  # they tell the maker
        sm_count=device.sm_count or twin.sm_count,
        watts=device.watts or twin.watts,
    )


def _differences(device: Device, listed: Device) -> list[float]:
    pairs = [
        (device.vector.get("float32"), listed.vector.get("float32")),
        (device.sm_count, listed.sm_count),
        *((rate, listed.matrix.get(dtype, 1)) for dtype, rate in device.matrix.items()),
    ]
    return [abs(math.log(own / other)) for own, other in pairs if own and other]


def _simplified(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _variants(name: str, devices: Iterable[Device]) -> list[Device]:
    """The devices that go by this name. Older drivers leave `NVIDIA` out of it."""
    wanted = name.strip().removeprefix("NVIDIA ")
    return [
        device
        for device in devices
        if name == device.name or wanted in (known.removeprefix("NVIDIA ") for known in device.device_names)
    ]


def _named(gpu: Gpu, devices: Iterable[Device]) -> Device | None:
    """A partition or a variant keeps its product's name, so a recorded SM count must agree too."""
    matches = [
        device
        for device in _variants(gpu.name, devices)
        if not gpu.sm_count or device.sm_count in (None, gpu.sm_count)
    ]
    return _by_memory(matches, gpu.memory_bytes)


def _by_memory(variants: list[Device], memory_bytes: int | None) -> Device | None:
    """The variant whose memory is closest to that size. Without a size it is the first, the most common one."""
    if len({device.memory_gb for device in variants}) > 1 and all(device.memory_gb for device in variants):
        wanted = memory_bytes / 2**30 if memory_bytes else variants[0].memory_gb or 0
        return min(variants, key=lambda device: abs((device.memory_gb or 0) - wanted))
    return variants[0] if len(variants) == 1 else None
