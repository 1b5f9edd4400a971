"""Finds the op call that created an autograd node. Sequence numbers restart in each thread.

Runs and calls are tables in order of `start`. They have `pid`, `seq`, `thread`, and `within`: the run around
them, or -1.
"""

import numpy as np
import polars as pl

from pyprof.model.large.windows import by_windows, filtered, sorted_by

_COLUMNS = ("row", "call", "call_thread")
_MOST_THREADS = 16  # only the latest are tried, since DataParallel starts new ones for every step


def creators(runs: pl.DataFrame, calls: pl.DataFrame, *also: str) -> pl.DataFrame:
    """Find the creator of each run, as `row`, `call` and `call_thread`. The columns in `also` must agree too.

    Ops that create no node share the next node's number. So the creator is a thread's last op with that
    number before the run.
    """
    keys = ["pid", "seq", *also]
    calls = filtered(calls, pl.col("seq").is_in(runs["seq"].implode()))
    calls = calls.rename({"thread": "call_thread", "within": "call_within"}).with_columns(called="start")
    if calls["call_thread"].n_unique() <= calls["pid"].n_unique():
        return _latest(runs, calls, keys)
    firsts = calls.unique([*keys, "call_thread"], keep="first", maintain_order=True)
    firsts = firsts.select(*keys, "start", "call_thread", place=pl.int_range(pl.len()).over(keys))
    if not firsts["place"].max():
        return _latest(runs, calls, keys)
    options = _with_each_thread(runs.with_columns(previous=pl.col("start").shift(1).over(keys)), firsts, keys)
    options = options.join_asof(calls, on="start", by=[*keys, "call_thread"], check_sortedness=False)
    return runs.select("row").join(_best(options).select(_COLUMNS), "row", "left", maintain_order="left")


def _latest(runs: pl.DataFrame, calls: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    calls = sorted_by(calls.select(*keys, "start", "call", "call_thread"), "seq")
    numbers = calls["seq"].to_numpy()

    def in_window(runs: pl.DataFrame) -> pl.DataFrame:
        wanted = runs["seq"].to_numpy()
        first, stop = (
            np.searchsorted(numbers, [wanted.min(), wanted.max() + 1]).tolist() if len(runs) else (0, 0)
        )
        return runs.join_asof(calls[first:stop], on="start", by=keys, check_sortedness=False).select(_COLUMNS)

    return by_windows(runs, in_window)


def _with_each_thread(runs: pl.DataFrame, firsts: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """A row for each run and each thread that used its number before it."""
    newest = runs.join_asof(firsts.drop("call_thread"), on="start", by=keys, check_sortedness=False)
    places = pl.int_ranges((pl.col("place") + 1 - _MOST_THREADS).clip(0), pl.col("place") + 1)
    options = newest.drop_nulls("place").with_columns(place=places).explode("place")
    return options.join(firsts.drop("start"), [*keys, "place"], maintain_order="left")


def _best(options: pl.DataFrame) -> pl.DataFrame:
    """Choose one of the possible creators of each run, by these preferences in turn."""
    options = options.join(_known_threads(options), ["pid", "maker"], "left")
    in_backward = pl.col("call_within") >= 0
    preferences = [
        # A reentrant checkpoint runs the nodes that it has just created.
        in_backward & (pl.col("call_within") == pl.col("within")),
        pl.col("call_thread").eq_missing(pl.col("known")),
        # A node usually runs once, so a call before the last run of this number is taken.
        (pl.col("called") > pl.col("previous")).fill_null(True),
        # Other checkpoints create nodes that never run.
        ~in_backward,
        pl.col("call_thread") == pl.col("thread"),
        pl.col("called"),
    ]
    return options.sort(preferences, descending=True).unique("row", keep="first")


def _known_threads(options: pl.DataFrame) -> pl.DataFrame:
    """Map torch.profiler's own thread numbers, by which it names a node's creator, to real threads.

    A number goes to the thread that fits most of its nodes. Torch numbers threads as they first run an op, so
    a tie goes to the earliest thread that no lower number has.
    """
    votes = (
        options.filter(pl.col("maker") > 0)
        .group_by("pid", "maker", "call_thread")
        .agg(votes=pl.len(), first=pl.col("called").min())
        .filter(pl.col("votes") == pl.col("votes").max().over("pid", "maker"))
        .sort("maker", "first")
    )
    known: dict[tuple[int, int], int] = {}
    taken = set()
    for pid, maker, thread in votes.select("pid", "maker", "call_thread").rows():
        if (pid, maker) not in known and thread not in taken:
            known[pid, maker] = thread
            taken.add(thread)
    schema = options.select("pid", "maker", known="call_thread").schema
    return pl.DataFrame([(*key, thread) for key, thread in known.items()], schema, orient="row")
