"""The ops in the name of a kernel that Inductor generated.

It joins op names with `_`, which they also contain, so `add_native_layer_norm_mul` is split with a
list of the names that have several words. Any other word is an op by itself.
"""

import re
from functools import cache

from pyprof.prof.datafiles import load_data

_OPS = re.compile(r"triton_(?:[a-z]{3}_)?fused_(\w{1,1000}?)(?:_\d+)?(?:_\d[\dcde]*)?(?:\.kd)?$")
_SUFFIXES = ("backward", "data")
_MOST_WORDS = 10  # This is more than any name in `fused.yaml` has.


@cache
def _names() -> frozenset[tuple[str, ...]]:
    return frozenset(tuple(name.split("_")) for name in load_data("kernels/fused.yaml", str).split())


def fused_ops(kernel: str) -> tuple[str, ...]:
    match = _OPS.match(kernel)
    if not match or match[1].isdigit():
        return ()
    words, ops = match[1].split("_"), list[str]()
    while words:
        prefix = ""
        if words[0] == "":  # A doubled `_` starts a name such as `_softmax`.
            prefix, words = "_", words[1:]
        if not words:
            break
        length = max((n for n in range(2, _MOST_WORDS + 1) if tuple(words[:n]) in _names()), default=1)
        for suffix in _SUFFIXES:
            if words[length : length + 1] == [suffix]:
                length += 1
        ops.append(prefix + "_".join(words[:length]))
        words = words[length:]
    return tuple(ops)
