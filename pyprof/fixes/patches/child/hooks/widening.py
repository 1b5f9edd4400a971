"""Turns a model's 16-bit outputs back into float32, and writes the code that does the same.

NumPy has no bfloat16, and a loss or a metric outside autocast would be computed in 16 bits or refuse the mixture.
"""

import json
from collections.abc import MutableMapping
from typing import Any, NamedTuple

import torch

_NARROW = (torch.bfloat16, torch.float16)
_CACHES = frozenset({"past_key_values"})  # These only go back into the model.


class Widened(NamedTuple):
    output: Any
    method: str = ""  # to call on the output
    afterwards: str = ""  # or code to run on it, in which `{0}` names it


def widened(output: Any, source: str) -> Widened:
    """`source` is the text of the file that called the model."""
    if isinstance(output, torch.Tensor):
        return Widened(output.float(), ".float()") if output.dtype in _NARROW else Widened(output)
    if isinstance(output, MutableMapping):
        return Widened(output, afterwards="\n".join(_widen_items(output, source)))
    output, code = _rebuilt(output, "{0}")
    return Widened(output, afterwards="" if code == "{0}" else f"{{0}} = {code}")


def _widen_items(output: MutableMapping[Any, Any], source: str) -> list[str]:
    lines = []
    for key in [key for key in output if isinstance(key, str) and key not in _CACHES]:
        # A language model's logits are the largest tensor of the step, and beside its own loss they are seldom used.
        if "loss" in output and key not in source:
            continue
        item = f"{{0}}[{json.dumps(key)}]"
        value, code = _rebuilt(output[key], item)
        if code != item:
            output[key] = value
            lines.append(f"{item} = {code}")
    return lines


def _rebuilt(value: Any, name: str) -> tuple[Any, str]:
    """The wide value, and an expression for it. That is `name` itself if nothing changes."""
    if isinstance(value, torch.Tensor):
        return (value.float(), f"{name}.float()") if value.dtype in _NARROW else (value, name)
    if not isinstance(value, (tuple, list)) or not value:
        return value, name
    is_named = hasattr(value, "_fields")
    if not is_named and type(value) not in (tuple, list):
        return value, name
    items = [f"{name}[{place}]" for place in range(len(value))]
    parts, codes = zip(*map(_rebuilt, value, items), strict=True)
    if list(codes) == items:
        return value, name
    if is_named:
        return type(value)(*parts), f"type({name})({', '.join(codes)})"
    if all(code == f"{item}.float()" for item, code in zip(items, codes, strict=True)):
        return type(value)(parts), f"{type(value).__name__}(each.float() for each in {name})"
    listed = ", ".join(codes) + ("," if len(codes) == 1 else "")
    return type(value)(parts), f"[{listed}]" if isinstance(value, list) else f"({listed})"
