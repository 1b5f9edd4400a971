"""Demangles kernel names, and shortens them as PyProf did."""

import re
from collections.abc import Callable
from functools import cache

from pyprof.model.errors import Warnings

_NAMESPACES = re.compile(r"\bat::|\bcuda::|\bnative::|\(anonymous namespace\)::|<unnamed>::")
_RETURN_TYPE = "std::enable_if<"


@cache
def _demangler() -> Callable[[str], str] | None:
    try:
        import cxxfilt

        cxxfilt.demangle("_Z1fv")  # it finds libstdc++ only now
    except Exception:
        return None
    demangle: Callable[[str], str] = cxxfilt.demangle
    return demangle


def long_name(recorded: str | None, warnings: Warnings) -> str:
    if recorded is None:
        warnings.add("some GPU work has no name")
        return "unknown"
    if not recorded.startswith("_Z"):
        return recorded
    demangle = _demangler()
    if demangle is None:
        warnings.add("cxxfilt could not load, so a kernel's name stays mangled; it needs libstdc++")
        return recorded
    try:
        return demangle(recorded)
    except Exception:  # an old libstdc++ rejects newer manglings
        return recorded


def short_name(name: str) -> str:
    """PyProf's rule: cut at the first `<` or `(`, without `void` and ATen's namespaces."""
    if name.startswith(("Memcpy ", "Memset ")):
        return name
    short = _NAMESPACES.sub("", name).removeprefix("void ")
    if short.startswith(_RETURN_TYPE):
        short = short.partition(">::type ")[2] or short
    return re.split(r"[<(]", short, maxsplit=1)[0].strip() or name
