"""What a kernel's name shows of the part of a step that it belongs to. Linking and pricing both ask."""

import re
from enum import IntEnum
from functools import lru_cache


class Sign(IntEnum):
    NONE = 0
    BACKWARD = 1  # only a backward pass runs it
    GRADIENT = 2  # it is named after a gradient, but a forward pass can run it too
    FORWARD = 3  # only a forward pass runs it
    LAYER = 4  # a model's layer, in either pass
    UPDATE = 5  # typical of an optimizer, and rare in a model
    ARITHMETIC = 6  # an optimizer without `foreach` is made of these, but models use them too


_BACKWARD = re.compile(
    r"backward|bwd|(^|[_:])bn_bw|bprop|wgrad|wrw|stridedb_splitk|grad_?(input|weight|gamma)|gradgamma"
    r"|computeinternalgradients|fmha_cutlassb|calc_bias_diff|compute_dot_do_o|convert_dq|pooling_bw"
)
# A transposed convolution runs a data gradient's kernel, and Inductor saves masks for backward in its forward.
_ALSO_IN_FORWARD = re.compile(
    r"^triton_|igemm_bwd|bwd_?data|backward_?data|conv\w*_bwd(?!_weight)|indexing_back"
)
_SIGNS = (
    (Sign.GRADIENT, r"dgrad|stridedb|threshold_kernel|masked_scale"),
    (
        Sign.UPDATE,
        r"multi_tensor_apply|adam|(^|[_:])sgd|adagrad|koptimizer|addc(div|mul)|lerp|^triton_for|amp_update_scale",
    ),
    # A convolution's forward kernels also compute data gradients.
    (Sign.LAYER, r"conv(?!er)|fprop|winograd|cudnn_\d|igemm"),
    (
        Sign.FORWARD,
        r"forward|fwd|(^|[_:])bn_fw|fmha_cutlassf|vectorized_layer_norm|rowwisemoments|collect_statistics"
        r"|gelucudakernel|\bsilu_kernel|fused_dropout",
    ),
    (
        Sign.LAYER,
        r"gemm|gemv|nvjet|cijk_|xmma|matmul|attention|attn|fmha|indexselect|vectorized_gather|^triton_",
    ),
    (Sign.ARITHMETIC, r"functor\w*_add|(add|mul|div|fill)(scalar)?functor|\b(add|mul|div|sqrt|fill)_kernel"),
)
_MIXES_TOKENS = re.compile(
    r"attention|attn|fmha|flash_(fwd|mla)|sdpa|(prefill|decode)with|_fwd_(grouped_)?kernel|(^|[_:])mla[_:]|selective_s"
)
_TELLING_LENGTH = 400  # What follows in a longer name is types, such as `at::native::memory::LoadWithCast`.


def attends_or_scans(kernel: str | None) -> bool:
    """Whether it mixes a sequence's tokens, as one kernel in each block of a language model does."""
    return bool(_MIXES_TOKENS.search((kernel or "")[:_TELLING_LENGTH].lower()))


def names_backward(kernel: str) -> bool:
    return sign_of(kernel) == Sign.BACKWARD


@lru_cache(maxsize=65536)
def sign_of(kernel: str | None) -> Sign:
    text = (kernel or "")[:_TELLING_LENGTH].lower()
    if _BACKWARD.search(text):
        return Sign.GRADIENT if _ALSO_IN_FORWARD.search(text) else Sign.BACKWARD
    return next((sign for sign, pattern in _SIGNS if re.search(pattern, text)), Sign.NONE)
