"""What the script has done so far: its ops with their places, its allocations, and what it was told."""

import struct
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any, NoReturn

import torch
from msgspec.structs import replace

from pyprof.model.marker import LAYER_PREFIX
from pyprof.model.script_facts import MadeUp, Reading
from pyprof.model.signature import Signature, encode_ops
from pyprof.nvtx import private
from pyprof.nvtx.markers.arguments import key_of, named_values, values_of
from pyprof.nvtx.markers.places import Place, Places
from pyprof.nvtx.markers.ranges import Label, layers
from pyprof.pretend.protocol import ALLOCATION, DEFAULT_STREAM, LAUNCH, SYNC, UNKNOWN, Call, Run, Site, Sync

_Origin = tuple[Place, tuple[Label, ...]]
_pack_launch, _pack_allocation, _pack_sync = (
    struct.Struct("=" + "".join(fields.values())).pack for fields in (LAUNCH, ALLOCATION, SYNC)
)
# A backward pass follows its forward pass closely, so only the newest nodes' origins are kept.
_NODES_KEPT = 1 << 20


class _Current(threading.local):
    stream = DEFAULT_STREAM


class Log:
    def __init__(self) -> None:
        self.run = Run()
        self.stop: Callable[[], NoReturn] = sys.exit  # ends the script where it stands
        self.after_launch: Callable[[], None] = lambda: None
        self.before_end: list[Callable[[], None]] = []  # these put the last touches to the run
        self.launches = self.device_launches = 0  # the latter leaves out work on real values on the host
        self.gpu_bytes = self.most_gpu_bytes = 0
        self.current = _Current()
        self._syncs = 0
        self._places = Places()
        self._ops: dict[Any, int] = {}
        self._calls: dict[Call, int] = {}
        self._sites: dict[Any, int] = {}
        self._origins: list[_Origin | None] = [None] * _NODES_KEPT  # by autograd node
        self._next_node = 0
        self._is_after_backward = True  # or before any forward pass

    def claim_nodes(self, caller: FrameType | None) -> Place | None:
        """Autograd makes a node just before its op comes to us, so the newest belong to this place.

        Finding a place is slow, so it is returned if it had to be found.
        """
        first, self._next_node = self._next_node, private.next_sequence_number()
        if first >= self._next_node:
            return None
        self._is_after_backward = False
        place = self._places.of(caller, private.running_node() is not None)
        for number in range(first, self._next_node):
            self._origins[number % _NODES_KEPT] = place, layers.open
        return place

    def site(self, caller: FrameType | None) -> int:
        node = private.running_node()
        place = self.claim_nodes(caller) or self._places.of(caller, node is not None)
        phase, names = place.phase, layers.open
        if node is not None and phase != "recompute":
            phase = "backward"
            if not hasattr(node, "variable"):
                origin = self._origins[private.sequence_number_of(node) % _NODES_KEPT]
                place, names = (origin[0], origin[1] or names) if origin else (place, names)
            elif owner := self._places.modules.owner(node.variable):
                place = self._places.named(owner.name, owner.stack)
        if phase in ("forward", "backward"):
            self._is_after_backward = phase == "backward"
        phase = phase or ("other" if self._is_after_backward else "forward")
        key = place, names, phase, node.name() if node else None, torch.is_grad_enabled()
        number = self._sites.get(key)
        if number is None:
            number = self._sites[key] = len(self.run.sites)
            texts = tuple(label.text.removeprefix(LAYER_PREFIX) for label in names)
            self.run.sites.append(Site(place.path, place.module, place.stack, texts, *key[2:]))
        return number

    def op(
        self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any], ignores_floats: bool = False
    ) -> int:
        """With `ignores_floats`, calls that differ only in such numbers as a learning rate are one op."""
        positional, named = key_of(args), key_of(kwargs.values()) if kwargs else ()
        key = name, tuple(kwargs), positional, named
        number = self._ops.get(key)
        if number is not None:
            return number
        if ignores_floats:
            key = name, tuple(kwargs), _without_floats(positional), _without_floats(named)
        if key not in self._ops:
            self._ops[key] = len(self.run.ops)
            signature = Signature(name, values_of(positional), named_values(kwargs, named))
            self.run.ops.append(encode_ops([signature]))
        return self._ops[key]

    def described_op(self, signature: Signature) -> int:
        """The same for a call that its arguments don't describe, such as a collective."""
        if signature not in self._ops:
            self._ops[signature] = len(self.run.ops)
            self.run.ops.append(encode_ops([signature]))
        return self._ops[signature]

    def number_of(self, call: Call) -> int:
        number = self._calls.get(call)
        if number is None:
            number = self._calls[call] = len(self.run.calls)
            self.run.calls.append(call)
        return number

    def launch(self, call: Call, site: int, is_host_work: bool = False) -> None:
        if self.current.stream != DEFAULT_STREAM:
            call = replace(call, stream=self.current.stream)
        self.run.launches += _pack_launch(self.number_of(call), site)
        self.launches += 1
        self.device_launches += not is_host_work
        self.after_launch()

    def copy(self, tensor: torch.Tensor, direction: str, waits: bool, name: str = "aten::copy_") -> Call:
        op = self.op(name, (tensor, tensor) if name == "aten::copy_" else (tensor,), {})
        size = tensor.numel() * tensor.element_size()
        call = Call(op, True, False, direction, size, waits)
        self.launch(call, self.site(sys._getframe()))
        return call

    def allocation(self, block: int, change: int, on_gpu: bool, op: int, site: int) -> None:
        self.run.allocations += _pack_allocation(
            self.launches, block, change, on_gpu, op, site, self.current.stream
        )
        if on_gpu:
            self.gpu_bytes += change
            if self.gpu_bytes > self.most_gpu_bytes:
                self.most_gpu_bytes = self.gpu_bytes

    def wait(self) -> None:
        self.run.waits.append(self.launches)

    def sync(self, kind: Sync, stream: int = UNKNOWN, record: int = UNKNOWN) -> int:
        """Gives its number, by which later ones refer to an event that it records."""
        self.run.syncs += _pack_sync(self.launches, kind, stream, record)
        self._syncs += 1
        return self._syncs - 1

    def line(self) -> str | None:
        """The script's own line, and the library's below it if there is one."""
        stack = self._places.of(sys._getframe(), False).stack
        own = [line for line in stack if "site-packages" not in line and "dist-packages" not in line]
        if own and own[-1] != stack[-1]:
            return f"{stack[-1]} (from {own[-1]})"
        return stack[-1] if stack else None

    def made_up(self, reading: Reading) -> None:
        if (line := self.line()) and (entry := MadeUp(line, reading)) not in self.run.made_up:
            self.run.made_up.append(entry)

    def note(self, text: str) -> None:
        if text not in self.run.notes:
            self.run.notes.append(text)

    def refuse(self, cause: str) -> NoReturn:
        """No exception is raised: the script could catch it, and go on along a path that no GPU would take."""
        line = self.line()
        self.run.error = f"{line}: {cause}" if line else cause
        self.stop()


def _without_floats(key: Any) -> Any:
    """`key_of` gives a float as `(float, value)`, and a list as `(tuple, key)`."""

    def masked(item: Any) -> Any:
        kind = item[0] if type(item) is tuple else None
        if kind is tuple:
            return tuple, _without_floats(item[1])
        return float if kind is float else item

    return tuple(map(masked, key))


log = Log()
