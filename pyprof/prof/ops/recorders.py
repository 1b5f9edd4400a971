"""What each recorder shows of a call's arguments. Formulas use these traits, and never the recorder's name."""

from typing import NamedTuple

from pyprof.model.signature import Signature, Source


class Recorder(NamedTuple):
    python_level: bool = False  # the call as written: before autocast, and without dtype arguments
    primitives: bool = False  # oneDNN's calls, though some have the names of ATen's
    every_argument: bool = False  # the whole schema in order, keyword-only arguments too
    values: bool = True  # the values of numbers and lists, where torch's release writes them
    hides_little: bool = False  # it omits only changing numbers, objects, and sparse or nested tensors
    flattens_lists: bool = False  # a list's tensors are arguments by themselves
    wraps_numbers: bool = True  # a Python number can show as the tensor that torch wraps it in
    sparse_lacks_strides: bool = False  # a sparse tensor shows as a dense one without strides
    nested_is_none: bool = False  # a nested tensor shows as None does


_RECORDERS: dict[Source, Recorder] = {
    "marker": Recorder(hides_little=True, wraps_numbers=False),
    "kineto": Recorder(every_argument=True, sparse_lacks_strides=True, nested_is_none=True),
    "emit_nvtx": Recorder(every_argument=True, values=False, flattens_lists=True),
    "pyprof": Recorder(python_level=True, flattens_lists=True),
    "onednn": Recorder(primitives=True),
}


def recorder_of(signature: Signature) -> Recorder:
    return _RECORDERS[signature.source]
