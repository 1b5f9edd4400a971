"""What a trace's header says of its devices and process groups."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pyprof.model.collectives import WORLD_SIZE, is_backend_range
from pyprof.model.tables import Gpu
from pyprof.parse.events import RangeText
from pyprof.parse.readers.kineto.columns import whole_number
from pyprof.parse.readers.kineto.trace_json import Header

_MOST_DEVICES = 4096  # bounds the work on a damaged header


def with_group_size(texts: list[RangeText], distributed: dict[str, Any]) -> list[RangeText]:
    """Add the process group's size to collectives. Their ranges name no group, so all groups must have one size."""
    listed = distributed.get("pg_config")
    groups = [group for group in listed if isinstance(group, dict)] if isinstance(listed, list) else []
    key = "Group size" if groups else WORLD_SIZE
    sizes = {whole_number(group.get("pg_size")) for group in groups} or {
        whole_number(distributed.get("world_size"))
    }
    if len(sizes) > 1 or not (size := sizes.pop()):
        return texts
    return [
        text._replace(signature=replace(text.signature, extra=(*text.signature.extra, (key, size))))
        if text.signature and is_backend_range(text.name) and text.signature.fact(key) is None
        else text
        for text in texts
    ]


def gpu_finder(headers: list[Header]) -> tuple[Callable[[int | None], str | None], bool]:
    """Return a function from a device's number to its `Gpu.encode()`, and whether the machine has any GPU."""
    lists = (devices for header in headers for devices in (header.devices, header.old_devices))
    listed = [
        (whole_number(device.get("id", position)), _gpu(device))
        for devices in lists
        if isinstance(devices, list)
        for position, device in enumerate(devices[:_MOST_DEVICES])
        if isinstance(device, dict)
    ]

    def find(number: int | None) -> str | None:
        # ROCm can number a kernel's device after the CPUs, and a merged trace lists every machine's device 0.
        fitting = [gpu for its_number, gpu in listed if its_number == number] or [gpu for _, gpu in listed]
        return fitting[-1].encode() if len({gpu.name for gpu in fitting}) == 1 else None

    return find, bool(listed)


def _gpu(device: dict[str, Any]) -> Gpu:
    return Gpu.recorded(
        name=device.get("name"),
        sm_count=whole_number(device.get("numSms")),
        capability=(whole_number(device.get("computeMajor")), whole_number(device.get("computeMinor"))),
        memory_bytes=whole_number(device.get("totalGlobalMem")),
    )
