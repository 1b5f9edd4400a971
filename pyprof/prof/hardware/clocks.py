"""The clock that a device's peak rates assume."""

import re

from msgspec import Struct

from pyprof.model.device import Device
from pyprof.prof.datafiles import load_data


class _PerCycle(Struct):
    """An entry of architectures.yaml: the FLOPs of one SM in one cycle."""

    capabilities: list[str]
    names: str = ""  # a pattern
    vector: dict[str, int] = {}
    matrix: dict[str, int] = {}


def clock_of_peak(device: Device, gpu_name: str, on_tensor_cores: bool) -> float | None:
    """In Hz. A vendor can quote the tensor cores' rate at a lower clock than the others', as for the H100."""
    for entry in load_data("hardware/architectures.yaml", list[_PerCycle]):
        if device.compute_capability in entry.capabilities and re.search(entry.names, gpu_name):
            rates = [(device.vector.get("float32"), entry.vector.get("float32"))]
            if on_tensor_cores:
                rates.insert(0, (device.matrix.get("float16"), entry.matrix.get("float16")))
            for peak, per_cycle in rates:
                if peak and per_cycle and device.sm_count:
                    return peak / per_cycle / device.sm_count
    return None
