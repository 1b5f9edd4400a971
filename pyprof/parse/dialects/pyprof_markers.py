"""The markers of NVIDIA's PyProf and DLProf, which are Python literals."""

from typing import Any

from pyprof.model.signature import Signature, Tensor, Unknown, Value
from pyprof.parse.dialects.frames import is_users, phase_of
from pyprof.parse.dialects.labels import Label, Work
from pyprof.parse.dialects.literals import read_literal

PREFIXES = ("{'mod'", "{'traceMarker'", "{'funcStack'", "{'op'", '{"model_config"')
# They launch no work of their own, and enclose kernels that aren't theirs.
_NOT_OPS = {"__getattr__", "backward", "grad"}


def decode(text: str) -> Label:
    """Decode one marker, and raise ValueError if it is malformed."""
    if text.startswith('{"model_config"'):
        return Label()
    try:
        return _label(read_literal(text), text)
    except (TypeError, KeyError, AttributeError, OverflowError) as error:
        raise ValueError("malformed marker") from error


def _label(marker: dict[str, Any], text: str) -> Label:
    if "traceMarker" in marker:
        frames = [str(frame) for frame in marker["traceMarker"]]
        phase = next(filter(None, map(phase_of, frames)), None)
        return Label(stack=tuple(filter(is_users, frames)), phase=phase, from_pyprof=True)
    if "strRepr" in marker:
        return Label(name=str(marker["strRepr"]), module=str(marker["mod"]), raw=text, from_pyprof=True)
    op, owner = str(marker["op"]), str(marker["mod"])
    if op in _NOT_OPS and owner.startswith(("torch", "Tensor")):
        return Label(from_pyprof=True)
    if owner == "DataLoader":
        return Label(name=owner, phase="data", from_pyprof=True)
    entries = marker["args"]
    signature = Signature(
        op,
        args=tuple(_entry(entry) for entry in entries if not entry.get("name")),
        kwargs=tuple((str(entry["name"]), _entry(entry)) for entry in entries if entry.get("name")),
        source="pyprof",
        extra=(("mod", owner),),
    )
    return Label(name=op, signature=signature, work=Work.WRAPPER, raw=text, from_pyprof=True)


def _entry(entry: dict[str, Any]) -> Value:
    if entry.get("type") in ("tensor", "ndarray"):
        return Tensor(tuple(map(int, entry["shape"])), str(entry["dtype"]).removeprefix("torch."))
    if entry.get("type") == "float" and isinstance(entry.get("value"), str):
        return float(entry["value"])
    return _plain(entry.get("value"))


def _plain(value: Any) -> Value:
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    return value if value is None or isinstance(value, int | float | str) else Unknown("other")
