"""Says where a GPU's constants come from."""

from pyprof.model.device import Device
from pyprof.prof.hardware.constants import constants_for, family_of
from pyprof.prof.hardware.devices import completed


def constants_origin(device: Device) -> str:
    """Where the device's constants come from, as the end of a sentence that starts "its constants are"."""
    return {
        "calibrated": "calibrated",
        "device": "fitted to timings of it",
        "family": f"those of the {family_of(completed(device)).name} family",
        "common": "those common to all GPUs",
    }[constants_for(device).level]
