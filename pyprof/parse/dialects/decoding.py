"""Tells which dialect a range's text is in, and turns it into a label."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

from msgspec import structs

from pyprof.model import marker as our_markers
from pyprof.model.collectives import is_backend_range, is_frontend_op
from pyprof.model.errors import Warnings
from pyprof.model.signature import Signature, Tensor
from pyprof.parse.dialects import pyprof_markers
from pyprof.parse.dialects.frames import file_and_line, is_users, phase_of
from pyprof.parse.dialects.labels import Label, Work
from pyprof.parse.dialects.literals import TooManyValuesError, check_values
from pyprof.parse.events import RangeText

ENGINE = "autograd::engine::evaluate_function: "
_MODULE_FRAME = "nn.Module: "
_NODE = re.compile(
    r"[\w:]+(Backward\d*|Backwards)|(torch::autograd::)?(AccumulateGrad|CopySlices|CppNode<.*)"
)
_NAMESPACED = re.compile(r"[\w.]+::\S+")
_TORCH_NAMESPACES = ("aten::", "prims::", "quantized::", "inductor::")
_GENERATED_KERNEL = re.compile(r"triton_\w*|(graph_\d+_)?cpp_\w*fused\w*")
_COMPILED_GRAPH = "## Call CompiledFxGraph"
_HANDLERS = {"PythonDispatchMode": "mode", "PythonSubclass": "subclass"}
_OUR_BOOKKEEPING = ("pyprof recording", "pyprof tensors/")
_TORCH_PLUMBING = (
    "TorchDynamo Cache Lookup",
    "Torch-Compiled Region",
    "Pregraph bytecode",
    "AOTDispatcher Runtime Wrapper",
    "profiler::_record_function",
    *_OUR_BOOKKEEPING,
)
_STEP = re.compile(r"ProfilerStep#(\d{1,18})")
_OPTIMIZER_STEP = re.compile(r"Optimizer\.step#.*|torch\.optim\.[\w.]*\.step")
_DATA_LOADER = re.compile(r"enumerate\(DataLoader\)#.*|.*DataLoaderIter\.__next__")
_USERS_OPTIMIZER = re.compile(r"\W*optimi[sz]er([ _.]step)?\W*", re.IGNORECASE)
_USERS_FORWARD = re.compile(r"\W*forward([ _]pass)?\W*", re.IGNORECASE)
_MODULE_PATH = re.compile(r"(?!(Forward|Backward)$)[A-Z]\w*(\.\w+)*")
# No user calls a range this, so a file with one and no counters is from the first `emit_nvtx`.
_ONLY_TORCH_SAYS = re.compile(
    r"[A-Z]\w*Backward\d|addmm|N5torch8autograd.*|(torch::autograd::)?AccumulateGrad"
)


@cache
def aten_ops() -> dict[str, Work]:
    kinds = json.loads(Path(__file__).with_name("aten_kinds.json").read_text())
    works = {"free": Work.NONE, "composite": Work.WRAPPER, "working": Work.WHOLE}
    return {name: work for kind, work in works.items() for name in kinds[kind].split()}


@lru_cache(maxsize=4096)
def _work_of(op: str) -> Work:
    if op.startswith("aten::"):
        return aten_ops().get(op.removeprefix("aten::"), Work.WHOLE)
    if op.startswith(("torch::", "prim::")):
        return Work.WRAPPER
    return Work.OPAQUE if _NAMESPACED.fullmatch(op) or _is_collective_or_generated(op) else Work.WRAPPER


def _is_collective_or_generated(name: str) -> bool:
    return is_frontend_op(name) or is_backend_range(name) or bool(_GENERATED_KERNEL.fullmatch(name))


def is_marker(text: str) -> bool:
    """Whether the text is a marker of ours or of PyProf's, even a malformed one, rather than a name."""
    return text.startswith((our_markers.FAMILY, *pyprof_markers.PREFIXES, *_OUR_BOOKKEEPING))


def decode_texts(texts: Sequence[RangeText], warnings: Warnings) -> list[Label]:
    decoder = _Decoder(texts, warnings)
    return [decoder.label(text) for text in texts]


