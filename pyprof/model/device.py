"""A device's peak rates, as listed, derived or measured."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

RateType = Literal["float64", "float32", "tf32", "float16", "bfloat16", "float8", "float4", "int8"]
# The constants of the model of attainable time, which is in `prof/hardware/attainable.py`.
Constant = Literal[
    # The shortest time that a kernel of each kind takes.
    "floor_us", "row_floor_us", "product_floor_us", "attention_floor_us",
    # The share of the peak that products reach; convolutions and attention reach a share of that.
    "vector_share", "matrix_share", "conv_share", "attention_share", "vector_conv_share",
    # The share of the bandwidth that each kind reaches.
    "stream_share", "reduction_share", "norm_share", "softmax_share", "other_share",
    # The exponents of the waste from padding to tiles and from idle SMs in the last wave. Then a product's
    # start-up cost, as an addition to its inner dimension.
    "padding", "waves", "vector_ramp", "matrix_ramp",
    "indexed_per_ns",  # strided or broadcast elements that an SM addresses
    "overlap",  # the compute and memory times combine as a norm of order 1 + this
    # The speed-up of traffic that fits the cache, and the cost of reading again rows that don't fit.
    "cache_gain", "reread", "reread_from",
    # Throttling: the clock is the card's watts per TFLOP/s, over those that it needs, raised to a power.
    "watts_per_tflops", "matrix_power", "throttling",
]  # fmt: skip
Amount = Annotated[float, Meta(gt=0, lt=1e7)]  # A larger figure must be in the wrong unit.
_Count = Annotated[float, Meta(ge=1, lt=1e7, multiple_of=1)]  # a device file's numbers are all read as floats
_Text = Annotated[str, Meta(min_length=1)]


class Links(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What joins a GPU to its host and to other GPUs. Rates are nominal, and for one direction."""

    host_gb_per_s: Amount = 32  # PCIe; it also carries the traffic to GPUs that are not peers
    peer_gb_per_s: Amount | None = None  # NVLink or Infinity Fabric, all of one GPU's lanes together
    peers: _Count | None = None  # the GPUs that this link joins, if that is not one node's
    topology: Literal["switch", "mesh"] = (
        "switch"  # in a mesh, each peer is reached by its own part of the lanes
    )
    gpus_per_node: _Count = 8
    network_gbit_per_s: Amount = 100  # of a whole node


class Device(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Matrix rates are for products on tensor or matrix cores, and vector rates for the rest."""

    name: _Text
    kind: Literal["gpu", "cpu"] = "gpu"
    device_names: Annotated[tuple[_Text, ...], Meta(max_length=1000)] = ()  # as drivers report them
    compute_capability: _Text | None = None
    sm_count: Amount | None = None
    gb_per_s: Amount | None = None
    vector_tflops: dict[RateType, Amount] = {}
    matrix_tflops: dict[RateType, Amount] = {}
    source: str = ""
    memory_gb: Amount | None = None  # also tells variants of one name apart, and sizes a MIG slice
    watts: Amount | None = None  # the power limit, which holds the clock down under load
    attainable: dict[Constant, Amount] = {}  # these override the constants of its family
    links: Links | None = None

    def __post_init__(self) -> None:
        if not (self.gb_per_s or self.vector_tflops or self.matrix_tflops):
            raise ValueError("the device has no `gb_per_s`, `vector_tflops` or `matrix_tflops`")

    @property
    def bytes_per_second(self) -> float | None:
        return self.gb_per_s and self.gb_per_s * 1e9

    @property
    def memory_bytes(self) -> int | None:
        """The nominal size. The driver and error correction take up to a tenth of it."""
        return int(self.memory_gb * 2**30) if self.memory_gb else None

    @property
    def vector(self) -> dict[str, float]:
        """FLOPs per second, as is `matrix`."""
        return {dtype: rate * 1e12 for dtype, rate in self.vector_tflops.items()}

    @property
    def matrix(self) -> dict[str, float]:
        return {dtype: rate * 1e12 for dtype, rate in self.matrix_tflops.items()}


class Timing(NamedTuple):
    """One op's time. `sizes` are batch, m, k and n for `linear` and `bmm`, and otherwise the input's shape."""

    op: str
    dtype: str
    sizes: tuple[int, ...]
    ns: float
