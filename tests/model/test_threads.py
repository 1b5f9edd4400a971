import threading

import pytest

from pyprof.model.threads import Memo, map_side_by_side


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
