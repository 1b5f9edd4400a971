"""Finds the attribute path of each nn.Module, starting from the outermost module that calls it."""

import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import torch
from torch.nn import Module

from pyprof.nvtx import private

Name = tuple[str, str]  # A module's path and the name of its class.
Entry = tuple[Module, str, Module | None]  # A module, its attribute path and its parent.

_PARALLEL = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)
# A new module is usually the latest one added, so it is first looked for among this many of the newest children at
# each level below its caller.
_NEWEST_CHILDREN = (32, 2, 1, 1)
# A module that is made on the fly is never found, so searching the whole model is rationed. There is a first
# allowance of modules to visit, and each failed search adds to it.
_FIRST_VISITS, _VISITS_PER_MISS = 20_000, 10


@dataclass(eq=False, slots=True)
class _Model:
    name: str
    prefix: str  # It is put before each path, if another model has one of the same paths.
    paths: set[str] = field(default_factory=set)


@dataclass(eq=False, slots=True)
class KnownModule:
    module: "weakref.ref[Module]"
    name: Name
    parent: "KnownModule | None"
    parameter_ids: tuple[int, ...]
    model: _Model
    attribute_path: str
    stack: tuple[str, ...] = ()  # These are the lines from which something inside it first ran.


class ModulePaths:
    """The modules that have run, with their paths.

    Modules are held weakly. Parameters are known only by id, since a weak reference would break `swap_tensors`.
    """

    def __init__(self) -> None:
        self._known: dict[int, KnownModule] = {}
        self._models: dict[int, _Model] = {}  # The key is the id of the outermost module.
        self._used_paths: Counter[str] = Counter()
        self._used_names: Counter[str] = Counter()
        self._last_numbers: dict[str, int] = {}
        self._visits = _FIRST_VISITS
        self._owners: dict[int, KnownModule] = {}

    def get(self, module: Module) -> KnownModule | None:
        return self._known.get(id(module))

    def paths(self) -> dict[int, str]:
        return {key: known.name[0] for key, known in list(self._known.items())}

    def learn(self, callers: Sequence[Module]) -> KnownModule | None:
        """Given modules that call one another, outermost first, return the last that belongs to a model."""
        found = None
        for module in callers:
            known = self.get(module)
            if known is None and found is None:
                known = self._add_root(module)
            elif known is None and found is not None:
                known = self._adopt(found, module)
            found = known or found
        return found

    def owner(self, parameter: torch.Tensor) -> KnownModule | None:
        """The module that has this parameter, if it is a known one."""
        known = self._owners.get(id(parameter))
        module = known.module() if known else None
        if module is not None and any(own is parameter for own in _own_parameters(module)):
            return known
        return None

    def _add_root(self, root: Module) -> KnownModule:
        tree = list(_tree(root))
        for module, _, _ in tree:  # Parts that have run alone now belong to this model.
            self._forget_model(id(module))
        unwrapped = [module for module, path, _ in tree if not path][-1]  # Wrappers have an empty path too.
        name = _class_name(unwrapped)
        model = _Model(name, "")
        if not private.is_replica(root) and any(self._used_paths[path] for _, path, _ in tree):
            model.name = self._unused_name(name)
            model.prefix = f"{model.name}."
        self._models[id(root)] = model
        self._used_names[model.name] += 1
        for entry in tree:
            self._add(model, *entry)
        return self._known[id(root)]

    def _unused_name(self, name: str) -> str:
        if not self._used_names[name]:
            return name
        number = self._last_numbers.get(name, 2)
        while self._used_names[f"{name}#{number}"]:
            number += 1
        self._last_numbers[name] = number
        return f"{name}#{number}"

    def _adopt(self, caller: KnownModule, child: Module) -> KnownModule | None:
        """Look for a module that was attached after its caller was learnt. One that is not attached gives None."""
        parent = caller.module()
        if parent is None:
            return None
        self._add_new(caller, _tree(parent, caller.attribute_path, _NEWEST_CHILDREN))
        if self.get(child) is None:
            self._visits += _VISITS_PER_MISS
            if self._visits > 0:
                self._visits -= self._add_new(caller, _tree(parent, caller.attribute_path))
        return self.get(child)

    def _add_new(self, caller: KnownModule, tree: Iterator[Entry]) -> int:
        """Add the unknown modules in `tree` to the caller's model. Returns how many modules it visited."""
        visits = 0
        for module, path, parent in tree:
            visits += 1
            if self.get(module) is None:
                for inner, inner_path, holder in _tree(module, path):
                    if self.get(inner) is None or id(inner) in self._models:
                        self._forget_model(id(inner))
                        self._add(caller.model, inner, inner_path, parent if holder is None else holder)
        return visits

    def _add(self, model: _Model, module: Module, path: str, parent: Module | None) -> None:
        key = id(module)
        known = self._known[key] = KnownModule(
            weakref.ref(module, lambda _: self._forget(key)),
            (model.prefix + path if path else model.name, _class_name(module)),
            None if parent is None else self.get(parent),
            tuple(id(parameter) for parameter in _own_parameters(module)),
            model,
            path,
        )
        self._owners.update(dict.fromkeys(known.parameter_ids, known))
        if path and known.name[0] not in model.paths:
            model.paths.add(known.name[0])
            self._used_paths[known.name[0]] += 1

    def _forget_model(self, key: int) -> None:
        if model := self._models.pop(key, None):
            self._used_paths.subtract(model.paths)
            self._used_names[model.name] -= 1
            self._last_numbers.pop(model.name.partition("#")[0], None)

    def _forget(self, key: int) -> None:
        self._forget_model(key)
        if known := self._known.pop(key, None):
            for parameter_id in known.parameter_ids:
                if self._owners.get(parameter_id) is known:
                    self._owners.pop(parameter_id, None)


def _own_parameters(module: Module) -> Iterator[torch.Tensor]:
    """Uses the base class's method, since an override, such as FSDP's, may do more than list them."""
    return (parameter for _, parameter in Module.named_parameters(module, recurse=False))


def _class_name(module: Module) -> str:
    return (
        module.original_name if isinstance(module, torch.jit.RecursiveScriptModule) else type(module).__name__
    )


def _tree(root: Module, path: str = "", widths: Sequence[int] | None = None) -> Iterator[Entry]:
    """Yield each module once, parents first. `widths` limits each level to so many of the newest children."""
    seen = set()
    pending: list[tuple[Entry, int]] = [((root, path, None), 0)]
    while pending:
        (module, path, parent), depth = pending.pop()
        if id(module) in seen:
            continue
        seen.add(id(module))
        yield module, path, parent
        width = None if widths is None else widths[depth] if depth < len(widths) else 0
        for name, child in list(islice(reversed(private.own_children(module).items()), width)):
            if child is not None:
                # A wrapper's attribute is no part of the model's own paths.
                wrapped = name in private.WRAPPED_MODULES or (
                    name == "module" and isinstance(module, _PARALLEL)
                )
                child_path = path if wrapped else f"{path}.{name}".removeprefix(".")
                pending.append(((child, child_path, module), depth + 1))
