"""What commands say on stderr."""

from typing import TYPE_CHECKING

from pyprof.model.messages import tell

if TYPE_CHECKING:
    from pyprof.model.tables import Capture


def tell_about(capture: "Capture") -> None:
    """The file's warnings, a primitive that never finished, and why it has no work if it has none."""
    for line in capture.warnings.lines():
        tell(f"warning: {capture.file}: {line}")
    for primitive in capture.facts.unfinished:
        tell(f"warning: {capture.file}: created and never finished: {primitive}")
    if capture.facts.empty:
        tell(f"{capture.file}: {capture.facts.empty}")
