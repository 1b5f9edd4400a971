"""Trains on torch's PrivateUse1 device, whose backward passes run on a thread of their own, as CUDA's do.

The device's memory is the host's under another name, and its kernels are the CPU's. Each leaves a range
called `launch` where a GPU's would be launched. Prints the weights' hash, and how many threads ran kernels.

Given a folder, it trains twice more under `pyprof.profile`, and saves the traces there.
"""

import ctypes
import hashlib
import sys
import threading

import torch
from torch import nn
from torch.utils._pytree import tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend
from torch.utils.checkpoint import checkpoint
from torch.utils.dlpack import from_dlpack, to_dlpack

DEVICE = "toy"
DLPACK_CPU, DLPACK_OTHER = 1, 12
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
threads = set()


def relabelled(tensor, device_type):
    capsule = to_dlpack(tensor)
    # A DLTensor begins with its data's address, and then its device's type.
    ctypes.c_int32.from_address(capsule_pointer(capsule, b"dltensor") + 8).value = device_type
    return from_dlpack(capsule)


def on_host(tensor):
    return tensor if tensor.is_cpu else relabelled(tensor, DLPACK_CPU)


def kernel(op, *args, **kwargs):
    threads.add(threading.get_ident())
    if "device" in kwargs:
        kwargs["device"] = "cpu"
    host_args, host_kwargs = tree_map_only(torch.Tensor, on_host, (args, kwargs))
    if not op.is_view and "empty" not in op.name():
        with torch._C._profiler._RecordFunctionFast("launch"):
            pass
    if op is torch.ops.aten._copy_from.default:
        host_args[1].copy_(host_args[0])
        return args[1]
    result = op(*host_args, **host_kwargs)
    if op._schema.is_mutable:
        return kwargs.get("out", args[0])
    return tree_map_only(torch.Tensor, lambda tensor: relabelled(tensor, DLPACK_OTHER), result)


_setup_privateuseone_for_python_backend(DEVICE)
torch.get_device_module(DEVICE).get_amp_supported_dtype = lambda: [torch.float16]  # Checkpointing asks.
fallback, aten = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
fallback.fallback(kernel, "PrivateUse1")
# Torch would otherwise make each of these from an empty tensor and an `out=` form.
for name in ("mm", "addmm", "add.Tensor", "mul.Tensor", "sum.dim_IntList", "threshold_backward"):
    packet, _, overload = name.partition(".")
    op = getattr(getattr(torch.ops.aten, packet), overload or "default")
    aten.impl(name, lambda *args, op=op, **kwargs: kernel(op, *args, **kwargs), "PrivateUse1")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(16, 32, bias=False)
        self.middle = nn.Linear(32, 24, bias=False)
        self.down = nn.Linear(24, 8, bias=False)

    def forward(self, x):
        x = self.up(x).relu()
        x = checkpoint(self.middle, x, use_reentrant=True, preserve_rng_state=False)
        return self.down(x)


def train(end_step):
    torch.default_generator.manual_seed(0)
    net, x = Net().to(DEVICE), torch.randn(4, 16).to(DEVICE)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for _ in range(6):
        optimizer.zero_grad()
        net(x).sum().backward()
        optimizer.step()
        end_step()
    return hashlib.sha256(
        b"".join(each.detach().cpu().numpy().tobytes() for each in net.parameters())
    ).hexdigest()


if __name__ == "__main__":
    print("=>", train(lambda: None), len(threads))
    if len(sys.argv) > 1:
        import pyprof

        for skip in (0, 3):
            with pyprof.profile(f"{sys.argv[1]}/skip-{skip}.json", skip=skip, steps=2) as recording:
                print("=>", train(recording.step), len(threads))
