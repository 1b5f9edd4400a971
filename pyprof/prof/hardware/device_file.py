"""The YAML file that holds devices' peak rates. `docs/devices.md` is its specification."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, get_args

import msgspec
import yaml
from msgspec import Meta, Struct

from pyprof.model.device import Amount, Constant, Device, RateType
from pyprof.model.errors import InputError
from pyprof.prof.datafiles import parse_yaml

VERSION = 3  # Version 2 is the same without `links`, and version 1 also lacks `watts` and `attainable`.
_LARGEST_FILE = 1 << 20  # The built-in table is 30 kB, so a file above this is something else.
_NUMBERS = (
    *("version", "sm_count", "memory_gb", "gb_per_s", "watts"),
    *("host_gb_per_s", "peer_gb_per_s", "peers", "gpus_per_node", "network_gbit_per_s"),
    *get_args(RateType),
    *get_args(Constant),
)
_OTHER_SPELLINGS = {
    "float64": "fp64 f64 double",
    "float32": "fp32 f32 float single",
    "tf32": "tfloat32 tensorfloat32",
    "float16": "fp16 f16 half",
    "bfloat16": "bf16",
    "float8": "fp8 f8 e4m3 float8_e4m3fn",
    "float4": "fp4 f4 nvfp4 mxfp4 float4_e2m1fn_x2",
    "int8": "i8",
}
_RATE_TYPES = {word: name for name, others in _OTHER_SPELLINGS.items() for word in (name, *others.split())}


def _usual_spelling(key: str) -> str:
    return _RATE_TYPES.get(key.lower().removeprefix("torch."), key)


class _Versioned(Struct):
    version: Amount


class _File(_Versioned, forbid_unknown_fields=True):
    # YAML aliases let a small file expand without end. This limit, and that on `device_names`, prevent it.
    devices: Annotated[tuple[Device, ...], Meta(min_length=1, max_length=10_000)]

    def __post_init__(self) -> None:
        if sum(device.kind == "cpu" for device in self.devices) > 1:
            raise ValueError("a file can describe only one CPU")


def read_devices(path: str | Path) -> tuple[Device, ...]:
    """Read a device file. A mistake in it raises an InputError that says where it is."""
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST_FILE + 1)
        if len(data) > _LARGEST_FILE:
            raise InputError(path, "is larger than 1 MB, so it is not a device file")
        document = parse_yaml(data, _NUMBERS, _usual_spelling)
        if document is None:
            raise InputError(path, "the device file is empty")
        if (version := msgspec.convert(document, _Versioned).version) > VERSION:
            raise InputError(path, f"version {version:g} needs a newer pyprof")
        return msgspec.convert(document, _File).devices
    except OSError as error:
        raise InputError(path, f"cannot read the device file: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(path, f"{place}not valid YAML: {error.problem}") from error
    except yaml.YAMLError as error:
        raise InputError(path, "is not text, so it is not a device file") from error
    except msgspec.ValidationError as error:
        raise InputError(path, f"{error}; docs/devices.md lists the keys and their units") from error


def devices_as_yaml(devices: Iterable[Device]) -> str:
    document = msgspec.to_builtins(_File(VERSION, tuple(devices)))
    return yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=110)
