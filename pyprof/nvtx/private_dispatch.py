"""The private names of torch that only the dispatch mode and the self-test use."""

from torch import _C

from pyprof.nvtx.private import RELEASE

TENSOR_BASE_NAMES = frozenset({"TensorBase", "_TensorBase"})
# Their `out=` forms are declared so that torch takes the first argument for the result on the way out of a mode.
FFT_OUT_IS_MISTAKEN = RELEASE < (2, 10)


def has_gpu_context(index: int) -> bool:
    return _C._cuda_hasPrimaryContext(index)
