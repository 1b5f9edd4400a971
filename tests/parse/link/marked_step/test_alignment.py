import random

import numpy as np

from pyprof.parse.link.marked_step.matching import align
from pyprof.parse.replay.matcher import END, START, Reference


def donors(marked, step):
    """Each call's fact is its own place, so any doubt gives -1."""
    marked, step = (np.array([START, *map(ord, text), END]) for text in (marked, step))
    found = align(Reference(marked), [np.arange(len(marked))], step)
    return [max(-1, place - 1) for place in found.donors[0, 1:-1].tolist()], found.is_whole


def test_the_same_step_matches_call_by_call_however_it_repeats():
    assert donors("ab" * 50, "ab" * 50) == (list(range(100)), True)
    assert donors("a", "a") == ([0], True)


def test_set_up_in_the_marked_step_is_passed_over():
    assert donors("axyxy" + "abababcd", "abababcd") == (list(range(5, 13)), True)


def test_a_new_call_costs_only_itself():
    assert donors("h" + "ab" * 6 + "t", "h" + "ab" * 3 + "X" + "ab" * 3 + "t") == (
        [*range(7), -1, *range(7, 14)],
        False,
    )


def test_if_one_of_like_layers_is_missing_none_can_be_told():
    found, _ = donors("head" + "ab" * 6 + "TAIL", "head" + "ab" * 5 + "TAIL")
    assert found == [0, 1, 2, 3, *[-1] * 10, 16, 17, 18, 19]


def test_a_known_op_among_strangers_is_not_matched():
    assert donors("abcdefgh", "XYcZW")[0] == [-1] * 5


def test_edits_of_a_step_without_repeats_never_mislead():
    chance = random.Random(0)
    marked = "".join(map(chr, range(100, 200)))
    for _ in range(50):
        step = "".join(each * (chance.random() > 0.03) + "!" * (chance.random() < 0.03) for each in marked)
        found, _ = donors(marked, step)
        assert all(place == -1 or marked[place] == each for place, each in zip(found, step, strict=True))
        assert found.count(-1) < len(step) / 4


def test_a_step_of_one_call_is_found_at_an_end_of_the_marked_step():
    assert donors("xyza", "a") == ([3], True)
