"""The ops of compiled regions, and the data that flows between them."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

# An `opaque` op, such as a product, keeps its own kernel, and needs its operands in memory.
Kind = Literal["pointwise", "reduction", "opaque"]


@dataclass(eq=False, slots=True)
class Region:
    """One run of one compiled graph, with its backward pass."""

    is_graphed: bool  # a CUDA graph launches its kernels
    ended_at: int | None = None  # how long the log of allocations was when its forward pass ended


class Stage(NamedTuple):
    """No kernel holds ops of two stages."""

    region: Region
    phase: Literal["forward", "recompute", "backward"]


class Reduction(NamedTuple):
    results: int
    is_across_rows: bool  # it adds up elements that are far apart in memory, as a bias's gradient does
    is_split: bool  # no one block of threads sees all of a result's elements, so none can use the result


@dataclass(eq=False, slots=True)
class Buffer:
    """A block of memory, as the script allocated it."""

    block: int
    bytes: int
    made_in: Stage | None = None  # None for one that compiled code was given
    escapes: bool = False  # something that was not compiled with it uses it


@dataclass(eq=False, slots=True)
class Value:
    """What a buffer holds from one write to the next."""

    buffer: Buffer | None  # None for the statistics inside a softmax or a norm, which the script never sees
    bytes: int
    dtype: str
    item_bytes: int
    maker: "Node | None" = None
    ready_at: int = -1  # the place of the launch that writes it
    readers: "list[Node]" = field(default_factory=list)
    is_stored: bool = True  # otherwise each reader computes it anew


class Read(NamedTuple):
    value: Value
    offset: int  # tells apart the slices of one value
    bytes: int


@dataclass(eq=False, slots=True)
class Node:
    name: str
    kind: Kind
    stage: Stage
    place: int  # of its launch among the run's
    elements: int  # how many its loops visit
    reads: list[Read]
    writes: list[Value] = field(default_factory=list)
    reduction: Reduction | None = None
    is_random: bool = False


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)  # each after those that it is made from
    duplicates: list[int] = field(default_factory=list)  # blocks that only repeat an earlier value
    needless: list[int] = field(default_factory=list)  # the places of the launches that made them
