"""A GPU's autocast rules, put in the place of the CPU's."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch

from pyprof.nvtx import private
from pyprof.nvtx.markers.arguments import tensors_in
from pyprof.nvtx.patching import Patches
from pyprof.pretend.gpu.results import mapped

# Torch says which ops have a rule, but not which rule. Any that is in none of these lists runs in float32.
_NARROWED = """
    _convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d
    convolution cudnn_convolution cudnn_convolution_transpose prelu addmm addmv addr matmul einsum mm mv
    linalg_vecdot linear addbmm baddbmm bmm chain_matmul linalg_multi_dot _thnn_fused_lstm_cell
    _thnn_fused_gru_cell lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell _scaled_dot_product_flash_attention
    scaled_dot_product_attention
""".split()  # noqa: SIM905
_WIDEST = """
    addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add
""".split()  # noqa: SIM905
_TOLD_THE_TYPE = frozenset(["prod", "softmax", "log_softmax", "cumprod", "cumsum", "sum"])
_OWN_KEY = torch.DispatchKeySet(torch.DispatchKey.AutocastCPU)
_cast_weights: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}


def _is_eligible(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.dtype is not torch.float64


def _cast(dtype: torch.dtype, tensor: torch.Tensor) -> torch.Tensor:
    if not _is_eligible(tensor) or tensor.dtype is dtype:
        return tensor
    is_weight = tensor.dtype is torch.float32 and tensor.requires_grad and tensor.is_leaf
    if not (is_weight and torch.is_autocast_cache_enabled() and not private.is_view(tensor)):
        return tensor.to(dtype)
    if id(tensor) not in _cast_weights:
        _cast_weights[id(tensor)] = tensor, tensor.to(dtype)
    return _cast_weights[id(tensor)][1]


def _run(op: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    with private.ExcludeKeys(_OWN_KEY):
        if name in _TOLD_THE_TYPE:
            given = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.dtype)]
            if _is_eligible(args[0]) and not given:
                kwargs["dtype"] = torch.float32
            return op(*args, **kwargs)
        dtype = torch.get_autocast_dtype("cpu") if name in _NARROWED else torch.float32
        if name in _WIDEST:
            dtypes = (tensor.dtype for tensor in tensors_in(args) if _is_eligible(tensor))
            dtype = reduce(torch.promote_types, dtypes, torch.get_autocast_dtype("cpu"))
        return op(*mapped(args, torch.Tensor, partial(_cast, dtype)), **kwargs)


def _for_the_cpu_too(setter: Callable[..., None]) -> Callable[..., None]:
    def set_both(*args: Any) -> None:
        setter(*args)
        if len(args) == 1 or args[0] == "cuda":
            setter("cpu", args[-1])

    return set_both


def use_gpu_autocast(library: torch.library.Library, patches: Patches) -> None:
    on_gpu = set(private.ops_with_kernel_for("AutocastCUDA"))
    for full_name in sorted(on_gpu.union(private.ops_with_kernel_for("AutocastCPU"))):
        if full_name.startswith("aten::"):
            name = full_name.removeprefix("aten::")
            rule = partial(_run, private.aten(name), name.partition(".")[0])
            library.impl(
                name, rule if full_name in on_gpu else torch.library.fallthrough_kernel, "AutocastCPU"
            )
    patches.wrap(torch, "set_autocast_enabled", _for_the_cpu_too)
    patches.wrap(torch, "set_autocast_dtype", _for_the_cpu_too)
    patches.replace(torch, "clear_autocast_cache", _cast_weights.clear)
