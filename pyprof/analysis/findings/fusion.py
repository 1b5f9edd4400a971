"""Rules about several kernels that one could replace."""

import re

import polars as pl

from pyprof.analysis.findings import fused_on_cpu
from pyprof.analysis.findings.attainable import USUAL, attainable, streaming_ns
from pyprof.analysis.findings.scope import Finding, Fix, Scope
from pyprof.analysis.rows import IS_COMMUNICATION, IS_COPY, TIME
from pyprof.model.signature import Tensor, decode_ops
from pyprof.model.tables import decode_list

SAVING_SHARE = 0.01  # shares are of the work
ELEMENTWISE_SAVING_SHARE = 0.05
SHORTEST_CHAIN = 3
PRICED_SHARE = 0.9  # of the chains' rows
LONGEST_ATTENTION = 40  # rows between the two products
FEWEST_OPTIMIZER_OPS = 3  # with fewer, as in plain SGD, there is nothing to fuse
FUSED_UPDATE_TRAFFIC = (
    0.4  # Adam's passes over a tensor go from 19 to 7, and SGD's with momentum from 11 to 5
)

_DURATION = pl.col("duration")
_BYTES = pl.when(~pl.col("bytes").has_nulls()).then(pl.col("bytes").sum()).alias("bytes")
_IS_PRODUCT = pl.col("category").is_in(["gemm", "conv", "attention", "triton_template"]).fill_null(False)
_BATCHED_PRODUCTS = ("bmm", "baddbmm", "matmul", "__matmul__", "einsum")
_FUSED_UPDATE = re.compile("fused_(adam|sgd|adagrad|lamb)", re.IGNORECASE)
_NORMALISES = re.compile(r"_?(safe_)?softmax|exp_?").fullmatch


def _in_order(scope: Scope, *columns: str | pl.Expr) -> pl.LazyFrame:
    """Each stream's kernels in the order that they ran, with their `index` in the scope."""
    rows = scope.rows.lazy().with_row_index().filter(~IS_COPY & ~IS_COMMUNICATION)
    queue = ["tid"] if scope.on_cpu else ["device", "stream"]
    if any(scope.rows[column].n_unique() > 1 for column in queue):
        return rows.select("index", *columns, queue=pl.struct(queue).hash()).sort(
            "queue", maintain_order=True
        )
    return rows.select("index", *columns, queue=0)


def _mask(scope: Scope, indices: pl.Series) -> pl.Series:
    return pl.repeat(False, scope.rows.height, eager=True).scatter(indices, True)


def _only_first(fused: pl.Expr) -> pl.Expr:
    """The launches that remain of each run of such rows. What the host did before the run is not the run's."""
    return ~(fused & (pl.col("step").eq_missing(pl.col("step").shift())) & fused.shift().fill_null(False))


def _feeds(first: str | None, second: str | None) -> bool:
    """Whether the second product can take the first one's result, as far as shapes are known."""
    left, right = (
        [
            arg.shape
            for arg in decode_ops(cell)[0].args or ()
            if isinstance(arg, Tensor) and len(arg.shape) > 2
        ]
        if cell
        else []
        for cell in (first, second)
    )
    if len(left) < 2 or len(right) < 2:
        return True
    scores = (left[-2][-2], left[-1][-1])
    return scores in (right[-2][-2:], right[-1][-2:], right[-1][:-3:-1])


def _attention_blocks(scope: Scope) -> pl.DataFrame:
    """The rows of each: a batched product, rows that hold a softmax, and another batched product."""
    batched, normalises = pl.col("op").is_in(_BATCHED_PRODUCTS), scope.where("op", _NORMALISES)
    if not all(scope.rows.select(batched.any(), normalises.any().alias("other")).row(0)):
        return pl.DataFrame()
    product = _IS_PRODUCT & ~pl.col("helper").fill_null(False)
    rows = (
        _in_order(
            scope,
            "signature",
            "dir",
            product.alias("product"),
            batched.alias("batched"),
            normalises.alias("softmax"),
        )
        .filter(pl.col("dir").ne_missing("bprop") | scope.rows["phase"].eq_missing("recompute").any())
        .with_columns(stretch=pl.col("product").cum_sum())
        .collect()
    )
    stretches = rows.group_by("stretch", maintain_order=True).agg(
        pl.col("signature", "batched", "product", "queue").first(), pl.col("softmax").any(), pl.len()
    )
    opens = pl.col("batched") & pl.col("product")
    found = stretches.with_columns(second=pl.col("signature").shift(-1)).filter(
        opens,
        opens.shift(-1),
        "softmax",
        pl.col("len") <= LONGEST_ATTENTION,
        pl.col("queue") == pl.col("queue").shift(-1),
    )
    pairs = found.select("signature", "second").unique()
    pairs = pairs.filter(pl.Series([_feeds(*pair) for pair in pairs.iter_rows()], dtype=pl.Boolean))
    first = found.join(pairs, ["signature", "second"], "semi", nulls_equal=True)["stretch"]
    inside = pl.col("stretch").is_in(first.implode())
    closing = pl.col("product") & (pl.col("stretch") - 1).is_in(first.implode())
    return rows.filter(inside | closing).select("index", opening=inside & pl.col("product"))


