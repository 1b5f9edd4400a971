"""Matches each call of a kernel with an op of the graph, which knows its line.

Inductor keeps both, but not which op went into which kernel, unless an option that changes its code is on. They
do share the names of the graph's inputs and the order of its outputs.
"""

from collections import Counter

from pyprof.nvtx.compiled.graph_text import Graph, Node
from pyprof.nvtx.compiled.wrapper_text import Site


def lines_of(sites: list[Site], graph: Graph, parameters: set[str]) -> list[str | None]:
    """The line of each site, or None. `parameters` are the names of the inputs that belong to a module."""
    library_ops = {site.op for site in sites}
    fused = [node for node in graph.working if node.op not in library_ops]
    taken: set[int] = set()
    nodes: list[Node | None] = []
    for site in sites:
        tied = _tied_to(site, graph, parameters)
        if site.op is None:
            node = next((node for node in tied if node.op not in library_ops and node.line), None)
        else:  # With no tie, as for attention, the ops run in the graph's order.
            candidates = (node for node in (*tied, *graph.working) if node.op == site.op)
            node = next((node for node in candidates if node.place not in taken), None)
            taken.add(node.place if node else -1)
        nodes.append(node)
    return [node.line if node else _line_between(nodes, place, fused) for place, node in enumerate(nodes)]


def drop_casts_in_passing(sites: list[Site], graph: Graph) -> None:
    """A kernel can cast a product's weight or gradient beside its own work. That ties it to no layer."""
    library_ops = {site.op for site in sites}

    def are_products(nodes: list[Node]) -> bool:
        return bool(nodes) and all(node.op in library_ops for node in nodes)

    for site in sites:
        if site.op is None and not site.converts:
            site.inputs = [name for name in site.inputs if not are_products(graph.readers_of(name))]
            site.outputs = [place for place in site.outputs if not are_products(list(graph.makers_of(place)))]


def _tied_to(site: Site, graph: Graph, parameters: set[str]) -> list[Node]:
    """The ops that read the site's parameters, then those that make its outputs, then those that read its inputs."""
    return [
        *(node for name in site.inputs if name in parameters for node in graph.readers_of(name)),
        *(node for output in site.outputs for node in graph.makers_of(output)),
        *(node for name in site.inputs for node in graph.readers_of(name)),
    ]


def _line_between(nodes: list[Node | None], place: int, fused: list[Node]) -> str | None:
    """The line with most ops between those of the sites on either side."""
    after = next((node.place for node in reversed(nodes[:place]) if node), -1)
    before = next((node.place for node in nodes[place:] if node), float("inf"))
    votes = Counter(node.line for node in fused if after < node.place < before)
    return max(votes, key=votes.__getitem__, default=None)
