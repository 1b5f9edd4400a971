"""Runs PyTorch's operator samples with and without markers, and compares all that a program can see."""

import re
import warnings
from collections import Counter
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace

import torch
from torch.testing._internal import common_methods_invocations as catalogue
from torch.utils._pytree import tree_leaves, tree_map

import pyprof

# What docs/markers.md lists: the entries, and what may differ. Only last bits, versions and `_base` may.
_VERSIONS, _BASES = "new tensors' versions", "bases"
DOCUMENTED = [
    (r"(masked\.)?(cum)?prod|masked_fill|linalg\.vander", ["gradients, by rounding"]),
    (r"matmul|__rmatmul__", ["values, by rounding"]),  # of complex numbers
    (r"linalg\.matrix_rank.*|nn\.functional\.(one_hot|linear_cross_entropy).*", [_VERSIONS]),
    (r"nn\.functional\.max_pool1d", [_VERSIONS, _BASES]),
    (r"unsafe_(split|chunk)", [_BASES]),
]
DTYPES = (
    torch.float32,
    torch.complex64,
    torch.int64,
    torch.bool,
)  # An entry runs in the first that it takes.
_NEVER_THE_SAME = re.compile("empty|resize_|lstsq")  # They read or give uninitialised memory.


def entries():
    lists = [name for name in vars(catalogue) if re.fullmatch(r"(foreach_\w+_)?op_db", name)]
    found = [info for name in lists for info in getattr(catalogue, name)]
    return [info for info in found if not info.name.startswith("jiterator")]  # which needs a GPU


