"""Progress, warnings and errors for the user, which go to stderr."""

import sys

from pyprof.model.output import printable


def tell(message: str) -> None:
    print(f"pyprof: {printable(message)}", file=sys.stderr)