def unfused_attention(scope: Scope) -> Finding | None:
    blocks = _attention_blocks(scope)
    if blocks.is_empty():
        return None
    forward = _mask(scope, blocks["index"])
    calls = scope.rows["outer_call"].filter(forward).drop_nulls()
    attention = forward | scope.rows["forward_call"].is_in(calls.implode()).fill_null(False)
    between = scope.rows.select(attention & ~_IS_PRODUCT).to_series()
    (_, time), (count, between_time) = scope.measure(attention), scope.measure(between)
    products = attention & ~between & ~scope.rows["helper"].fill_null(False)
    fused = attainable(scope, products, category=pl.lit("attention"), bytes=pl.lit(0)).filter(products)
    softmax = scope.where("op", re.compile("softmax|^exp_?$").search)
    saving, basis = between_time * 3 // 4, "A quarter of the time between the products remains"
    if scope.on_cpu and (on_cpu := fused_on_cpu.attention_ns(scope, products, between & softmax)):
        saving, basis = time - on_cpu, "The blocks take what their products do at their best, and a softmax"
    elif not fused.has_nulls():
        saving, basis = min(time - int(fused.sum()), between_time), f"The blocks take {USUAL} in attention"
    if not scope.is_worth(saving, SAVING_SHARE):
        return None
    fix = Fix(between, keep=1 - saving / between_time, launching=0.0)
    if scope.on_cpu:
        fix = Fix(attention, keep=1 - saving / time, launching=_only_first(pl.lit(attention)))
    remedy = "Call torch.nn.functional.scaled_dot_product_attention"
    if scope.has(forward & scope.rows.select(scope.where("ops", _is_math_backend)).to_series()):
        remedy = (
            "scaled_dot_product_attention fell back to its math backend. Change the mask, dtype, dropout "
        )
        remedy += "or head size until a fused one applies; torch.nn.attention.sdpa_kernel says why none does"
    return Finding(
        title="Attention writes out its score matrix",
        evidence=f"{scope.spent(time, int(blocks['opening'].sum()), 'product-softmax-product block')}. Of "
        f"that, {scope.time(between_time)} is in {scope.count(count, scope.noun)} between the products.",
        remedy=remedy + "." + " On a CPU it can be slower in bfloat16, or with dropout." * scope.on_cpu,
        basis=f"{basis}: a fused kernel keeps the scores in cache.",
        fix=fix,
        saving_ns=saving,
        concerns_ns=time,
        where=scope.place(between),
        explains=attention,
    )


def _is_math_backend(ops: str) -> bool:
    return "scaled_dot_product_attention" in ops


def _beside_fused_update(scope: Scope) -> pl.Expr:
    """Rows in the step of an optimizer that is fused already. They are its closure's, such as clipping."""
    fused = pl.col("phase").eq_missing("optimizer") & scope.where("op", _FUSED_UPDATE.search)
    cells = scope.chosen(fused).select(pl.col("ranges").unique()).collect().to_series().to_list()
    steps = {decode_list(cell)[-1] for cell in cells if cell}
    unnamed = pl.col("ranges").is_null() & (None in cells)
    return unnamed | scope.where("ranges", lambda cell: steps.intersection(decode_list(cell)))


# As benchmarks/promised_savings.py measured it.
_OPTIMIZER_ERROR = " The gain has been as little as a third of this, as page faults vary from run to run."


def unfused_optimizer(scope: Scope) -> Finding | None:
    skipped = re.compile("fused|zero|fill|triton|norm").search
    updates = (
        pl.col("phase").eq_missing("optimizer")
        & pl.col("category").is_in(["elementwise", "optimizer"])
        & pl.col("op").is_not_null()
        & ~scope.where("op", skipped)
        & ~scope.compiled
        & ~_beside_fused_update(scope)
        & ~IS_COPY
    )
    ops = scope.chosen(updates).group_by("op").agg(TIME, pl.len(), _BYTES).collect()
    time, count = int(ops["duration"].sum()), int(ops["len"].sum())
    looping = int(ops.filter(~pl.col("op").cast(pl.String).str.contains("foreach"))["duration"].sum())
    one_by_one = looping > time / 2
    saving = time * 2 // 3 if one_by_one else time // 2
    basis = f"{'A third' if one_by_one else 'Half'} of their time remains"
    if not ops["bytes"].has_nulls():
        steps = scope.steps or 1
        traffic, remains = (
            int(ops["bytes"].sum()) * FUSED_UPDATE_TRAFFIC,
            f"{FUSED_UPDATE_TRAFFIC:.0%} of their traffic remains",
        )
        if scope.on_cpu and (rate := fused_on_cpu.first_pass_rate(scope, updates)):
            saving, basis = (
                time - int(traffic / rate),
                f"{remains}, at the rate of the slowest that works in place",
            )
        elif fused := streaming_ns(scope, pl.Series([traffic / steps])).item():
            saving, basis = time - int(fused * steps), f"{remains}, at {USUAL}"
    if ops.height < FEWEST_OPTIMIZER_OPS or not scope.is_worth(saving, SAVING_SHARE):
        return None
    how = "one parameter at a time" if one_by_one else "each a pass over all parameters"
    return Finding(
        title="The optimizer makes many passes over the parameters",
        evidence=f"{scope.spent(time, count, scope.noun)} of {ops.height} kinds, {how}.",
        remedy="Use torch.optim's Adam, AdamW, SGD or Adagrad with fused=True; torch.compile the step of any "
        "other.",
        basis=f"{basis}: a fused step reads and writes each tensor once."
        + (_OPTIMIZER_ERROR if scope.on_cpu else ""),
        fix=Fix(
            updates, keep=1 - saving / time, launching=_only_first(pl.col("phase").eq_missing("optimizer"))
        ),
        saving_ns=saving,
        concerns_ns=time,
        where=scope.place(updates),
        explains=updates,
    )


