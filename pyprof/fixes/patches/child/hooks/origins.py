"""Remembers where each module was made, so that an edit can follow that line and name the module."""

import ast
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

from torch import nn
from torch.compiler import is_dynamo_compiling
from torch.nn import Module

from pyprof.fixes.patches import syntax
from pyprof.fixes.patches.changes import Change, FollowWith, Site
from pyprof.fixes.patches.child.hooks import frames
from pyprof.nvtx import private
from pyprof.nvtx.markers.places import locals_of
from pyprof.nvtx.patching import Patches

# A function of these packages that makes a model returns it, unless it makes a pipeline or a trainer to hold it.
_FACTORIES = frozenset(
    {"copy", "lightning", "peft", "pytorch_lightning", "timm", "torch", "torchvision", "transformers"}
)
_HOLDERS = frozenset({"pipeline", "__init__"})


class _Origin(NamedTuple):
    module: "weakref.ref[Module]"
    site: Site
    is_part: bool  # Another module's constructor made it.
    maker: tuple[str, str] | None  # the package and the function that made it for the user's line, if any did


def inner_of(module: Module) -> Module | None:
    """The model inside a wrapper that only passes calls on to it."""
    children = private.own_children(module)
    if isinstance(module, (nn.parallel.DistributedDataParallel, nn.DataParallel)):
        return children.get("module")
    return next((children[name] for name in private.PASSING_WRAPPERS if name in children), None)


def unwrapped(module: Module) -> Module:
    inner = inner_of(module)
    return module if inner is None else unwrapped(inner)


def step_to(parent: Module, name: str) -> str:
    """The code that leads from a module to its child."""
    if isinstance(parent, (nn.Sequential, nn.ModuleList)) and name.isdigit():
        return f"[{list(private.own_children(parent)).index(name)}]"
    return f".{name}" if name.isidentifier() else f'.get_submodule("{name}")'


def path_between(top: Module, name: str) -> str:
    """The same for a descendant, given its dotted name."""
    code = ""
    for part in filter(None, name.split(".")):
        code += step_to(top, part)
        top = private.own_children(top)[part]
    return code


class Origins:
    def __init__(self, patches: Patches, on_model: Callable[[Module, Site], None]) -> None:
        """`on_model` is told of each new module that is no other's part."""
        self._origins: dict[int, _Origin] = {}
        self._on_model = on_model
        self._is_on = True  # Dynamo patches the same methods over ours, which then can't be taken away.
        patches.callback(setattr, self, "_is_on", False)
        for name in ("__init__", "__setstate__"):  # The second makes copies, and what `torch.load` reads.
            patches.wrap(Module, name, self._noting)

    def _noting(self, make: Callable[..., None]) -> Callable[..., None]:
        @wraps(make)
        @private.not_compiled_itself
        def made(module: Module, /, *args: Any, **kwargs: Any) -> None:
            make(module, *args, **kwargs)
            if not is_dynamo_compiling() and self._is_on:
                self._note(module)

        return made

    @private.never_compiled
    def _note(self, module: Module) -> None:
        site, is_part, maker = None, False, None
        for frame in frames.stack():
            owner = frames.first_argument(frame) if frame.f_code.co_name == "__init__" else None
            if owner is module:
                continue
            is_part |= isinstance(owner, Module)
            if not site and frames.is_users(frame):
                site = frames.site_of(frame)
            elif not site:
                maker = frames.package_of(frame), frame.f_code.co_name
        if site:
            key, origins = id(module), self._origins
            reference = weakref.ref(module, lambda _: origins.pop(key, None))
            origins[key] = _Origin(reference, site, is_part, maker)
            if not is_part:
                self._on_model(module, site)

    def _parent_of(self, module: Module) -> tuple[Module, str] | None:
        for origin in list(self._origins.values()):
            parent = origin.module()
            if parent is not None and inner_of(parent) is None:
                for name, child in private.own_children(parent).items():
                    if child is module:
                        return parent, name
        return None

    def whole_of(self, module: Module) -> tuple[Module, str]:
        """The model that the script made this module as a part of, and the code that leads from that to it."""
        origin, above = self._origins.get(id(module)), self._parent_of(module)
        if not above:
            return module, ""
        parent, name = above
        if origin and not origin.is_part and origin.site != self._origins[id(parent)].site:
            return module, ""
        whole, path = self.whole_of(parent)
        return whole, path + step_to(parent, name)

    def site_of(self, module: Module) -> Site | None:
        origin = self._origins.get(id(module))
        return origin.site if origin else None

    def follow_with(self, module: Module, template: str) -> Change | None:
        """The change that runs some code once the module is made. `{0}` in the code is the module."""
        whole, path = self.whole_of(module)
        template = template.replace("{0}", "{0}" + path)
        words = f"Once the {type(whole).__name__} is made, run: {template.replace('{0}', 'model')}"
        origin = self._origins.get(id(whole))
        if not origin:
            site = frames.setup_site()
            return Change(site, words) if site else None
        if origin.is_part or not self._names_only(origin):
            return Change(origin.site, words)
        parts = (self._origins.get(id(part)) for part in whole.modules())
        replaced = tuple(
            part.site for part in parts if part and not part.is_part and part.site != origin.site
        )
        return FollowWith(origin.site, words, template, "model", replaced)

    def _names_only(self, origin: _Origin) -> bool:
        """Whether the value of the call at its site is always such a module."""
        if origin.maker:
            return _gives_a_module(origin.site, *origin.maker)
        modules = (each.module() for each in list(self._origins.values()) if each.site == origin.site)
        return len({type(module) for module in modules if module is not None}) == 1


def _gives_a_module(site: Site, package: str, function: str) -> bool:
    """A library's function may give the model itself, or a pair, a dict or a pipeline that holds it."""
    if not site.call:
        return False
    made = syntax.with_chained_methods(site.call)
    target = syntax.target_of(made)
    if isinstance(target, ast.Name):
        for frame in filter(frames.is_users, frames.stack()):
            variables = {**frame.f_globals, **locals_of(frame)}
            if frame.f_code.co_filename == site.file and target.id in variables:
                return isinstance(variables[target.id], Module)
    is_taken_apart = isinstance(target, (ast.Tuple, ast.List)) or isinstance(
        syntax.parent_of(made), (ast.Subscript, ast.Attribute)
    )
    return package in _FACTORIES and function not in _HOLDERS and not is_taken_apart
