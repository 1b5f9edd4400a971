"""The groups by module path, as a tree."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pyprof.analysis.measures.groups import Group
from pyprof.analysis.totals import Totals

DEEPEST_MODULE = 64  # renderers recurse, so deeper levels stay in one name


@dataclass
class Module:
    """One module in the tree. `totals` includes its children, which are ordered by time."""

    name: str
    path: str
    totals: Totals = field(default_factory=Totals)
    own: Totals = field(default_factory=Totals)  # without the children
    children: list["Module"] = field(default_factory=list)


def module_tree(groups: list[Group]) -> list[Module]:
    """The roots of the tree of `path` groups."""
    top = Module("", "")
    nodes: dict[str, Module] = {}
    for group in groups:
        parent = top
        for part in group.name.split(".", DEEPEST_MODULE):
            path = part if parent is top else f"{parent.path}.{part}"
            if path not in nodes:
                nodes[path] = Module(part, path)
                parent.children.append(nodes[path])
            parent = nodes[path]
            parent.totals += group.totals
        parent.own = group.totals
    for node in (top, *nodes.values()):
        node.children.sort(key=lambda child: (-child.totals.time_ns, child.name))
    return top.children


def outline(roots: list[Module], top: int) -> Iterator[tuple[str, Totals]]:
    """The costliest modules, indented, and a row for siblings left out. A lone child joins its parent."""

    def joined(module: Module) -> tuple[str, Module]:
        name = module.name
        while len(module.children) == 1 and module.children[0].totals.count == module.totals.count:
            module = module.children[0]
            name += f".{module.name}"
        return name, module

    def everything(modules: list[Module]) -> Iterator[Module]:
        for _, module in map(joined, modules):
            yield module
            yield from everything(module.children)

    chosen = {
        module.path for module in sorted(everything(roots), key=lambda each: -each.totals.time_ns)[:top]
    }

    def walk(modules: list[Module], indent: str) -> Iterator[tuple[str, Totals]]:
        hidden = []
        for name, module in map(joined, modules):
            if module.path in chosen:
                yield indent + name, module.totals
                inside = list(walk(module.children, indent + "  "))
                yield from inside
                if inside and module.own.count:
                    yield f"{indent}  (own ops)", module.own
            else:
                hidden.append((name, module.totals))
        if 0 < len(hidden) < len(modules):
            name = hidden[0][0] if len(hidden) == 1 else f"({len(hidden):,} more)"
            yield indent + name, sum((totals for _, totals in hidden), Totals())

    return walk(roots, "")
