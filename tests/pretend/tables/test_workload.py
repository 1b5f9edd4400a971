"""What a step consumes, from the calls of its models."""

import struct

import numpy as np
import pytest

from pyprof.pretend.protocol import LAUNCH, Feed, Run, Site
from pyprof.pretend.tables.steps import Steps
from pyprof.pretend.tables.workload import generation_of, workload_of

BACKWARD = None


def call(*shape, model=1, layout="sequences", gradients=True):
    return model, shape, layout, gradients


def images(count, **options):
    return call(count, 3, 32, 32, layout="samples", **options)


def run_of(*events):
    """Each call, and each backward pass, is one launch."""
    run = Run(sites=[Site(None, None, (), (), phase, None) for phase in ("forward", "backward")])
    for place, event in enumerate(events):
        fields = dict.fromkeys(LAUNCH, 0) | {"site": int(event is BACKWARD)}
        run.launches += struct.pack("=" + "".join(LAUNCH.values()), *fields.values())
        if event is not BACKWARD:
            run.feeds.append(Feed(place, *event))
    return run


def consumed(*events):
    return workload_of(run_of(*events), Steps([0, len(events)], "optimizer"), range(1))


@pytest.mark.parametrize(
    ("events", "samples", "tokens"),
    [
        ([call(4, 100), BACKWARD, call(2, 50), BACKWARD], 6, 500),
        ([call(4, 100), BACKWARD, call(64, 100, gradients=False)], 4, 400),
        ([images(8, model=2, gradients=False), images(8), BACKWARD], 8, None),
        ([call(4, 100), call(400, 16, model=2, layout="samples"), BACKWARD], 4, 400),
        ([call(35, 20, layout="tokens"), BACKWARD], None, 700),
    ],
    ids=["accumulation", "evaluation", "a teacher", "a head", "time first"],
)
def test_what_is_counted(events, samples, tokens):
    assert (consumed(*events).samples, consumed(*events).tokens) == (samples, tokens)


@pytest.mark.parametrize(
    ("events", "reason"),
    [
        ([images(8), images(8), BACKWARD], "called several times"),
        ([images(8), BACKWARD, images(8, model=2), images(8), BACKWARD], "different models"),
        ([call(100, layout="samples"), call(4, 100, model=2), BACKWARD], "which dimension"),
        ([BACKWARD], "calls no module"),
    ],
    ids=["two views", "a GAN", "positions first", "no model"],
)
def test_what_is_unclear_is_not_counted(events, reason):
    workload = consumed(*events)
    assert (workload.samples, workload.tokens) == (None, None) and reason in workload.words


@pytest.mark.parametrize(
    ("events", "prompt", "new", "calls_to_the_first"),
    [
        ([call(2, 7), *[call(2, 1)] * 2, call(2, 30), *[call(2, 1)] * 5], 30, 6, 1),
        ([call(2, length) for length in (5, 6, 7, 7, 7)], 5, 5, 1),
        ([call(2, 30, model=2), *[call(2, 1)] * 5], 30, 5, 2),
    ],
    ids=["after a warm-up", "no cache", "an encoder"],
)
def test_the_first_token_and_the_later_ones(events, prompt, new, calls_to_the_first):
    run = run_of(*events)
    text = generation_of(run, lambda places: 10 * np.diff(places))
    assert (text.sequences, text.prompt_tokens, text.new_tokens) == (2, prompt, new)
    assert (text.first_token_ns, text.later_token_ns) == (10 * calls_to_the_first, 10)
    steps = Steps(list(range(len(events) + 1)), "model")
    assert workload_of(run, steps, range(len(events) - 1, len(events))).tokens == 2


def test_batches_of_one_shape_are_no_text():
    assert generation_of(run_of(*[call(2, 30)] * 5), np.diff) is None
