"""How many samples and tokens the steps of a run with shapes only consume, and how fast it generates."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.model.script_facts import Generation, Workload
from pyprof.pretend.protocol import Feed, Run
from pyprof.pretend.tables.launches import all_launches
from pyprof.pretend.tables.steps import Steps

_FEWEST_LATER_TOKENS = 2  # One longer batch may follow another by chance.


class _Text(NamedTuple):
    """One run of a generating loop."""

    opening: Feed  # the prompt, which may go to an encoder
    calls: list[Feed]  # each gives one token for every sequence


def workload_of(run: Run, steps: Steps, shown: range) -> Workload:
    """What one rank consumes in the mean of the shown steps."""
    is_backward = pl.Series([site.phase == "backward" for site in run.sites], dtype=pl.Boolean)
    launches = all_launches(run)
    backward = launches.filter(is_backward.gather(launches["site"]))["place"].to_numpy()
    later = {feed for text in _texts(run) for feed in text.calls[1:]} if steps.source == "model" else set()
    each = []
    for number in shown:
        # The first step begins with its first counted launch, which comes after the model is called.
        first = steps.bounds[number] if number else 0
        feeds = [feed for feed in run.feeds if first <= feed.launches_before < steps.bounds[number + 1]]
        if generating := next((feed for feed in feeds if feed in later), None):
            words = "one new token for each row of the batch, without the time for the prompt"
            each.append(Workload(None, generating.shape[0], words))
        else:
            each.append(_of_a_step(feeds, backward))
    if unclear := next((step for step in each if not (step.samples or step.tokens)), None):
        return unclear

    def mean(counts: list[float | None]) -> float | None:
        return fmean(filter(None, counts)) if all(counts) else None

    words = each[0].words
    if len({step.words for step in each}) > 1:
        words = f"the mean of {len(each)} steps, of which the first has {words}"
    return Workload(mean([step.samples for step in each]), mean([step.tokens for step in each]), words)


def _of_a_step(feeds: list[Feed], backward: np.ndarray) -> Workload:
    """A pass is what runs between two backward passes. Each pass is counted by the first model that it calls."""
    feeds = [feed for feed in feeds if feed.records_gradients] or feeds  # Training leaves evaluation out.
    passes = [
        list(own) for _, own in groupby(feeds, lambda feed: backward.searchsorted(feed.launches_before))
    ]
    if doubt := _doubt(passes):
        return Workload(None, None, doubt)
    batches = [own[0] for own in passes]
    layouts = {feed.layout for feed in batches}
    has_tokens = layouts <= {"sequences", "tokens"}
    shape = list(batches[0].shape)
    words = f"{'token ids' if has_tokens else 'an input'} of shape {shape}"
    if len(batches) > 1:
        such_as = "" if len({feed.shape for feed in batches}) == 1 else "such as "
        words = f"{len(batches)} passes on {such_as}{words}"
    return Workload(
        None if "tokens" in layouts else sum(feed.shape[0] for feed in batches),
        sum(math.prod(feed.shape[:2]) for feed in batches) if has_tokens else None,
        words + (", padding included" if has_tokens else ", whose first dimension is the batch"),
    )


def _doubt(passes: list[list[Feed]]) -> str | None:
    if not passes:
        return "the step calls no module that has parameters"
    if len({tuple(feed.model for feed in own) for own in passes}) > 1:
        return "the step's passes run different models, which may share one batch"
    for first, *others in passes:
        if any(feed.model == first.model for feed in others):
            return "the model is called several times for one result, perhaps on views or parts of one batch"
        rows = first.shape[0]
        if first.layout == "unclear" or not rows or any(feed.shape[0] % rows for feed in others):
            return f"it is not clear which dimension of the input, of shape {list(first.shape)}, is the batch"
    return None


def generation_of(run: Run, time_between: Callable[[list[int]], np.ndarray]) -> Generation | None:
    """Of the longest text. `time_between` gives the times from each of some places among the launches to the next."""
    if run.has_optimizer_stepped or not (texts := _texts(run)):
        return None
    opening, calls = max(reversed(texts), key=lambda text: len(text.calls))
    first, *later = time_between([feed.launches_before for feed in (opening, *calls[1:])]).tolist()
    prompt = opening.shape[1] if opening.layout == "sequences" else None
    return Generation(calls[0].shape[0], prompt, len(calls), first, round(fmean(later)), later[0], later[-1])


def _texts(run: Run) -> list[_Text]:
    """The decoder is the model that takes tokens most often. One that is called far less often is an encoder."""
    decoders = Counter(feed.model for feed in run.feeds if feed.layout == "sequences")
    if not decoders:
        return []
    ((decoder, most),) = decoders.most_common(1)
    calls = Counter(feed.model for feed in run.feeds)
    texts: list[_Text] = []
    encoded = None
    for feed in run.feeds:
        if feed.model == decoder and feed.layout == "sequences":
            if texts and not encoded and _continues(texts[-1].calls, feed):
                texts[-1].calls.append(feed)
            else:
                texts.append(_Text(encoded or feed, [feed]))
            encoded = None
        elif 2 * calls[feed.model] < most:
            encoded = feed
    return [text for text in texts if len(text.calls) > _FEWEST_LATER_TOKENS]


def _continues(calls: list[Feed], feed: Feed) -> bool:
    """With a cache a call takes one token. Without, it takes one more than the last, until its window is full."""
    (rows, length), (last_rows, last_length) = feed.shape[:2], calls[-1].shape[:2]
    is_window_full = length == last_length > calls[0].shape[1]
    return rows == last_rows and (length in (1, last_length + 1) or is_window_full)
