"""A progress bar, for long work on a terminal only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import parent_process

DELAY_SECONDS = 0.5  # Quicker work shows no bar, which would only flicker.


@contextmanager
def progress(
    what: str, total: int | None, unit: str, shown: bool = True
) -> Iterator[Callable[[int], object]]:
    """Yield a function to call with each amount done. Worker processes draw nothing."""
    if not (shown and sys.stderr.isatty()) or parent_process() is not None:
        yield lambda amount: None
        return
    from tqdm import tqdm

    with tqdm(desc=what, total=total, unit=unit, unit_scale=True, delay=DELAY_SECONDS, leave=False) as bar:
        yield bar.update
