"""The GPUs that a job runs on."""

import math
from dataclasses import dataclass

from pyprof.model.errors import UsageError

_USUAL_NODE = 8  # GPUs, as in a DGX or HGX machine


@dataclass(frozen=True)
class Cluster:
    gpus: int = 1
    gpus_per_node: int | None = None
    network_gbit_per_s: float | None = (
        None  # of one node, all its cards together; None for the GPU's usual one
    )

    def __post_init__(self) -> None:
        if self.gpus < 1 or (self.gpus_per_node is not None and self.gpus_per_node < 1):
            raise UsageError("the number of GPUs, in all and to a node, must be 1 or more")
        if self.gpus % self.node_gpus:
            raise UsageError(
                f"{self.gpus} GPUs don't fill whole nodes of {self.node_gpus}; say how many go to a node"
            )
        if self.network_gbit_per_s is not None and not 0 < self.network_gbit_per_s < math.inf:
            raise UsageError("the network's speed must be a number above 0")

    @property
    def node_gpus(self) -> int:
        """How many of the job's GPUs share a node."""
        return min(self.gpus, self.gpus_per_node or _USUAL_NODE)

    @property
    def nodes(self) -> int:
        return self.gpus // self.node_gpus
