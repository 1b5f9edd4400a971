"""How long each call of a run with shapes only takes on the host, and on a GPU that does nothing else."""

import polars as pl

from pyprof.model.device import Device
from pyprof.model.signature import decode_ops
from pyprof.model.tables import Capture, map_distinct
from pyprof.pretend.protocol import Call, Collective, Run
from pyprof.pretend.running import card_of
from pyprof.prof.hardware.attainable import attainable_ns, is_sustained
from pyprof.prof.hardware.cluster import Cluster, links_of
from pyprof.prof.hardware.collectives import collective_ns
from pyprof.prof.ops.call import tensors_in

# These are assumed: a script can't show what host it will run on.
LAUNCH_NS = 10_000
_HOST_NS = {"eager": LAUNCH_NS, "compiled": 6_000, "graph": 200, "fused": 0}
_COLLECTIVE_HOST_NS = 100_000  # Real traces show 270 us, with the profiler's own cost.
LINK_GB_PER_S = 10
# NCCL's kernel holds one SM for each of its blocks. Real traces show 8 to 32, and more on faster links.
_BLOCKS_ON_NVLINK, _BLOCKS_ON_A_NETWORK, _BLOCKS_ON_PCIE = 24, 16, 8
_MOST_SM_SHARE = 0.3  # for a GPU with few SMs


def durations_of(
    run: Run, calls: pl.Series, priced: Capture, device: Device, cluster: Cluster
) -> pl.DataFrame:
    """For each of `calls`, whose rows `priced` has: its `duration`, its `host_ns`, and how it shares the GPU.

    Kernels that `compute` divide the GPU among them. A collective takes an `sm_share` from those.
    """

    def cells(call: Call, kernel_ns: int) -> tuple[int, int, bool, float]:
        if sent := call.collective:
            time = collective_ns(sent.kind, sent.bytes, sent.ranks, sent.nodes, device, cluster)
            return round(time), _COLLECTIVE_HOST_NS, False, _sm_share(sent, device)
        return kernel_ns, _HOST_NS[call.launcher], not call.copy, 0.0

    rows = [
        cells(run.calls[call], time) for call, time in zip(calls, _kernel_ns(priced, device), strict=True)
    ]
    schema = {"duration": pl.Int64, "host_ns": pl.Int64, "compute": pl.Boolean, "sm_share": pl.Float64}
    collectives = [run.calls[call].collective for call in calls]
    return pl.DataFrame(rows, schema, orient="row").with_columns(
        call=calls,
        is_product=priced.work["category"].eq_missing("gemm"),
        is_chunked=pl.Series([bool(each and each.is_chunked) for each in collectives]),
        gathers=pl.Series([bool(each and each.kind == "all_gather") for each in collectives]),
    )


def _kernel_ns(priced: Capture, device: Device) -> pl.Series:
    """An op without a formula is taken to move its operands twice, as 32-bit numbers."""

    def traffic(cell: str) -> int:
        return 8 * sum(tensor.numel for tensor in tensors_in(decode_ops(cell)[0].args or ()))

    work = priced.work
    guessed = map_distinct(work["ops"], traffic, pl.Int64)
    demands = work.with_columns(pl.col("bytes").fill_null(guessed).clip(lower_bound=1), helper=False)
    crossing = pl.col("copy_bytes") / LINK_GB_PER_S + 1000
    modelled = attainable_ns(demands, device, sustained=is_sustained(work))
    duration = pl.coalesce(crossing, modelled, 0).round().cast(pl.Int64)
    return work.select(duration).to_series()


def _sm_share(collective: Collective, device: Device) -> float:
    in_a_node = _BLOCKS_ON_NVLINK if links_of(device).peer_gb_per_s else _BLOCKS_ON_PCIE
    blocks = _BLOCKS_ON_A_NETWORK if collective.nodes > 1 else in_a_node
    return min(blocks / card_of(device).sm_count, _MOST_SM_SHARE)
