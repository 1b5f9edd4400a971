"""Finds the line of the user's that has led to a call."""

import ast
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

from executing import Source
from torch.nn import Module

from pyprof.fixes.patches.changes import Site
from pyprof.fixes.patches.syntax import outermost_loop
from pyprof.nvtx.markers.places import is_user_code, locals_of, module_name_of

# Those that build loaders and optimizers and call the model for the user, and have arguments of their own for it.
FRAMEWORKS = frozenset(
    {"accelerate", "lightning", "lightning_fabric", "pytorch_lightning", "transformers", "trl"}
)
_NEVER_THE_USERS = FRAMEWORKS | {"transformers_modules", "peft"}


class Caller(NamedTuple):
    site: Site  # It has a call only if that is the very call in question.
    library: str | None  # the package that made the call for the user's line, if any did


def stack() -> Iterator[FrameType]:
    """From the innermost frame outwards, without our own and those of cached properties."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if package_of(frame) not in ("pyprof", "functools"):
            yield frame
        frame = frame.f_back


def package_of(frame: FrameType) -> str:
    return module_name_of(frame).partition(".")[0]


def is_users(frame: FrameType) -> bool:
    file, package = frame.f_code.co_filename, package_of(frame)
    if not is_user_code(frame) or file == "<string>" or package in _NEVER_THE_USERS:
        return False
    # A project that is installed, and run with `python -m`, is still the user's.
    started = getattr(sys.modules["__main__"], "__package__", None) or ""
    return "-packages" not in file or package == started.partition(".")[0]


def first_argument(frame: FrameType) -> Any:
    """`self`, also in a wrapper that takes `*args`."""
    code = frame.f_code
    first = locals_of(frame).get(code.co_varnames[0]) if code.co_varnames else None
    return first[0] if not code.co_argcount and type(first) is tuple and first else first


def site_of(frame: FrameType) -> Site:
    running = Source.executing(frame)
    call = running.node if isinstance(running.node, ast.Call) else None
    return Site(frame.f_code.co_filename, call.lineno if call else frame.f_lineno, call, running.source.text)


def without_call(site: Site) -> Site:
    return Site(site.file, site.line, None, site.source)


def caller(
    passes_on: Callable[[FrameType], bool], skips: Callable[[FrameType], bool] | None = None
) -> Caller | None:
    """The innermost line of the user's, but for those that it `skips`.

    The call is that line's own if each frame in between only `passes_on` the call, as a subclass or a decorator does.
    """
    library = None
    for frame in stack():
        if skips and skips(frame):
            continue
        if is_users(frame):
            site = site_of(frame)
            return Caller(without_call(site) if library else site, library)
        if not library and not passes_on(frame):
            library = package_of(frame)
    return None


def setup_site() -> Site | None:
    """Where to put a setting that must hold from here on: at the outermost loop, or else outside the model."""
    frames = [frame for frame in stack() if is_users(frame) and not isinstance(first_argument(frame), Module)]
    sites = [site_of(frame) for frame in frames]
    in_loops = (site for site in reversed(sites) if site.call and outermost_loop(site.call))
    return next(in_loops, sites[0] if sites else None)
