"""Derives the peaks of an unlisted GPU, as a share of a listed one or from its SM count and clock."""

import re

from msgspec import Struct

from pyprof.model.device import Device, RateType
from pyprof.model.tables import Gpu
from pyprof.prof.datafiles import load_data

# `NVIDIA A100-SXM4-40GB MIG 3g.20gb`. With `1c.` before it, the slice's SMs are split again.
MIG = re.compile(r"\s+MIG\s+(?:(\d)c\.)?(\d)g\.(\d{1,4})gb\S*$")


class _Architecture(Struct):
    capabilities: list[str]
    names: str = ""  # a pattern
    vector: dict[RateType, int] = {}
    matrix: dict[RateType, int] = {}


def share_of(whole: Device, gpu: Gpu) -> Device | None:
    """The peaks of a partition of a GPU. Its rates follow its SMs, and a MIG slice's bandwidth its memory."""
    mig = MIG.search(gpu.name)
    can_be_sliced = whole.compute_capability in ("8.0", "9.0", "10.0", "10.3") and "AMD" not in gpu.name
    compute_slices, memory_slices = (4, 4) if whole.name == "A30" else (7, 8)
    if gpu.sm_count and whole.sm_count and gpu.sm_count < whole.sm_count:
        compute, basis = gpu.sm_count / whole.sm_count, f"{gpu.sm_count} of the {whole.sm_count:g} SMs"
    elif mig:
        slices = int(mig[1] or mig[2])
        compute, basis = slices / compute_slices, f"{slices}/{compute_slices} of the SMs"
    else:
        return None
    if not compute or not (mig or can_be_sliced or "AMD" in gpu.name):
        return None
    bandwidth, memory_gb = None, int(mig[3]) if mig else (gpu.memory_bytes or 0) / 2**30
    if can_be_sliced and whole.memory_gb and whole.gb_per_s and memory_gb:
        slices = min(max(round(memory_gb / whole.memory_gb * memory_slices), 1), memory_slices)
        bandwidth = whole.gb_per_s * slices / memory_slices
        basis += f" and {slices}/{memory_slices} of the memory"
    return Device(
        gpu.name,
        gb_per_s=bandwidth,
        vector_tflops={dtype: rate * compute for dtype, rate in whole.vector_tflops.items()},
        matrix_tflops={dtype: rate * compute for dtype, rate in whole.matrix_tflops.items()},
        source=f"its having {basis} of the {whole.name}",
    )


def recorded_bandwidth(gpu: Gpu) -> float | None:
    return gpu.bytes_per_second and gpu.bytes_per_second / 1e9


def from_architecture(gpu: Gpu) -> Device | None:
    # AMD's capabilities collide with NVIDIA's, and a slice may be recorded with the whole GPU's bandwidth.
    cycles = 0 if "AMD" in gpu.name else (gpu.sm_count or 0) * (gpu.clock_hz or 0)
    name, bandwidth = gpu.name or "an unnamed GPU", None if MIG.search(gpu.name) else recorded_bandwidth(gpu)
    for entry in load_data("hardware/architectures.yaml", list[_Architecture]) if cycles else ():
        if gpu.compute_capability in entry.capabilities and re.search(entry.names, gpu.name):
            return Device(
                name,
                gb_per_s=bandwidth,
                vector_tflops={dtype: rate * cycles / 1e12 for dtype, rate in entry.vector.items()},
                matrix_tflops={dtype: rate * cycles / 1e12 for dtype, rate in entry.matrix.items()},
                source=f"its architecture and its {gpu.sm_count} SMs at {(gpu.clock_hz or 0) / 1e9:.3g} GHz",
            )
    return Device(name, gb_per_s=bandwidth, source="the bandwidth in the trace") if bandwidth else None
