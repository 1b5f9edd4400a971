"""Follows the runs of compiled graphs, to tell a kernel's module and line while it is launched.

Modules come from the parameters of each run, since one compiled block can serve every layer of a model.
"""

import linecache
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from types import FrameType
from typing import Any, NamedTuple

import torch

from pyprof.nvtx import private
from pyprof.nvtx.compiled.graph_text import Graph
from pyprof.nvtx.compiled.site_lines import drop_casts_in_passing, lines_of
from pyprof.nvtx.compiled.wrapper_text import Wrapper
from pyprof.nvtx.markers.module_paths import KnownModule, ModulePaths, Name
from pyprof.nvtx.markers.places import TORCH_FOLDER, is_user_code, modules_known_to


class Origin(NamedTuple):
    module: Name | None = None
    line: str | None = None


class _Program(NamedTuple):
    wrapper: Wrapper
    lines: list[str | None]


class Run:
    """One call of a compiled graph. Nothing is read until a marker asks, so that unmarked steps stay fast."""

    def __init__(self, graph: Any, inputs: Sequence[Any]) -> None:
        self._graph = graph
        # The graph frees its inputs as it goes, so only parameters may be kept.
        self._parameters = [each if isinstance(each, torch.nn.Parameter) else None for each in inputs]
        self._origins: dict[int, Origin] | None = None

    def origin(self, caller: FrameType | None, modules: ModulePaths) -> Origin | None:
        """Where a call from `caller` comes from, or None if the generated code did not make it."""
        file = f"{private.generated_module_name(self._graph)}.py"
        while caller and not caller.f_code.co_filename.endswith(file):
            if is_user_code(caller):  # a custom op, which has lines of its own
                return None
            caller = caller.f_back
        if caller is None:
            return None
        if self._origins is None:
            self._origins = {}  # If reading fails, it is not tried again for each kernel.
            self._origins = self._read(caller, modules)
        return self._origins.get(caller.f_lineno)

    def _read(self, wrapper: FrameType, modules: ModulePaths) -> dict[int, Origin]:
        given = [each for each in self._parameters if each is not None]
        if given and not any(map(modules.owner, given)):  # A compiled function's models are on no stack.
            for module in modules_known_to(wrapper):
                if any(own is given[0] for own in torch.nn.Module.parameters(module)):
                    modules.learn([module])
        program = _program(self._graph, wrapper.f_code.co_filename, self._parameters)
        sites = program.wrapper.sites
        owners = _filled(_owners_of_sites(program.wrapper, self._parameters, modules))
        return {
            number: Origin(owner.name if owner else None, line)
            for site, owner, line in zip(sites, owners, program.lines, strict=True)
            for number in site.lines
        }


class _Running(threading.local):
    run: Run | None = None


running = _Running()
_programs: dict[int, _Program] = {}  # by the id of the graph, which can't be hashed


@contextmanager
def graph_running(graph: Any, inputs: Sequence[Any]) -> Iterator[None]:
    outer, running.run = running.run, Run(graph, inputs)
    try:
        yield
    finally:
        running.run = outer


def _program(compiled: Any, file: str, parameters: Sequence[Any]) -> _Program:
    if id(compiled) not in _programs:
        # The cache also serves an equal graph that another program compiled, whose files are not this one's.
        loaded = {getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())}
        graph = Graph(
            private.printed_graph(compiled),
            lambda file: file in loaded and not file.startswith(TORCH_FOLDER),
        )
        wrapper = Wrapper("".join(linecache.getlines(file)))
        drop_casts_in_passing(wrapper.sites, graph)
        names = {name for name, each in zip(wrapper.inputs, parameters, strict=False) if each is not None}
        _programs[id(compiled)] = _Program(wrapper, lines_of(wrapper.sites, graph, names))
        weakref.finalize(compiled, _programs.pop, id(compiled), None)
    return _programs[id(compiled)]


def _owners_of_sites(
    wrapper: Wrapper, parameters: Sequence[Any], modules: ModulePaths
) -> list[KnownModule | None]:
    """The module of the parameters that each kernel reads, or whose gradients it writes."""
    of_inputs = dict(zip(wrapper.inputs, _owners(parameters, modules), strict=False))
    leaves = private.leaves_of_running_node()
    is_backward = any(name.startswith("tangents_") for name in wrapper.inputs)
    of_outputs = {}
    if is_backward and len(leaves) == len(wrapper.given_outputs):
        of_outputs = dict(zip(wrapper.given_outputs, _owners(leaves, modules), strict=True))
    owners = {
        site: _around([*map(of_inputs.get, site.inputs), *map(of_outputs.get, site.outputs)])
        for site in wrapper.sites
    }
    # A layer's two products start from one gradient. That for its input may read only a saved copy of the weight.
    products = [site for site in wrapper.sites if is_backward and site.op and site.tensors]
    of_gradients = {
        (site.op, site.tensors[0]): owners[site] for site in products if site.outputs and owners[site]
    }
    for site in products:
        owners[site] = owners[site] or of_gradients.get((site.op, site.tensors[0]))
    return list(owners.values())


def _owners(parameters: Iterable[Any], modules: ModulePaths) -> list[KnownModule | None]:
    return [None if each is None else modules.owner(each) for each in parameters]


def _around(owners: Iterable[KnownModule | None]) -> KnownModule | None:
    """The innermost module that holds all of these."""
    chains = [list(_with_parents(owner)) for owner in owners if owner]
    return (
        next((each for each in chains[0] if all(each in chain for chain in chains)), None) if chains else None
    )


def _with_parents(known: KnownModule | None) -> Iterator[KnownModule]:
    while known:
        yield known
        known = known.parent


def _filled(owners: list[KnownModule | None]) -> list[KnownModule | None]:
    """A kernel without parameters, such as attention, is in the module that holds those on both sides of it."""

    def latest(last: KnownModule | None, owner: KnownModule | None) -> KnownModule | None:
        return owner or last

    befores, afters = accumulate(owners, latest), list(accumulate(reversed(owners), latest))
    return [
        _around([before, after]) if before and after else None
        for before, after in zip(befores, reversed(afters), strict=True)
    ]
