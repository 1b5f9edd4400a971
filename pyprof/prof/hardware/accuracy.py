"""The prediction errors that benchmarks/prediction.py measured, and which of them applies to a prediction."""

from functools import cache

from msgspec import Struct

from pyprof.model.device import Device
from pyprof.prof.datafiles import load_data
from pyprof.prof.hardware.constants import constants_for, family_of, shipped_table


class KnownError(Struct, frozen=True):
    """The error in the summed GPU time, as a fraction of the measured time."""

    mean: float
    worst: float
    cases: int
    basis: str  # what the cases were

    def __str__(self) -> str:
        return f"{self.mean:.0%} on average and {self.worst:.0%} at worst, in {self.cases} {self.basis}"


@cache
def _errors() -> dict[str, KnownError]:
    return load_data("hardware/errors.yaml", dict[str, KnownError])


def error_of_transfer() -> KnownError:
    """The error of predicting a trace's times on another GPU."""
    return _errors()["transfer"]


def error_of_model(device: Device, on_matrix_cores: bool) -> KnownError:
    """The error of times from the model alone. `on_matrix_cores` says that most products are 16-bit or TF32."""
    if on_matrix_cores:
        return _errors()["narrow"]
    return _errors()["fitted" if device.name in timed_in_float32() else "unseen"]


def timed_in_float32() -> set[str]:
    return {name for name, own in shipped_table().devices.items() if "latencies" in own.source}


def constants_origin(device: Device) -> str:
    """Where the device's constants come from, as the end of a sentence that starts "its constants are"."""
    return {
        "calibrated": "calibrated",
        "device": "fitted to timings of it",
        "family": f"those of the {family_of(device).name} family",
        "common": "those common to all GPUs",
    }[constants_for(device).level]
