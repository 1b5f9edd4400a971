"""A weight or a table is cast to another type again in every step."""

import re

import polars as pl

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.rows import TIME
from pyprof.analysis.units import counted, percent, share_of
from pyprof.model.signature import Tensor, decode_ops

SAVING_SHARE = 0.01  # of the work; a smaller gain is lost in the noise of a step
SMALLEST_CONSTANT = 2**18  # elements; casting a smaller matrix takes no longer than any launch
MOST_EXPERTS_CHOSEN = 8  # for one token; an activation can have that many rows for each

_CONVERTS = re.compile(
    r"(aten::)?(_to_copy|to|copy_)|triton_poi_fused_(_to_copy|convert_element_type)(_\d+)?"
)


def detect(scope: Scope) -> Finding | None:
    """No trace says which tensor an op took. A matrix whose size follows no step's tokens is taken for a constant."""
    in_step = pl.col("step_kind").is_not_null()
    sizes = pl.concat_list(
        pl.col("tokens") + pl.col("repeated_tokens").fill_null(0), "requests", "graph_size"
    )
    by_shape = scope.chosen(in_step & scope.where("signature", _converted)).group_by("signature")
    casts = by_shape.agg(pl.col("step").n_unique(), sizes=sizes.explode().drop_nulls().unique())
    constants = [
        signature
        for signature, steps, its_sizes in casts.collect().iter_rows()
        if steps == len(scope.named_steps) and not _follows_tokens(scope, signature, its_sizes)
    ]
    chosen = in_step & scope.where("signature", constants.__contains__)
    _, time = scope.measure(chosen)
    if not constants or not scope.is_worth(time, SAVING_SHARE):
        return None
    calls = scope.chosen(chosen).group_by("signature").agg(TIME, pl.col("call").n_unique()).collect()
    signature, _, count = calls.sort("duration", "signature").row(-1)
    table = _converted(signature) or Tensor(())
    others = f", and so are {counted(len(calls) - 1, 'other shape')}" if len(calls) > 1 else ""
    effect = Effect(chosen, keep=0.0)
    return Finding(
        title="A constant is converted again in every step",
        evidence=f"A {list(table.shape)} tensor, whose size follows no step's tokens, is cast "
        f"{counted(count / len(scope.named_steps), 'time')} a step{others}. That takes {scope.time(time)}, "
        f"{percent(share_of(time, scope.work_ns))} of the work.",
        remedy="If it is a weight or a table, convert it once, when the model is loaded.",
        basis="Those casts go.",
        effect=effect,
        saving_ns=scope.removed_ns(effect),
        concerns_ns=time,
        where=scope.place(chosen),
        explains=chosen,
    )


def _tensors(signature: str) -> list[Tensor]:
    return [value for op in decode_ops(signature) for value in op.args or () if isinstance(value, Tensor)]


def _converted(signature: str) -> Tensor | None:
    """The large matrix that an op only casts."""
    name, tensors = decode_ops(signature)[-1].op, _tensors(signature)
    if not _CONVERTS.fullmatch(name) or len({tensor.shape for tensor in tensors}) != 1:
        return None
    changes_type = len(tensors) == 1 or len({tensor.dtype for tensor in tensors}) > 1
    return (
        tensors[0]
        if changes_type and len(tensors[0].shape) == 2 and tensors[0].numel >= SMALLEST_CONSTANT
        else None
    )


def _follows_tokens(scope: Scope, signature: str, sizes: list[int]) -> bool:
    """Activations have a row for each token, or for each of a token's experts or heads."""
    table = _tensors(signature)[0]
    if len(set(scope.named_steps["tokens"])) > 1 and not scope.has(pl.col("graph_size").is_not_null()):
        return False  # its shape stayed while the tokens changed
    if any(table.shape[0] == size * each for size in sizes for each in range(1, MOST_EXPERTS_CHOSEN + 1)):
        return True
    others = (tensor for cell in scope.rows["signature"].unique().drop_nulls() for tensor in _tensors(cell))
    return any(other.numel == table.numel and other.shape[0] in sizes for other in others)


FIX = Fix("constant-converted", detect, needs_step_kinds=True)
