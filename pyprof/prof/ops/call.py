"""An op call as formulas see it: named arguments, and a record of everything deduced on the way."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from pyprof.model.engine_steps import EngineStep
from pyprof.model.signature import Signature, Tensor, Unknown, Value
from pyprof.prof.cost import NotRecorded, Unpriceable
from pyprof.prof.model_config import ModelConfig
from pyprof.prof.ops.dtypes import dtype_named, promote
from pyprof.prof.ops.recorders import Recorder, recorder_of

# Stands for a recorded value that is not of the kind that the op takes there.
MISFIT = Unknown("misfit")
# The warnings of `Call.assume` start with this, so that a summary can show them beside its figures.
ASSUMPTION_PREFIX = "assumed for "
_Number = TypeVar("_Number", bool, int, float)


class Context(NamedTuple):
    """What else the trace shows about a call. Formulas use it only for what the call's arguments lack."""

    kernels: tuple[str, ...] = ()  # the names of its own kernels, in launch order; none on a CPU
    enclosing: tuple[Signature, ...] = ()  # innermost first
    forward: tuple[Signature, ...] = ()  # the calls that made the autograd node it runs in, innermost first
    backward: tuple[Signature, ...] = ()  # calls in the node that it made
    following: tuple[Signature, ...] = ()  # the next few calls on its thread
    usual_dtype: str | None = None  # the float type that most of the capture's kernels name
    step: EngineStep | None = None  # for an engine's attention
    window: int | None = None  # its layer's sliding window; 0 if it is known to have none
    model: ModelConfig | None = None


def tensors_in(values: Iterable[Value]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, tuple):
            yield from tensors_in(value)


@dataclass(slots=True)
class Call:
    """`name` has no `aten::`. `arguments` are in schema order, with `input` spelt `self`."""

    name: str
    arguments: dict[str, Value]
    signature: Signature
    context: Context
    outs: tuple[Tensor, ...] = ()  # `out=` arguments
    unsized: str | None = None  # an argument that is a sparse or nested tensor, if the recorder shows that
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def note(self, deduction: str, doubtful: bool = False) -> None:
        """Record a deduction. A doubtful one could be far out, so the user is also warned."""
        if deduction not in self.notes:
            self.notes.append(deduction)
            if doubtful:
                self.doubts.append(f"{self.name}: {deduction}")

    def assume(self, assumption: str) -> None:
        """Record something that the cost depends on and that the trace cannot confirm."""
        if assumption not in self.notes:
            self.notes.append(assumption)
            self.doubts.append(f"{ASSUMPTION_PREFIX}{self.name}: {assumption}")

    @property
    def stem(self) -> str:
        """The name without the `_` of an in-place form."""
        return self.name if self.name.endswith("__") else self.name.removesuffix("_")

    @property
    def recorder(self) -> Recorder:
        return recorder_of(self.signature)

    @property
    def inputs(self) -> list[Tensor]:
        return list(tensors_in(self.arguments.values()))

    def known(self, name: str) -> bool:
        """Whether the value was recorded. An argument that the op does not take is a known None."""
        return not isinstance(self.arguments.get(name), Unknown)

    def value(self, name: str) -> Value:
        value = self.arguments.get(name)
        if value == MISFIT:
            raise Unpriceable(f"`{name}` is of the wrong kind")
        if isinstance(value, Unknown):
            raise NotRecorded(f"`{name}` was not recorded")
        return value

    def optional(self, name: str) -> Tensor | None:
        value = self.arguments.get(name)
        return value if isinstance(value, Tensor) else None

    def tensor(self, *names: str) -> Tensor:
        """The first of these arguments that the op takes. A number counts as a tensor without dimensions."""
        name = next((name for name in names if name in self.arguments), names[0])
        value = self.value(name)
        if isinstance(value, bool | int | float):
            return Tensor((), promote([value]))
        if not isinstance(value, Tensor):
            raise Unpriceable(f"`{name}` is not a tensor")
        return value

    def tensors(self, name: str) -> list[Tensor]:
        tensors = list(tensors_in([self.value(name)]))
        if not tensors:
            raise NotRecorded(f"the tensors of `{name}` were not recorded")
        return tensors

    def integer(self, name: str) -> int:
        value = self.value(name)
        if not isinstance(value, int):
            raise Unpriceable(f"`{name}` is not an integer")
        return value

    def integers(self, name: str, length: int | None = None) -> tuple[int, ...]:
        """A list of integers, empty for None. With `length`, a single one stands for every dimension."""
        value = self.value(name)
        items = value if isinstance(value, tuple) else () if value is None else (value,)
        numbers = tuple(item for item in items if isinstance(item, int))
        if len(numbers) != len(items):
            raise Unpriceable(f"`{name}` is not a list of integers")
        if length is not None and len(numbers) == 1:
            return numbers * length
        if length is not None and len(numbers) not in (0, length):
            raise Unpriceable(f"`{name}` has the wrong length")
        return numbers

    def setting(self, name: str, usual: _Number, doubtful: bool = False) -> _Number | float:
        """A scalar, or `usual` if the op has none or it is None. If it was not recorded, that is noted."""
        value = self.arguments.get(name)
        if isinstance(value, Unknown):
            self.note(f"`{name}` was not recorded; taken as {usual}", doubtful)
        return value if isinstance(value, bool | int | float) else usual

    def mask(self, name: str, usual: tuple[bool, ...], doubtful: bool = False) -> tuple[bool, ...]:
        """Which gradients were asked for. The result has the length of `usual`, which is also the fallback."""
        value = self.arguments.get(name)
        if isinstance(value, tuple) and value:
            return (*map(bool, value), *[False] * len(usual))[: len(usual)]
        if name in self.arguments:
            self.note(f"`{name}` was not recorded; taken as {list(usual)}", doubtful)
        return usual

    def result_dtype(self, usual: str | None, name: str = "dtype") -> str | None:
        """The dtype of `out=` if there is one, or else the dtype that was asked for, or else `usual`."""
        if self.outs:
            return self.outs[0].dtype
        value = self.arguments.get(name)
        if isinstance(value, Unknown):
            self.note(f"`{name}` was not recorded; taken as {usual}")
        return dtype_named(value) or usual
