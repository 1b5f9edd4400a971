"""The time of a collective that has the links to itself, once all its GPUs have reached it."""

from typing import Literal

from pyprof.model.device import Device
from pyprof.prof.hardware.cluster import Cluster, cluster_of, links_of

Collective = Literal[
    "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "reduce", "send_recv"
]


def collective_ns(
    kind: Collective, size: float, gpus: int, nodes: int, device: Device, cluster: Cluster | None = None
) -> float:
    """`size` is the bytes of one GPU's larger buffer: an all-gather's result, or a reduce-scatter's input.

    The group has `gpus` GPUs, spread evenly over `nodes` nodes.
    """
    if gpus < 2:
        return 0.0
    links, cluster = links_of(device), cluster or cluster_of(device)
    passes = 2 if kind == "all_reduce" else 1
    sent = size if kind in ("broadcast", "reduce", "send_recv") else passes * size * (gpus - 1) / gpus
    rate = 0.72 * (links.peer_gb_per_s or links.host_gb_per_s / 2)
    if nodes > 1:
        rate = min(rate, 0.85 * cluster.network_gbit_per_s / 8 * gpus / nodes / cluster.gpus_per_node)
    return 6000 + passes * (900 * (gpus - nodes) + 3000 * (nodes - 1)) + sent / rate
