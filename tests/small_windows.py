"""Makes a small trace go the way of a long one."""

from contextlib import contextmanager
from unittest.mock import patch

from pyprof.model.large import piles, windows


@contextmanager
def windows_of(rows):
    """Windows have so many rows, and any longer table goes to scratch files."""
    with patch.object(windows, "WINDOW_ROWS", rows), patch.object(piles, "MOST_ROWS_IN_MEMORY", rows):
        yield