def unfused_elementwise(scope: Scope) -> Finding | None:
    fusible = (
        pl.col("category").is_in(["elementwise", "copy", "reduction"])
        & pl.col("op").is_not_null()
        & ~scope.where("op", re.compile("foreach|fill|zero|::").search)
        & ~pl.col("phase").is_in(["optimizer", "data"]).fill_null(False)
        & ~scope.where("node", lambda node: "AccumulateGrad" in node)
        & ~pl.col("helper").fill_null(False)
        & ~scope.compiled
        & ~pl.col("explained")
    ).fill_null(False)
    starts = ~pl.col("fusible") | pl.any_horizontal(
        pl.col(column).ne_missing(pl.col(column).shift()) for column in ("fusible", "phase", "queue", "step")
    )
    rows = (
        _in_order(
            scope,
            "duration",
            "bytes",
            "phase",
            "step",
            "op",
            fusible.alias("fusible"),
            pl.col("category").eq("elementwise").alias("pointwise"),
        )
        .with_columns(chain=starts.cum_sum())
        .filter("fusible")
        .collect()
    )
    code = pl.col("op").to_physical()
    chains = (
        rows.group_by("chain")
        .agg(
            TIME,
            pl.len(),
            pl.col("bytes").sum(),
            largest=pl.col("bytes").max(),
            priced=pl.col("bytes").count(),
            longest=_DURATION.max(),
            pointwise=pl.col("pointwise").sum(),
            low=code.min(),
            high=code.max(),
        )
        # One op again and again is a loop over tensors, not a chain that passes one along.
        .filter(pl.col("len") >= SHORTEST_CHAIN, pl.col("pointwise") >= 2, pl.col("low") != pl.col("high"))
    )
    traffic = pl.when(pl.col("priced") == pl.col("len")).then(
        pl.max_horizontal("largest", pl.col("bytes") // 2)
    )
    modelled = streaming_ns(scope, chains.select(traffic).to_series())
    fused = pl.max_horizontal("longest", pl.coalesce(modelled, _DURATION / 2))
    basis = "Each chain takes half as long when fused, but no less than its longest op."
    if modelled.count() > len(modelled) / 2:
        basis = (
            f"Each chain is one kernel with half its traffic, at {USUAL}, but no less than its longest op."
        )
    members = rows.join(chains, "chain", "semi", maintain_order="left")
    if scope.on_cpu and members["bytes"].count() > PRICED_SHARE * members.height and members["bytes"].sum():
        chains, fused = chains.join(fused_on_cpu.chain_ns(scope, members), "chain"), pl.col("fused")
        basis = "Each chain is one pass with a quarter of its traffic, plus its reductions and its costly functions."
    saving = int(chains.select((_DURATION - fused).clip(lower_bound=0).sum()).item())
    if not scope.is_worth(saving, ELEMENTWISE_SAVING_SHARE):
        return None
    chained = _mask(scope, members["index"])
    firsts = _mask(scope, members.filter(pl.col("chain").is_first_distinct())["index"])
    time = int(chains["duration"].sum())
    worst = chains.sort("duration", "chain")["chain"][-1]
    names = rows.filter(chain=worst)["op"].to_list()
    return Finding(
        title="Chains of elementwise ops each pass through memory",
        evidence=f"{scope.spent(time, int(chains['len'].sum()), scope.noun)} in "
        f"{scope.count(chains.height, 'chain')}. The longest begins {', '.join(names[:6])}.",
        remedy="These run outside the compiled graphs: bring them in (TORCH_LOGS=graph_breaks shows what is left out)."
        if scope.has(scope.compiled)
        else "Compile the module with torch.compile, or use a built-in op that does the whole chain.",
        basis=basis,
        fix=Fix(chained, keep=1 - saving / time, launching=pl.lit(firsts)),
        saving_ns=saving,
        concerns_ns=time,
        where=scope.place(chained),
        explains=chained,
    )
