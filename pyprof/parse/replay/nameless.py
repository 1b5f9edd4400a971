"""Checks kernels that were paired with launches by their place alone, as CUDA's launch calls name no kernel."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import lru_cache

from pyprof.parse.replay.captured_graphs import Node

# A function that runs this often is one of several that layers take turns with, and no accident.
_FEWEST_IN_TURN, _LEAST_SHARE_IN_TURN = 3, 0.25
_PRODUCT_OP = re.compile(r"aten::(_scaled_|_int_|add|badd)?b?mm|aten::(add)?mv")
_PRODUCT_KERNEL = re.compile(r"gem[mv]|nvjet|cijk_|xmma|matmul|splitk", re.IGNORECASE)
_STEP_KERNEL = re.compile(r"at::native::|^triton_(poi|red|per)_")
_MAY_MULTIPLY = re.compile(
    r"mm|mv|conv|linear|matmul|attention|rnn|lstm|gru|dot|linalg|einsum|addr|dist|solve"
)
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_EMPTY_WORDS = frozenset({"with", "and", "fwd", "forward", "backward", "native", "out", "output", "kernel"})


@lru_cache(maxsize=4096)
def _words(name: str) -> frozenset[str]:
    return frozenset(word.lower() for word in _WORDS.findall(name) if len(word) > 2) - _EMPTY_WORDS


@lru_cache(maxsize=65536)
def resembles(op: str, kernel: str) -> bool:
    """Whether the kernel's name suggests this op."""
    if _PRODUCT_OP.fullmatch(op):
        return bool(_PRODUCT_KERNEL.search(kernel))
    if op.startswith("triton_"):
        return kernel.startswith(op)
    words = _words(op.rpartition("::")[2])
    return 2 * len(words & _words(kernel)) > len(words)


@lru_cache(maxsize=65536)
def _rules_out(op: str, kernel: str) -> bool:
    if op.startswith("triton_"):
        return not kernel.startswith("triton_") or ("fused" in kernel and not kernel.startswith(op))
    if not op.startswith("aten::"):
        return False
    if _PRODUCT_OP.fullmatch(op):
        return bool(_STEP_KERNEL.search(kernel))
    return not _MAY_MULTIPLY.search(op) and bool(
        _PRODUCT_KERNEL.search(kernel) or kernel.startswith("triton_")
    )


def is_odd_one(count: int, among: int) -> bool:
    """Whether a function is an exception, given that `count` of `among` equal calls ran it.

    Layers can take turns between functions, as those with and without a sliding window do.
    """
    return 2 * count <= among and (count < _FEWEST_IN_TURN or count < _LEAST_SHARE_IN_TURN * among)


def doubtful(pairs: dict[int, tuple[Node, str]]) -> set[int]:
    """The keys of the pairs of a node and a kernel name that cannot be right, or that look swapped."""
    with_ops = {key: (node.op, kernel) for key, (node, kernel) in pairs.items() if node.op}
    wrong = {key for key, pair in with_ops.items() if _rules_out(*pair)}

    # Equal calls run the same function.
    functions: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for node, kernel in pairs.values():
        functions[node.job][kernel.partition("<")[0]] += 1
    for key, (node, kernel) in pairs.items():
        seen = functions[node.job]
        if node.job and is_odd_one(seen[kernel.partition("<")[0]], seen.total()):
            wrong.add(key)

    strangers = {pair for pair in with_ops.values() if not resembles(*pair)}
    for op, kernel in strangers:
        owners = {pair for pair in strangers if resembles(pair[0], kernel)}
        if owners:
            wrong.update(key for key, pair in with_ops.items() if pair in owners or pair == (op, kernel))
    return wrong
