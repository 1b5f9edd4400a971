"""A PyTorch kernel profiler. The names in `__all__` are the whole public Python interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyprof.api.benchmarking import benchmark
    from pyprof.api.diffing import diff
    from pyprof.api.loading import load
    from pyprof.api.predicting import predict
    from pyprof.api.profiling import profile
    from pyprof.api.trying import try_fixes
    from pyprof.nvtx import init, layer, shutdown, wrap
    from pyprof.prof.user_formulas import formula

__version__ = "4.0.0"
__all__ = [
    "benchmark",
    "diff",
    "formula",
    "init",
    "layer",
    "load",
    "predict",
    "profile",
    "shutdown",
    "try_fixes",
    "wrap",
]

# Loaded on first use: reading a trace must not import torch, nor `--help` Polars.
_HOMES = {
    "init": "pyprof.nvtx",
    "shutdown": "pyprof.nvtx",
    "wrap": "pyprof.nvtx",
    "layer": "pyprof.nvtx",
    "profile": "pyprof.api.profiling",
    "benchmark": "pyprof.api.benchmarking",
    "load": "pyprof.api.loading",
    "predict": "pyprof.api.predicting",
    "try_fixes": "pyprof.api.trying",
    "diff": "pyprof.api.diffing",
    "formula": "pyprof.prof.user_formulas",
}


def __getattr__(name: str) -> Any:
    if name == "nvtx":
        return import_module("pyprof.nvtx")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'pyprof' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