def _tensors(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def _inputs(sample):
    return _tensors((sample.input, sample.args, sample.kwargs))


def _call(function, sample, **more):
    return function(sample.input, *sample.args, **sample.kwargs, **more)


def _with_gradients(function, sample):
    result = function(sample)
    ends = [each for each in _tensors(result) if each.requires_grad and each.layout is torch.strided]
    leaves = [each for each in _inputs(sample) if each.requires_grad]
    if not ends or not leaves:
        return result, ()
    seeds = [torch.ones_like(each) for each in ends]
    return result, torch.autograd.grad(ends, leaves, seeds, allow_unused=True)


def _function(info, sample):
    return _with_gradients(partial(_call, info.op), sample)


def _within(context, info, sample):
    with context():
        return _call(info.op, sample), ()


def _in_place(info, sample):
    _call(info.inplace_variant, sample)
    return sample.input, ()


def _in_place_with_gradients(info, sample):
    def on_a_copy(sample):
        copy = tree_map(torch.clone, sample.input)
        info.inplace_variant(copy, *sample.args, **sample.kwargs)
        return copy

    return _with_gradients(on_a_copy, sample)


def _into_out(info, sample):
    out = tree_map(torch.zeros_like, _call(info.op, sample))
    out = tuple(out) if isinstance(out, tuple) else out
    return (_call(info.op, sample, out=out), out), ()


def _forms(info):
    """Each form's name, whether its inputs need gradients, and how it is run."""
    yield "function", True, _function
    yield "inference_mode", False, partial(_within, torch.inference_mode)
    yield "autocast", False, partial(_within, partial(torch.autocast, "cpu"))
    if info.inplace_variant:
        yield "in place", False, _in_place
        yield "in place with gradients", True, _in_place_with_gradients
    if info.supports_out:
        yield "out=", False, _into_out
    if info.error_inputs_func:
        yield "bad input", True, partial(_within, nullcontext)


def _samples(info, limit, dtypes):
    """Those that torch accepts, and those that it refuses."""
    torch.default_generator.manual_seed(0)
    supported = info.supported_dtypes("cpu")
    good = []
    for dtype in [each for each in dtypes if each in supported][:1]:
        gradients = info.supports_autograd and dtype in (torch.float32, torch.complex64)
        good = list(info.sample_inputs_func(info, "cpu", dtype, gradients))
    bad = (
        [each.sample_input for each in info.error_inputs_func(info, "cpu")] if info.error_inputs_func else []
    )
    return [list(enumerate(each))[:: -(-len(each) // limit) or 1 if limit else 1] for each in (good, bad)]


def _copy(sample, gradients):
    """With the same strides, and sharing memory wherever the sample's tensors do."""
    memo = {}

    def copy(value):
        if not isinstance(value, torch.Tensor):
            return value
        fresh = deepcopy(value.detach(), memo) if value.layout is torch.strided else value.detach().clone()
        return fresh.requires_grad_(gradients and value.requires_grad)

    first, args, kwargs = tree_map(copy, (sample.input, sample.args, sample.kwargs))
    return SimpleNamespace(input=first, args=args, kwargs=kwargs)


class _Values:
    """Equal only bit for bit."""

    def __init__(self, leaves):
        self.others = [repr(each) for each in leaves if not isinstance(each, torch.Tensor)]
        with torch.inference_mode():
            self.tensors = [
                each.to_dense().resolve_conj().resolve_neg().flatten() for each in _tensors(leaves)
            ]
            self.bytes = [torch.cat([each]).view(torch.uint8).numpy().tobytes() for each in self.tensors]

    def __eq__(self, other):
        return (self.others, self.bytes) == (other.others, other.bytes)

    def is_close_to(self, other):
        try:
            torch.testing.assert_close(self.tensors, other.tensors, rtol=1e-3, atol=1e-5, equal_nan=True)
        except AssertionError:
            return False
        return True


def _kind(tensor):
    strides = tensor.stride() if tensor.layout is torch.strided else tensor.layout
    flags = tensor.requires_grad, tensor.is_inference(), tensor.is_conj(), tensor.is_neg()
    return type(tensor), tensor.dtype, tuple(tensor.shape), strides, flags


def _node(tensor):
    return type(tensor.grad_fn).__name__.replace("ReshapeAlias", "View")  # as documented


def _aliasing(tensors):
    """For each tensor: the first that it is, that it is a view of, and that it shares memory with."""

    def memory(tensor):
        return tensor.layout is torch.strided and tensor.untyped_storage().data_ptr()

    ids, memories = [id(each) for each in tensors], [memory(each) for each in tensors]
    bases = [
        each._is_view() and (id(each._base) not in ids or [ids.index(id(each._base))]) for each in tensors
    ]
    return {
        "identities": [ids.index(each) for each in ids],
        _BASES: bases,
        "shared memory": [each and memories.index(each) for each in memories],
    }


def _versions(tensors):
    return [None if each.is_inference() else each._version for each in tensors]


def _observe(sample, outcome, warned):
    inputs = _inputs(sample)
    seen = {"inputs' versions": _versions(inputs), "warnings": warned}
    if isinstance(outcome, Exception):
        return seen | {"error": (type(outcome), re.sub(r"0x\w+", "", str(outcome).partition("\n")[0]))}
    results, gradients = outcome
    given = {id(each) for each in inputs}
    return seen | {
        "values": _Values(tree_leaves(results) + inputs),
        "nodes": [_node(each) for each in _tensors(results)],
        "kinds": [_kind(each) for each in (*_tensors(results), *inputs)],
        _VERSIONS: _versions(each for each in _tensors(results) if id(each) not in given),
        **_aliasing(inputs + _tensors(results)),
        "gradients": _Values(list(gradients)),
    }


@contextmanager
def _all_warnings():
    """Also those that torch gives only once."""
    was_on = torch.is_warn_always_enabled()
    torch.set_warn_always(True)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield caught
    finally:
        torch.set_warn_always(was_on)


def _run(cases, marked):
    samples, outcomes, warned = [copy() for *_, copy in cases], [], []
    if marked:
        pyprof.init(force=True)
    try:
        for (_, _, run, _), sample in zip(cases, samples, strict=True):
            torch.default_generator.manual_seed(0)
            with _all_warnings() as caught:
                try:
                    outcomes.append(run(sample))
                except Exception as error:
                    outcomes.append(error.with_traceback(None))
            warned.append([(each.category, str(each.message), each.filename, each.lineno) for each in caught])
    finally:
        pyprof.shutdown()
    return list(map(_observe, samples, outcomes, warned))


@dataclass
class Differences:
    runs: Counter = field(default_factory=Counter)  # by form
    documented: Counter = field(default_factory=Counter)  # by entry and kind
    faults: list = field(default_factory=list)

    def compare(self, info, limit=None, dtypes=DTYPES):
        good, bad = _samples(info, limit, dtypes)
        cases = [
            (form, number, partial(run, info), partial(_copy, sample, gradients))
            for form, gradients, run in _forms(info)
            for number, sample in (bad if form == "bad input" else good)
        ]
        for (form, number, *_), without, within in zip(
            cases, _run(cases, False), _run(cases, True), strict=True
        ):
            self.runs[form] += 1
            for aspect in ["error"] if without.keys() != within.keys() else without:
                if without.get(aspect) != within.get(aspect):
                    self._add(info.full_name, number, form, aspect, without.get(aspect), within.get(aspect))

    def _add(self, name, number, form, aspect, without, within):
        if aspect.startswith(("values", "gradients")) and _NEVER_THE_SAME.search(name):
            return
        if isinstance(without, _Values) and without.is_close_to(within):
            aspect += ", by rounding"
        if any(re.fullmatch(names, name) and aspect in aspects for names, aspects in DOCUMENTED):
            self.documented[f"{name}: {aspect}"] += 1
        else:
            shown = "" if isinstance(without, _Values) else f": {without} became {within}"
            self.faults.append(f"{name} #{number}, {form}, {aspect}{shown}"[:500])
