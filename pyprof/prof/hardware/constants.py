"""Chooses a GPU's constants for the model of attainable time: its own, its family's, or the common ones."""

import re
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from pyprof.model.device import Device
from pyprof.prof.datafiles import load_data
from pyprof.prof.hardware.devices import completed

Constants = dict[str, float]


class Family(Struct, frozen=True):
    name: str = ""
    maker: str = ""
    capabilities: tuple[str, ...] = ()
    cache_mb: float = 6


class Fitted(Struct):
    source: str
    constants: Constants  # those that differ from the level above


class Table(Struct):
    common: Fitted
    families: dict[str, Fitted] = {}
    devices: dict[str, Fitted] = {}


class Chosen(NamedTuple):
    constants: Constants
    level: str  # calibrated, device, family or common


@cache
def shipped_table() -> Table:
    return load_data("hardware/attainable.yaml", Table)


@cache
def _families() -> list[Family]:
    return load_data("hardware/families.yaml", list[Family])


def maker_of(device: Device) -> str:
    names = " ".join((device.name, *device.device_names))
    return "AMD" if re.search(r"AMD|Radeon|\bMI\d", names) else "NVIDIA"


def family_of(device: Device) -> Family:
    maker, capability = maker_of(device), device.compute_capability
    return next((f for f in _families() if f.maker == maker and capability in f.capabilities), Family())


def constants_for(device: Device, table: Table | None = None) -> Chosen:
    table, device = table or shipped_table(), completed(device)
    constants, level = dict(table.common.constants), "common"
    family, own = table.families.get(family_of(device).name), table.devices.get(device.name)
    levels = {"family": family and family.constants, "device": own and own.constants}
    for name, found in (levels | {"calibrated": device.attainable}).items():
        if found:
            constants, level = constants | {str(key): value for key, value in found.items()}, name
    return Chosen(constants, level)


def constants_origin(device: Device) -> str:
    """Where the device's constants come from, as the end of a sentence that starts "its constants are"."""
    return {
        "calibrated": "calibrated",
        "device": "fitted to timings of it",
        "family": f"those of the {family_of(completed(device)).name} family",
        "common": "those common to all GPUs",
    }[constants_for(device).level]
