"""Runs the few ops that would give another result under any dispatch mode with ours removed.

These ops check for a mode before they reach it. So each gets a kernel for the `PythonTLSSnapshot` key, which comes
before autocast and autograd, and which an op passes only if there is a mode or a tensor subclass.

Another thread may be inside such a kernel at any time, so they are never removed. They pass on every call in which
our mode is not the only one.
"""

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import FrameType
from typing import Any

import torch
from torch import DispatchKey, DispatchKeySet
from torch.library import Library, fallthrough_kernel

from pyprof.nvtx import private
from pyprof.nvtx.markers.arguments import tensors_in
from pyprof.nvtx.markers.calls import Op, calls
from pyprof.nvtx.markers.dispatch import MODE, describe, is_only_mode, place_mode
from pyprof.nvtx.markers.ranges import close_nothing
from pyprof.nvtx.private import DisableTorchFunction, OpOverload, has_own_dispatch, never_compiled

Condition = Callable[[torch.Tensor], bool]  # It is asked of an op's first argument.
_KEY = "PythonTLSSnapshot"
_BELOW_KEY = private.keys_after(DispatchKey.PythonTLSSnapshot)
_KEY_THEN_KERNEL = DispatchKeySet(DispatchKey.PythonTLSSnapshot) | DispatchKeySet(DispatchKey.CPU)
_NEW_NODES = Op("nodes", is_scope=True)


def _always(first: torch.Tensor) -> bool:
    return True


def _is_under_autocast(first: torch.Tensor) -> bool:
    device = first.device.type
    return torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)


def _needs_gradient(first: torch.Tensor) -> bool:
    return first.requires_grad and torch.is_grad_enabled()


def _needs_complex_gradient(first: torch.Tensor) -> bool:
    return first.is_complex() and _needs_gradient(first)


# Under a mode, their backward does not refuse a loss that depends on the phase of complex vectors.
_CHECKED_IN_BACKWARD: dict[str, Condition] = {
    "linalg_eig": _needs_gradient,
    "_linalg_eigh": _needs_complex_gradient,
    "_linalg_svd": _needs_complex_gradient,
}
_OPS: dict[str, Condition] = {
    **_CHECKED_IN_BACKWARD,
    # `out` would be left unwritten.
    "linalg_matrix_rank.out": _always,
    "linalg_matrix_rank.out_tol_tensor": _always,
    "linalg_matrix_rank.atol_rtol_float_out": _always,
    "linalg_matrix_rank.atol_rtol_tensor_out": _always,
    # Its products would escape autocast.
    "linalg_pinv.atol_rtol_tensor": _is_under_autocast,
    "linalg_pinv.atol_rtol_tensor_out": _is_under_autocast,
    # These would take another algorithm.
    "ctc_loss.Tensor": _always,
    "linalg_svdvals": _always,
    "linalg_eigvals": _always,
    "linalg_eigvalsh": _always,
}
_FFT_OUT = ("fft_hfft2.out", "fft_ihfft2.out", "fft_hfftn.out", "fft_ihfftn.out")


@cache
def register_kernels() -> tuple[Library, Library]:
    """Register our kernels, once. The cache keeps the libraries, and so the kernels, alive."""
    ours, aten = Library("pyprof", "FRAGMENT"), Library("aten", "IMPL")
    ours.define("with_snapshot() -> ()")
    ours.impl("with_snapshot", _run_waiting_call, "CPU")
    for name, condition in _OPS.items():
        aten.impl(name, _kernel(name, condition), _KEY, with_keyset=True)
    if private.FFT_OUT_IS_MISTAKEN:  # Then only their parts reach the mode.
        for name in _FFT_OUT:
            aten.impl(name, fallthrough_kernel, _KEY)
            aten.impl(name, fallthrough_kernel, "Python")
    return ours, aten


def _kernel(name: str, condition: Condition) -> Callable[..., Any]:
    func = private.aten(name)
    op = describe(func)

    @never_compiled
    def kernel(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        with DisableTorchFunction():
            is_wanted = _is_ours_alone((*args, *kwargs.values())) and condition(args[0])
        if not is_wanted:
            return _pass_on(func, keys, args, kwargs)
        with DisableTorchFunction():
            result = _run_whole(func, op, args, kwargs, sys._getframe().f_back)
            if name in _CHECKED_IN_BACKWARD and result[0].grad_fn:
                result[0].grad_fn.register_prehook(_leave_node_unmarked)
        return result

    return kernel


def _is_ours_alone(values: Sequence[Any]) -> bool:
    """Whether only our mode changes the op's path. With another mode or a subclass, it changes without us too."""
    if not is_only_mode() or private.are_transforms_active():
        return False
    return not any(has_own_dispatch(type(tensor)) for tensor in tensors_in(values))


def _run_whole(
    func: OpOverload, op: Op, args: Sequence[Any], kwargs: Mapping[str, Any], caller: FrameType | None
) -> Any:
    """Run an op without our mode, inside one marker. Its parts get none."""
    is_traced = torch.jit.is_tracing()  # Reading a shape would become part of the trace.
    close = close_nothing if is_traced else calls.open(op, args, kwargs, caller)
    first_node = private.next_sequence_number()
    private.pop_mode()
    try:
        return private.native_call_of(func)(*args, **kwargs)
    except Exception:
        calls.note_exception()
        raise
    finally:
        private.push_mode(MODE)
        close()
        if private.next_sequence_number() > first_node:  # The next op's marker would claim them.
            calls.open(_NEW_NODES, (), {}, caller)()


@never_compiled
def _leave_node_unmarked(gradients: object) -> None:
    place_mode(False)  # Autograd puts the thread's modes back after each node.


class _Waiting(threading.local):
    call: Callable[[], None]


_waiting = _Waiting()


def _pass_on(func: OpOverload, keys: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Continue a call as if our kernel were not there.

    Ours has replaced torch's own kernel for the key, which takes a snapshot that modes need. An empty op of ours
    still reaches that kernel, so the call continues from inside that op.
    """
    results = []
    _waiting.call = lambda: results.append(func.redispatch(keys & _BELOW_KEY, *args, **kwargs))
    torch.ops.pyprof.with_snapshot.default.redispatch(_KEY_THEN_KERNEL)
    return results.pop()


@never_compiled
def _run_waiting_call() -> None:
    vars(_waiting).pop("call")()
