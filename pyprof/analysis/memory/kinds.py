"""Each block's kind: from the tags of our own recordings, or inferred from its phase and lifetime."""

import polars as pl

from pyprof.analysis.memory.ledger import Ledger, alive_at
from pyprof.analysis.memory.passes import IN_BACKWARD, Passes
from pyprof.model.tables import TEXT
from pyprof.model.tensor_marks import KINDS, LEAF, SAVED

_CASTS = ["aten::to", "aten::_to_copy"]
_MAKES_INPUTS = _CASTS + [
    f"aten::{name}" for name in ("pin_memory", "stack", "rand", "randn", "randint", "empty")
]
_BORN, _DIED, _PHASE = pl.col("born"), pl.col("died"), pl.col("phase")
_FEWEST_NODES_IN_A_GRAPH = 4  # fewer blocks freed at once may only be the local variables of a function


def with_kinds(ledger: Ledger, passes: Passes) -> pl.DataFrame:
    """The placed blocks with `kind`, and `awaited`: whether a backward pass came for it."""
    blocks = ledger.placed
    born = blocks["born"].to_numpy()
    blocks = blocks.with_columns(
        next_backward=passes.next_of(passes.backward_starts, born),
        backward_end=passes.next_of(passes.backward_ends, born),
        next_forward=passes.next_forward(born),
    )
    if ledger.is_tagged:
        return _from_tags(blocks, ledger)
    inferred = _inferred(blocks, ledger)
    # A predicted script gives every block its kind, from more of its run than its table keeps.
    return inferred if blocks["kind"].has_nulls() else inferred.with_columns(blocks["kind"])


def _first_that_holds(*rules: tuple[pl.Expr, str]) -> pl.Expr:
    return pl.coalesce(pl.when(condition).then(pl.lit(kind, TEXT)) for condition, kind in rules)


def _from_tags(blocks: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    tags = (
        ledger.events.select("action", "address", tag="kind", moment=pl.int_range(pl.len()))
        .filter(pl.col("action").is_in(["tag", "held"]))
        .join_asof(
            blocks.select("address", "born", "died").with_row_index("block"),
            left_on="moment",
            right_on="born",
            by="address",
            check_sortedness=False,
        )
        .filter(pl.col("moment") < _DIED)
    )

    def tagged(kind: str) -> pl.Expr:
        return pl.int_range(pl.len(), dtype=pl.UInt32).is_in(tags.filter(tag=kind)["block"].implode())

    # A node that Python cannot look into, such as a checkpoint's, shows what it saved by letting go of it.
    released = (pl.col("freed_phase") == "backward") & (_PHASE != "backward")
    released |= (pl.col("freed_phase") == "recompute") & (_PHASE == "forward")
    awaited = tagged("activation") | released.fill_null(False)
    kind = _first_that_holds(
        *((tagged(kind), kind) for kind in KINDS[:3]),
        ((tagged("input") & pl.col("path").is_null()) | (_PHASE == "data"), "input"),
        (tagged(LEAF) & pl.col("path").is_null() & (ledger.end < _DIED), "parameter"),
        (awaited | tagged(SAVED), "activation"),
        (_BORN == 0, "unknown"),
        (pl.lit(True), "temporary"),
    )
    return blocks.with_columns(kind=kind, awaited=awaited)


def _inferred(blocks: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """A gradient or an optimizer's state outlives the pass that made it; an activation lasts until a backward pass.

    A parameter is made by a module's constructor, or in set-up with a gradient's size. An input is made by a
    DataLoader, or copied or drawn outside the model.
    """
    stays = ledger.end < _DIED
    awaited = (pl.col("next_backward") < _DIED) & (pl.col("next_backward") <= ledger.end)
    in_backward = _PHASE.is_in(IN_BACKWARD)
    # A short history may begin after the last backward pass, whose gradients are then in the last state only.
    is_gradient = (_PHASE == "backward") & ((pl.col("backward_end") < _DIED) | ((_BORN == 0) & stays))
    is_state = (_PHASE == "optimizer") & (stays | (pl.col("next_forward") < _DIED))
    outside_model = pl.col("path").is_null() & pl.col("seq").is_null() & ~in_backward
    outside_model &= (
        (_PHASE == "other") | pl.col("path").is_not_null().any() | pl.col("seq").is_not_null().any()
    )
    has_gradient = pl.col("bytes").is_in(pl.col("bytes").filter(is_gradient).implode())
    set_up = pl.col("next_backward").min() >= _BORN
    is_parameter = stays & ((pl.col("kind") == "parameter") | (outside_model & set_up & has_gradient))
    failures = (ledger.events["action"] == "oom").arg_true()
    cut_short = alive_at(failures[-1] + 1) if len(failures) else pl.lit(False)
    may_be_saved = pl.col("seq").is_not_null() | pl.col("seq").is_null().all()
    is_batch = outside_model & pl.col("op").is_in(_MAKES_INPUTS) & _outlives_op() & ~_widens_a_result()
    kind = _first_that_holds(
        (_PHASE.is_null(), "unknown"),
        (is_parameter, "parameter"),
        (is_gradient, "gradient"),
        (is_state, "optimizer"),
        ((_PHASE == "data") | is_batch, "input"),
        ((_PHASE == "recompute") & (pl.col("freed_phase") == "backward"), "activation"),
        (
            (_PHASE == "forward") & (awaited | (cut_short & may_be_saved) | _in_unused_graph(ledger)),
            "activation",
        ),
        ((_PHASE == "other") & stays, "unknown"),
        (pl.lit(True), "temporary"),
    )
    return blocks.with_columns(kind=kind, awaited=awaited)


def _widens_a_result() -> pl.Expr:
    """A cast that is twice as large as the model's last result, such as `logits.float()`, is made from that."""
    result, freed = (
        pl.when(_PHASE == "forward").then(each).shift().forward_fill() for each in ("bytes", "died")
    )
    return (pl.col("op").is_in(_CASTS) & (pl.col("bytes") == 2 * result) & (freed > _BORN)).fill_null(False)


def _outlives_op() -> pl.Expr:
    return _BORN.shift(-1).fill_null(0) < _DIED


def _in_unused_graph(ledger: Ledger) -> pl.Expr:
    """A graph that no backward pass used goes all at once: its blocks are freed with no allocation between."""
    allocations_so_far = (ledger.events["action"] == "alloc").cum_sum()
    burst = pl.lit(allocations_so_far).gather((_DIED - 1).clip(0, ledger.end - 1))
    makes_node = pl.col("seq").is_not_null()
    return makes_node & (pl.col("seq").drop_nulls().n_unique().over(burst) >= _FEWEST_NODES_IN_A_GRAPH)
