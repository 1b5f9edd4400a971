"""Python runs this as it starts: in the script's process, and in every other Python that the script starts."""

import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if folder != here]
    # Another environment's Python may be older, and may have no pyprof.
    if sys.version_info >= (3, 10) and "PYPROF_SCRATCH" in os.environ:
        sys.path.insert(0, os.path.normpath(os.path.join(here, "../../../..")))
        __import__("pyprof")
        del sys.path[0]
        from pyprof.launch.protection.redirection.installing import install

        install(os.environ["PYPROF_SCRATCH"])

    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)  # the user's own, which this file hides
    except ImportError:
        sys.modules[__name__] = ours


if __name__ == "sitecustomize":
    _start()
