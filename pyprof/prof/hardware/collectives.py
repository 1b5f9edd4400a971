"""The time of a collective that has the links to itself, once all its GPUs have reached it."""

import math
from functools import cache
from typing import Literal

import numpy as np

from pyprof.model.device import Device
from pyprof.prof.datafiles import load_data
from pyprof.prof.hardware.cluster import Cluster, cluster_of, links_of
from pyprof.prof.hardware.constants import Constants, Table, constants_for
from pyprof.prof.hardware.terms.card import Floats

Collective = Literal[
    "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "reduce", "send_recv"
]

# Of a network's nominal rate. It is assumed, as no published table states its network.
NETWORK_SHARE = 0.85
_WHOLE_MESSAGE = ("broadcast", "reduce", "send_recv")  # In the others, a GPU keeps its own part.
_DIRECT = ("all_to_all", "send_recv")  # The others pass their data on round a ring or a tree.


@cache
def shipped_collectives() -> Table:
    return load_data("hardware/collectives.yaml", Table)


def collective_ns(
    kind: Collective, size: float, gpus: int, nodes: int, device: Device, cluster: Cluster | None = None
) -> float:
    """`size` is the bytes of one GPU's larger buffer: an all-gather's result, or a reduce-scatter's input.

    The group has `gpus` GPUs, spread evenly over `nodes` nodes.
    """
    if gpus < 2:
        return 0.0
    constants = constants_for(device, shipped_collectives()).constants
    return float(
        collectives_ns(kind, np.array([size]), gpus, nodes, device, cluster or cluster_of(device), constants)[
            0
        ]
    )


def collectives_ns(
    kind: Collective, sizes: Floats, gpus: int, nodes: int, device: Device, cluster: Cluster, c: Constants
) -> Floats:
    """NCCL picks the quicker of two protocols. One starts at once but wastes bandwidth, and the other needs a start."""
    links = links_of(device)
    if links.peer_gb_per_s and links.peers and links.peers >= nodes * cluster.gpus_per_node:
        nodes = 1  # a rack whose nodes share one switch
    local, passes = math.ceil(gpus / nodes), 2 if kind == "all_reduce" else 1
    sent = sizes if kind in _WHOLE_MESSAGE else passes * sizes * (gpus - 1) / gpus
    moving = sent / _rate_in_a_node(kind, local, device, c) if local > 1 else 0 * sent
    start_ns = c["send_start_us" if kind == "send_recv" else "bulk_start_us"] * 1e3
    hops = c["hop_us"] * (c["direct_hops"] if kind in _DIRECT else 1) * (gpus - nodes)
    if nodes > 1:
        # Other groups use the network at the same time, so this one has only the share of its own GPUs.
        per_gpu = NETWORK_SHARE * cluster.network_gbit_per_s / 8 / cluster.gpus_per_node
        crossing = sizes * (gpus - local) / gpus if kind == "all_to_all" else sent / local
        moving = np.maximum(moving, crossing / per_gpu)
        if kind == "all_reduce":  # It goes along each node, and through a tree of the nodes.
            hops = c["hop_us"] * (local - 1) + c["network_hop_us"] * math.log2(nodes)
        else:
            hops += c["network_hop_us"] * (1 if kind in _DIRECT else nodes - 1)
    latency = (c["call_us"] + passes * hops) * 1e3
    return latency + np.minimum(moving / c["eager_share"], start_ns + moving)


def _rate_in_a_node(kind: Collective, gpus: int, device: Device, c: Constants) -> float:
    """The bytes that each GPU sends in a nanosecond."""
    links = links_of(device)
    peers = links.peers or max(links.gpus_per_node, gpus)
    if not links.peer_gb_per_s:
        return links.host_gb_per_s * (c["pcie_pair_share"] if gpus == 2 else c["pcie_share"])
    if gpus > peers:  # Each bridged set sends over PCIe from both of its ends.
        return links.host_gb_per_s * c["bridged_share"]
    lanes = (gpus - 1) / (peers - 1) if links.topology == "mesh" else 1
    share = c["pair_share"] if gpus == 2 else c["peer_share"]
    of_kind = {
        "all_reduce": c["all_reduce_gain"],
        "all_to_all": c["direct_gain"],
        "send_recv": c["send_gain"],
    }
    return links.peer_gb_per_s * lanes * min(share * of_kind.get(kind, 1), 1)
