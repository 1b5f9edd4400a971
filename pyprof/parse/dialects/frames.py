"""Tells which Python frames are the user's code, and which phase of a training step a frame belongs to."""

import re
from functools import lru_cache

_WITH_FUNCTION = re.compile(r"(.*)\((-?\d+)\): (.*)", re.DOTALL)
_PLUMBING = re.compile(
    r"""(^|-packages/|\.runfiles/[^/]+/|link-tree/)(torch|triton|apex|pyprof2?|nvtx|nvidia_dlprof_pytorch_nvtx)/
    | (^|/)torch/(nn|autograd|optim|utils|cuda|amp|jit|fx|distributed|profiler|_\w+)(/|\.py)
    | (^|/)pyprof/(nvtx|cli|api|__main__)
    | /torchinductor_ | ^<(string|frozen|built-in|eval_with_key|lambda)
    | /lib/python[\d.]+/(?!(site|dist)-packages/)
    | ^(threading|contextlib|functools|runpy|typing|copy|queue)\.py: | ^(multiprocessing|concurrent|asyncio)/
    """,
    re.VERBOSE,
)
_PHASES = (
    (re.compile(r"(^|/)(torch/optim|apex/optimizers)/"), "optimizer"),
    (re.compile(r"(^|/)torch/utils/data/"), "data"),
)
# In a Windows path that torch wrote unescaped, `\new\test.py` is valid JSON for the wrong thing.
_BACKSLASHES = str.maketrans({"\n": "\\n", "\t": "\\t", "\r": "\\r", "\b": "\\b", "\f": "\\f"})


def file_and_line(frame: str) -> str | None:
    """Turn torch.profiler's `file(line): function` into `file:line`."""
    match = _WITH_FUNCTION.fullmatch(frame)
    return f"{match[1].translate(_BACKSLASHES)}:{match[2]}" if match else None


@lru_cache(maxsize=65536)
def is_users(frame: str) -> bool:
    """Whether the frame is the user's code. Model libraries count, since their lines are where a model is written."""
    return not _PLUMBING.search(frame.replace("\\", "/"))


@lru_cache(maxsize=65536)
def phase_of(frame: str) -> str | None:
    return next((phase for pattern, phase in _PHASES if pattern.search(frame.replace("\\", "/"))), None)
