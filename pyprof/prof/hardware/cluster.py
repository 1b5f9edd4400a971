"""The nodes that a job runs on, and how a group of its GPUs lies over them."""

from collections.abc import Iterable
from typing import NamedTuple

from pyprof.model.device import Device, Links
from pyprof.prof.hardware.devices import nearest_listed


class Cluster(NamedTuple):
    gpus_per_node: int
    network_gbit_per_s: float  # of a whole node, in one direction

    def nodes_of(self, ranks: Iterable[int]) -> int:
        """How many nodes those ranks are on. Launchers fill one node before the next."""
        return len({rank // self.gpus_per_node for rank in ranks})


def links_of(device: Device) -> Links:
    return device.links or nearest_listed(device).links or Links()


def cluster_of(
    device: Device, gpus_per_node: int | None = None, network_gbit_per_s: float | None = None
) -> Cluster:
    """What is not given is as in that GPU's usual server, which has a share of the network for each GPU."""
    usual = links_of(device)
    gpus = gpus_per_node or int(usual.gpus_per_node)
    return Cluster(gpus, network_gbit_per_s or usual.network_gbit_per_s * gpus / usual.gpus_per_node)


def links_in_words(device: Device, cluster: Cluster) -> str:
    links = links_of(device)
    inside = (
        f"a {links.peer_gb_per_s:g} GB/s link"
        if links.peer_gb_per_s
        else f"PCIe at {links.host_gb_per_s:g} GB/s"
    )
    borrowed = "" if device.links else f", as for the {nearest_listed(device).name}"
    return (
        f"{cluster.gpus_per_node} GPUs to a node, joined by {inside}{borrowed}, "
        f"and {cluster.network_gbit_per_s:,g} Gb/s between nodes"
    )
