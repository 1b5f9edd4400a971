"""Recovers the arguments and shapes that a call did not record from the calls around it."""

from collections.abc import Callable

from pyprof.model.signature import Tensor, Unknown
from pyprof.prof.cost import NotRecorded
from pyprof.prof.ops.binding import bind_all
from pyprof.prof.ops.call import Call


def inherit(call: Call, family: str, *names: str) -> None:
    """Take unrecorded arguments from an enclosing or forward call with `family` in its name."""
    missing = [name for name in names if isinstance(call.arguments.get(name, Unknown()), Unknown)]
    for signatures, relation in ((call.context.enclosing, "enclosing"), (call.context.forward, "forward")):
        for other in bind_all(signatures if missing else ()):
            found = [name for name in missing if name in other.arguments and other.known(name)]
            if family in other.name and found:
                call.arguments.update({name: other.arguments[name] for name in found})
                call.note(
                    f"{', '.join(f'`{name}`' for name in found)} taken from the {relation} {other.name}"
                )
                missing = [name for name in missing if name not in found]


def observed_output(call: Call, fits: Callable[[tuple[int, ...]], bool]) -> tuple[int, ...] | None:
    """The shape of the call's result, as its backward or one of the next ops received it."""
    source = call.tensor("self")
    for other in bind_all(call.context.backward):
        gradient = other.optional("grad_output")
        given = other.optional("self")
        if gradient and fits(gradient.shape) and (given is None or given.numel == source.numel):
            call.note(f"the output's shape was not recorded; taken from the gradient given to {other.name}")
            return gradient.shape
    for other in bind_all(call.context.following):
        shapes = [tensor.shape for tensor in other.inputs if tensor.numel > 1]
        if not shapes:
            continue  # a counter, such as batch norm's
        # A parallel branch reads the same input, which can look like an output of the same size.
        branch = shapes[0] == source.shape and ("conv" in other.name or "pool" in other.name)
        if fits(shapes[0]) and not branch:
            call.note(
                f"the output's shape was not recorded; taken from the input of the next op, {other.name}"
            )
            return shapes[0]
        if other.stem not in ("copy", "fill"):  # such as autocast's cast of the next weight
            break
    return None


def shaped(call: Call, name: str, dtype: str | None) -> Tensor:
    """A tensor that older backward ops pass as `NAME_size`."""
    if name not in call.arguments and call.known(f"{name}_size") and f"{name}_size" in call.arguments:
        return Tensor(call.integers(f"{name}_size"), dtype)
    inherit(call, "conv", name)
    call.arguments.setdefault(name, Unknown())
    tensor = call.tensor(name)
    call.arguments[name] = tensor = Tensor(tensor.shape, tensor.dtype or dtype)
    return tensor


def from_forward(call: Call, name: str) -> Tensor:
    """A tensor that the forward op was given."""
    for other in bind_all(call.context.forward):
        if tensor := other.optional(name):
            call.note(f"the size of `{name}` taken from the forward {other.name}")
            return tensor
    raise NotRecorded(f"the size of `{name}` was not recorded, nor was the forward op")
