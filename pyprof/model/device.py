"""A device's peak rates, as listed, derived or measured."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

RateType = Literal["float64", "float32", "tf32", "float16", "bfloat16", "float8", "float4", "int8"]
# The constants of the model of attainable time, whose terms are in `prof/hardware/terms/`. Products have a set
# for each library of kernels: that of the vector cores, of the matrix cores, and of their 8- and 4-bit types.
Constant = Literal[
    # The shortest time that a kernel of each kind takes.
    "floor_us", "row_floor_us", "product_floor_us", "matrix_floor_us", "float8_floor_us", "float4_floor_us",
    "experts_floor_us", "attention_floor_us", "decode_floor_us",
    # The share of the peak that products reach. The other kinds reach a share of that, and attention's backward
    # a share of its forward's. A script doesn't say which kernel does that, so it has the share of published runs.
    "vector_share", "matrix_share", "float8_share", "float4_share", "experts_share", "conv_share",
    "vector_conv_share", "attention_share", "backward_share", "script_backward_share",
    "winograd_gain",  # the speed-up of a 3-by-3 convolution on the vector cores
    # The share of the bandwidth that each kind reaches.
    "stream_share", "reduction_share", "norm_share", "softmax_share", "batch_norm_share", "other_share",
    "matrix_operand_share", "float8_operand_share", "float4_operand_share", "experts_operand_share",
    "attention_operand_share", "decode_share",
    "float8_scaling_bytes", "float4_scaling_bytes",  # what scaling a result costs, as further traffic
    # The exponents of the waste from padding to tiles, from idle SMs in the last wave, and from a batch norm's
    # having fewer channels than the GPU has SMs.
    "padding", "matrix_padding", "float8_padding", "float4_padding",
    "waves", "matrix_waves", "float8_waves", "float4_waves", "few_channels", "native_few_channels",
    # A tile's start-up cost, as an addition to its inner dimension or its keys, and a softmax's cost, as an
    # addition to the size of a head.
    "vector_ramp", "matrix_ramp", "float8_ramp", "float4_ramp", "attention_ramp", "softmax_width",
    # The time of one walk along an inner dimension or keys of 1,024, and the exponents with which it grows with
    # that length and with the size of the result.
    "depth_us", "depth_growth", "depth_crowding", "float8_depth_us", "float4_depth_us",
    "attention_depth_us", "attention_depth_growth", "decode_depth_us", "decode_depth_growth",
    # What an SM needs for each block of attention, and for 1,024 cached keys.
    "attention_block_us", "decode_block_us", "decode_keys_us",
    # The most that an SM gets through: FLOPs of a kernel that is written for any GPU, and elements that it must
    # address, convert to another layout, normalise, pool, give a pool's gradient, or normalise in torch's own kernel.
    "portable_flops_per_ns", "indexed_per_ns", "converted_per_ns", "normalised_per_ns", "pooled_per_ns",
    "unpooled_per_ns", "native_per_ns",
    # A kernel's limits combine as a norm of order 1 + this.
    "overlap", "matrix_overlap", "float8_overlap", "float4_overlap", "attention_overlap", "decode_overlap",
    # The speed-up of traffic that fits the cache, and the cost of reading again rows that don't fit.
    "cache_gain", "matrix_cache_gain", "float8_cache_gain", "float4_cache_gain", "attention_cache_gain",
    "reread", "reread_from",
    # Throttling: the clock is the card's watts per TFLOP/s, over those that it needs, raised to a power. Matrix
    # cores need a share of the vector cores' watts for a TFLOP/s, and a multiple of that under sustained load.
    "watts_per_tflops", "matrix_power", "sustained_power", "throttling",
    "sustained_share",  # of their rate, what products on matrix cores keep under sustained load, whatever the watts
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
