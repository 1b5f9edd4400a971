"""Reports a fault of ours without disturbing the program that is being recorded."""

import warnings


class FirstFault:
    """Warns of the first fault only, since the same one is likely to recur at every op."""

    def __init__(self) -> None:
        self._has_warned = False

    def report(self, consequence: str, error: Exception) -> None:
        if self._has_warned:
            return
        self._has_warned = True
        with warnings.catch_warnings():
            warnings.simplefilter("always")  # The program's filters could turn the warning into an exception.
            warnings.warn(f"pyprof: {consequence}: {error!r}", stacklevel=1)
