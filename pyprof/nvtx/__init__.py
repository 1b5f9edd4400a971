"""Stage 1: run every op inside a range that says what it is and where it came from."""

# First, because `pyprof run` starts recording as this import ends, and needs our modules whole for that.
import torch  # noqa: F401

from pyprof.nvtx.markers.annotations import layer, wrap
from pyprof.nvtx.session import init, shutdown

__all__ = ["init", "layer", "shutdown", "wrap"]
