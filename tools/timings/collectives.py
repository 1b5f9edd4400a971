"""The table of collectives. A series is one collective on one group of one system, at many sizes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from pyprof.model.device import Device, Links
from pyprof.prof.hardware.cluster import Cluster, cluster_of
from pyprof.prof.hardware.collectives import NETWORK_SHARE, collectives_ns
from pyprof.prof.hardware.fitting import Term
from timings.source import Source, device_named, fold_of, harness

WEIGHT = 60  # in a fit, of one series
IN_A_NODE, BETWEEN_NODES, FAULTY = (
    "collectives in a node",
    "collectives between nodes",
    "collectives that look wrong",
)
_GPUS = {
    "a100_dgx": "A100 SXM4 80GB",
    "a100_sxm": "A100 SXM4 80GB",
    "a100_pairwise_nvlink": "A100 PCIe 80GB",
    "a40_pairwise_nvlink": "A40",
    "h100_dgx": "H100 SXM",
    "h100_sxm": "H100 SXM",
    "h100_pairwise_nvlink": "H100 NVL",
    "h200_sxm": "H200 SXM",
    "b200_sxm": "B200",
    "b300_sxm": "B300",
    "gb200": "GB200",
    "gb300": "GB300",
    "l40s": "L40S",
    "rtx_pro_6000_server": "RTX PRO 6000 Server",
}
_BRIDGES = {"a100_pairwise_nvlink": 300, "a40_pairwise_nvlink": 56}  # GB/s; the listed cards have none
_SYSTEM, _GPU_COUNT = pl.col("system"), pl.col("gpus")
# Four L40S move 5 GB/s and eight move 1.3, and the A40's bridge 4, all far below plain PCIe. The bridged A100 and
# H100 have the very same times for their sends, so one is a copy.
_LOOKS_WRONG = (
    ((_SYSTEM == "l40s") & (_GPU_COUNT > 2))
    | (_SYSTEM == "a40_pairwise_nvlink")
    | (_SYSTEM.str.ends_with("pairwise_nvlink") & (pl.col("op") == "send_recv"))
)
# Vidur times each call by itself, so an all-reduce also waits for its latest GPU.
_IS_SKEWED = _SYSTEM.str.contains("_dgx|_pairwise") & (pl.col("op") == "all_reduce")


def _device(system: str) -> Device:
    device = device_named(_GPUS[system])
    if system not in _BRIDGES:
        return device
    return replace(device, links=replace(device.links or Links(), peer_gb_per_s=_BRIDGES[system], peers=2))


def _cluster(series: pl.DataFrame, device: Device) -> Cluster:
    """No network is stated, so it is taken from the series' largest messages. That leaves only latencies to check."""
    kind, gpus, local = series.select("op", "gpus", "gpus_per_node").row(0)
    if gpus == local:
        return cluster_of(device)
    large = series.filter(pl.col("bytes") > pl.col("bytes").max() / 2)
    sent = 2 * (gpus - 1) / gpus if kind == "all_reduce" else 1
    return Cluster(
        local, large.select((8 * sent * pl.col("bytes") / pl.col("ns")).median()).item() / NETWORK_SHARE
    )


def collectives(corpus: Path) -> Iterator[Source]:
    file, series = "runs/collectives.tsv.gz", ("op", "gpus", "gpus_per_node")
    table = pl.read_csv(corpus / file, separator="\t")
    lies = (
        pl.when(pl.col("gpus_per_node") < _GPU_COUNT).then(pl.lit(BETWEEN_NODES)).otherwise(pl.lit(IN_A_NODE))
    )
    octave = pl.col("bytes").log(2).floor()  # Neighbouring sizes are nearly one measurement.
    table = table.with_columns(
        pl.col("op").replace("alltoall", "all_to_all"),
        file=pl.lit(file),
        kind=pl.when(_LOOKS_WRONG).then(pl.lit(FAULTY)).otherwise(lies),
        ns=pl.col("us") * 1e3,
        weight=~_LOOKS_WRONG
        * WEIGHT
        / pl.len().over("system", *series, octave)
        / octave.n_unique().over("system", *series),
        fold=pl.Series([fold_of(*row) for row in table.select("op", "gpus", octave).rows()]),
    )
    for (system,), rows in table.group_by("system", maintain_order=True):
        device, terms = _device(system), [harness("skew_us", rows.select(_IS_SKEWED * 1e3).to_numpy()[:, 0])]
        for (kind, gpus, local), own in rows.with_row_index("place").group_by(series, maintain_order=True):
            sizes, cluster = own["bytes"].cast(pl.Float64).to_numpy(), _cluster(own, device)
            times = partial(collectives_ns, kind, sizes, gpus, gpus // local, device, cluster)
            terms.append(Term(times, own["place"].to_numpy()))
        yield Source(device, rows, terms)