class _Decoder:
    """Decodes the texts of one file together, because some names mean different things in different torch releases."""

    def __init__(self, texts: Sequence[RangeText], warnings: Warnings) -> None:
        names = {text.name for text in texts}
        self._warnings = warnings
        self._engine_nodes = {name.removeprefix(ENGINE) for name in names if name.startswith(ENGINE)}
        self._namespaced = any(name.startswith("aten::") for name in names)
        self._bare_names_are_ops = (
            not self._namespaced
            and not any(text.origin == "torch" for text in texts)
            and any(map(_ONLY_TORCH_SAYS.fullmatch, names))
        )

    def label(self, text: RangeText) -> Label:
        name = text.name
        if text.origin == "python":
            return _python_frame(name)
        try:
            check_values(name)
            if name.startswith(our_markers.FAMILY) and "{" in name:
                return _our_marker(name)
            if name.startswith(pyprof_markers.PREFIXES):
                return pyprof_markers.decode(name)
        except our_markers.NewerMarkerError:
            self._warnings.add("ignored a marker from a newer pyprof; upgrade to read it")
            return Label()
        except TooManyValuesError as error:
            self._warnings.add(f"ignored a range with {error}")
            return Label()
        except ValueError:
            self._warnings.add("ignored a marker that is malformed or cut short")
            return Label()
        label = _convention(name) or self._torch_range(text) or _users_range(text)
        if text.stack and (frames := [frame for frame in map(file_and_line, text.stack) if frame]):
            phase = label.phase or next(filter(None, map(phase_of, frames)), None)
            return structs.replace(label, stack=tuple(filter(is_users, frames)), phase=phase)
        return label

    def _torch_range(self, text: RangeText) -> Label | None:
        name, from_torch = text.name, text.origin == "torch"
        recorded = text.signature or Signature(name, source="emit_nvtx")
        if name.startswith(ENGINE):
            return Label(name, node=name.removeprefix(ENGINE), engine=True)
        if name.startswith(_COMPILED_GRAPH):
            graph = Signature("CompiledFxGraph", source=recorded.source)
            return Label(graph.op, graph, Work.OPAQUE, weak=True)
        if name in self._engine_nodes or self._is_node_without_engine(text):
            # torch's own nodes only call ops, but a custom Function's backward can compute.
            work = Work.WRAPPER if name.endswith("Backward") and self._engine_nodes else Work.NONE
            return Label(name, recorded, work, weak=True, node=name)
        if self._is_bare_aten_op(text):
            name = f"aten::{name}"
        elif not (
            name.startswith(_TORCH_NAMESPACES)
            or _is_collective_or_generated(name)
            or (from_torch and (text.numbered or _NAMESPACED.fullmatch(name) or _has_tensors(recorded)))
        ):
            return None
        return Label(name, recorded if recorded.op == name else replace(recorded, op=name), _work_of(name))

    def _is_node_without_engine(self, text: RangeText) -> bool:
        if not _NODE.fullmatch(text.name):
            return False
        if self._engine_nodes:  # CopySlices runs a node inside itself
            return text.origin == "torch" and text.name[-1].isdigit()
        return (
            text.origin == "torch" or self._bare_names_are_ops or bool(_ONLY_TORCH_SAYS.fullmatch(text.name))
        )

    def _is_bare_aten_op(self, text: RangeText) -> bool:
        if self._namespaced:
            return text.name in ("detach", "detach_")
        if text.origin == "torch":  # torch before 1.7, which also had ops that are gone now
            return text.name in aten_ops() or bool(
                re.fullmatch(r"_?(th|thnn|cudnn)_\w+|\w+_backward\w*", text.name)
            )
        return self._bare_names_are_ops and text.name in aten_ops()


def _has_tensors(signature: Signature) -> bool:
    return any(isinstance(argument, Tensor) for argument in signature.args or ())


def _python_frame(name: str) -> Label:
    if name.startswith(_MODULE_FRAME):
        instance = name.removeprefix(_MODULE_FRAME)
        return Label(name, instance=instance, module=re.sub(r"_\d+$", "", instance))
    frame = file_and_line(name)
    if frame is None:
        return Label()
    if name.endswith(": recompute_fn") and "checkpoint.py" in frame:
        return Label(phase="recompute")
    # Samplers and schedulers are in the same packages, so only these functions set a phase.
    phase = phase_of(frame) if name.endswith((": __next__", ": step", ": zero_grad")) else None
    if "lr_scheduler" in frame or "sampler" in frame:
        phase = None
    return Label(name, frame=frame if is_users(frame) else None, phase=phase)


def _our_marker(text: str) -> Label:
    marker = our_markers.decode_marker(text)
    if marker.note:
        return Label(note=marker.note)
    op = marker.signature.op if marker.signature else ""
    work = _work_of(op) if op else Work.NONE
    composite = work == Work.WRAPPER and op.startswith("aten::")
    return Label(
        name=op or marker.phase or "",
        signature=marker.signature,
        # The ops that a marked ATen op calls have no markers, so even a composite op counts as the work.
        work=Work.WHOLE if composite else work,
        ours=True,
        composite=composite,
        raised=marker.raised,
        node=marker.node,
        path=marker.path,
        module=marker.module,
        stack=tuple(filter(is_users, marker.stack)),
        phase=marker.phase,
        optimizer_step=marker.phase == "optimizer" and not op,
        step=marker.step,
        device=marker.device,
        anchor=marker == our_markers.Marker(),
    )


@lru_cache(maxsize=4096)
def _convention(name: str) -> Label | None:
    """The label of a range that is known by its name, whichever tool recorded it."""
    if name.startswith(our_markers.LAYER_PREFIX):
        return Label(name, layer=name.removeprefix(our_markers.LAYER_PREFIX))
    if step := _STEP.fullmatch(name):
        return Label(name, step=True, step_number=int(step[1]))
    if _OPTIMIZER_STEP.fullmatch(name):
        return Label(name, user=name, phase="optimizer", optimizer_step=True)
    if name.startswith("Optimizer.zero_grad#"):
        return Label(name, user=name, phase="optimizer")
    if _DATA_LOADER.fullmatch(name):
        return Label(name, phase="data")
    if name in _HANDLERS:
        return Label(handler=_HANDLERS[name])
    return Label() if not name or name.startswith(_TORCH_PLUMBING) else None


def _users_range(text: RangeText) -> Label:
    name = text.name
    if _USERS_OPTIMIZER.fullmatch(name) or (text.origin == "module" and name.endswith(".step")):
        return Label(name, user=name, phase="optimizer", optimizer_step=True)
    if text.origin == "module" and _MODULE_PATH.fullmatch(name):
        return Label(name, path=name)
    return Label(name, user=name, phase="forward" if _USERS_FORWARD.fullmatch(name) else None)
