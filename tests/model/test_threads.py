import threading
import time

import pytest

from pyprof.model.threads import Memo, in_order, map_side_by_side, shared_property


def test_threads_that_ask_together_share_one_result():
    memo, together, runs = Memo(), threading.Barrier(2), []

    def work_out():
        runs.append(object())
        return runs[-1]

    def ask(_):
        together.wait(timeout=60)
        return memo.get("key", work_out)

    assert map_side_by_side(ask, range(2)) == runs * 2


def test_a_result_may_need_another_and_a_failure_is_not_kept():
    memo = Memo()
    with pytest.raises(ZeroDivisionError):
        memo.get("inner", lambda: 1 // 0)
    assert memo.get("outer", lambda: memo.get("inner", lambda: 2) + 1) == 3


def test_a_shared_property_is_worked_out_once_for_each_instance():
    class Counted:
        runs = 0

        @shared_property
        def number(self):
            time.sleep(0.05)  # so that the other thread asks meanwhile
            Counted.runs += 1
            return Counted.runs

    one, other = Counted(), Counted()
    assert map_side_by_side(lambda each: each.number, [one] * 20) == [1] * 20
    assert other.number == 2


def test_threads_stay_only_a_little_ahead_of_the_reader():
    begun = []
    for taken, result in enumerate(in_order(lambda item: begun.append(item) or item, range(50), threads=2)):
        assert result == taken
        assert len(begun) <= taken + 3
    assert sorted(begun) == list(range(50))
