"""What a range means, whichever dialect it was written in."""

from enum import IntEnum

from msgspec import Struct

from pyprof.model.marker import Note
from pyprof.model.signature import Signature


class Work(IntEnum):
    """Whether an op does work of its own on a CPU."""

    NONE = 0  # a view, an allocation, or a query such as a tensor's size
    WHOLE = 1  # an ATen kernel; any ops inside it are part of its work
    WRAPPER = 2  # it leaves the work to the ops inside it, if there are any
    OPAQUE = 3  # a custom op or compiled code; time outside the ops inside it is work too


class Label(Struct, frozen=True, gc=False):
    """The meaning of a range. A range can have several, such as op and module; an empty label has none."""

    name: str = ""
    signature: Signature | None = None  # it is an op call
    work: Work = Work.NONE
    ours: bool = False  # it is our marker, into which torch's ranges for the same call are merged
    composite: bool = False  # our marker for an op whose parts only torch's ranges show
    raised: bool = False  # our empty marker at the end of an op that raised
    handler: str | None = None  # torch's range around a `__torch_dispatch__`: of a `mode` or a `subclass`
    weak: bool = False  # it counts as an op only for kernels that have no op inside it
    node: str | None = None  # it runs this autograd node
    engine: bool = False  # the engine's range around a node, which also sums gradients
    layer: str | None = None
    user: str | None = None  # any other range of the user's
    path: str | None = None  # a whole module path
    instance: str | None = None  # one module of a path, such as `Conv2d_0`
    module: str | None = None  # the module's class
    stack: tuple[str, ...] = ()  # a whole call stack of the user's frames
    frame: str | None = None  # one of the user's frames, at its `def` line
    phase: str | None = None
    optimizer_step: bool = False
    step: bool = False
    step_number: int | None = None
    raw: str | None = None  # a PyProf argument or module marker, as written
    from_pyprof: bool = False
    device: str | None = None  # the type of the op's device, if our marker says it isn't the CPU
    anchor: bool = False  # our empty marker: it only shows where a node was created
    note: Note | None = None
    borrowed: bool = False  # its arguments are those of the same call in the marked step
