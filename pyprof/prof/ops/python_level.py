"""PyProf's markers name Python calls, such as `__iadd__` or `LSTM.forward`. These are their ATen ops."""

import re
from dataclasses import replace

from pyprof.model.signature import Signature, Tensor
from pyprof.prof.ops.call import tensors_in
from pyprof.prof.ops.schemas import overloads

_FUNCTIONAL = "torch.nn.functional"
_TORCH = ("torch", "Tensor", "torch.Tensor", _FUNCTIONAL, "None")
_OPERATORS = {
    **{name: name for name in ("add", "sub", "mul", "div", "pow", "matmul", "neg", "abs")},
    **{name: name for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "invert": "bitwise_not",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
_CASTS = {
    "half": "float16",
    "bfloat16": "bfloat16",
    "float": "float32",
    "double": "float64",
    "bool": "bool",
    "byte": "uint8",
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
}
_FUNCTIONS = {
    **dict.fromkeys(("dropout1d", "dropout2d", "dropout3d"), "feature_dropout"),
    "cross_entropy": "cross_entropy_loss",
    "logsigmoid": "log_sigmoid",
    "upsample": "interpolate",
    "grid_sample": "grid_sampler",
    "affine_grid": "affine_grid_generator",
    "unfold": "im2col",
    "fold": "col2im",
    "_threshold": "threshold",
}
_EXTENSIONS = {
    ("fused_adam_cuda", "adam"): "apex::adam",
    ("fused_layer_norm_cuda", "forward"): "layer_norm",
    ("fused_layer_norm_cuda", "forward_affine"): "layer_norm",
}
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def from_python(signature: Signature) -> tuple[Signature, str]:
    """The call under its ATen name, and the schema that its arguments follow."""
    module, op, args = str(signature.fact("mod")), signature.op, signature.args or ()
    if module.removesuffix("Cell") in _GATES and op == "forward":
        return _recurrent(module, signature), ""
    if module.startswith("torch.distributed"):
        return replace(signature, op=f"c10d::{op}"), ""
    if module not in _TORCH:
        name = _EXTENSIONS.get((module, op), f"{module}.{op}")
        return replace(signature, op=name), name
    if op in _CASTS:
        return replace(signature, op="_to_copy", args=args[:1], kwargs=(("dtype", _CASTS[op]),)), "_to_copy"
    if operator := _operator(op):
        reflected = op == "__rmatmul__"
        return replace(signature, op=operator, args=args[::-1] if reflected else args), operator
    if module == _FUNCTIONAL:
        name = _FUNCTIONS.get(op, op)
        return replace(signature, op=name), f"F.{op}" if overloads(f"F.{op}") else name
    return signature, f"torch.{op}" if overloads(f"torch.{op}") else op


def _operator(op: str) -> str | None:
    if not (op.startswith("__") and op.endswith("__")):
        return None
    word = op[2:-2]
    if word in _OPERATORS:
        return _OPERATORS[word]
    if word[1:] in _OPERATORS and word[0] in "ir":
        name = _OPERATORS[word[1:]]
        return f"{name}_" if word[0] == "i" else name
    return None


def _recurrent(module: str, signature: Signature) -> Signature:
    """A recurrent module's weights are not among its arguments, but its `extra_repr()` gives their sizes."""
    kind, is_cell = module.removesuffix("Cell"), module.endswith("Cell")
    description = str(signature.fact("repr"))
    op = kind.lower()
    if kind == "RNN":
        op = "rnn_relu" if "relu" in description else "rnn_tanh"
    if is_cell:
        op += "_cell"
    sizes = re.match(r"(\d{1,9}), (\d{1,9})", description)
    source = next(tensors_in(signature.args or ()), None)
    if not sizes or source is None:
        return replace(signature, op=op, args=None, extra=())
    width, hidden = map(int, sizes.groups())
    counts = {name: int(text) for name, text in re.findall(r"(\w+)=(\d{1,4})\b", description)}
    layers, projection = counts.get("num_layers", 1), counts.get("proj_size", 0)
    directions = 2 if "bidirectional=True" in description else 1
    gates, state = _GATES[kind] * hidden, projection or hidden
    shapes: list[tuple[int, ...]] = []
    for _ in range(layers):
        layer: list[tuple[int, ...]] = [(gates, width), (gates, state)]
        if "bias=False" not in description:
            layer += [(gates,), (gates,)]
        if projection:
            layer.append((state, hidden))
        shapes += layer * directions
        width = state * directions
    weights = tuple(Tensor(shape, source.dtype) for shape in shapes)
    named = (("self", source), ("params", weights), ("bidirectional", directions == 2))
    return replace(signature, op=op, args=(), kwargs=named)
