"""`torch.device(0)`, which torch refuses where it has no accelerator."""

from typing import Any

import torch

from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches

_Device = torch.device


class _StandingForDevice(type):
    """Torch's class can't be changed or inherited from. This one passes for it, even as a key in a table of types."""

    def __call__(cls, *args: Any, **kwargs: Any) -> torch.device:
        if len(args) == 1 and not kwargs and isinstance(args[0], int):
            return _Device("cuda", args[0])
        return _Device(*args, **kwargs)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _Device)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or subclass is _Device

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is _Device

    def __hash__(cls) -> int:
        return hash(_Device)

    def __getattr__(cls, name: str) -> Any:
        return getattr(_Device, name)


def take_numbers_for_devices(patches: Patches) -> None:
    device = _StandingForDevice("device", (), {"__module__": "torch"})
    patches.replace(torch, "device", device)
    private.script_as(device, "aten::device")
