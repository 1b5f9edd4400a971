"""Notes when the script waits for its DataLoaders, and a fingerprint of their first batches."""

import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

from torch.compiler import is_dynamo_compiling
from torch.utils.data import IterableDataset

from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches
from pyprof.nvtx.private import never_compiled, not_compiled_itself
from pyprof.trials.child.samples import fingerprint
from pyprof.trials.protocol import Loading

_FINGERPRINTED_BATCHES = 64  # Two rounds of the most workers show a repeat, and each takes a little time.


class Loaders:
    """`step_number` gives the step that is under way, or None once the steps are of no more interest."""

    def __init__(self, patches: Patches, step_number: Callable[[], int | None]) -> None:
        self._step_number = step_number
        self._by_data_set: dict[tuple[Any, ...], Loading] = {}
        self._starts_ns: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._by_iterator: weakref.WeakKeyDictionary[Any, Loading] = weakref.WeakKeyDictionary()
        patches.wrap(*private.START_WORKERS_SLOT, self._timing_start)
        patches.wrap(*private.NEXT_BATCH_SLOT, self._timing_batches)

    @property
    def loadings(self) -> list[Loading]:
        return list(self._by_data_set.values())

    def forget(self) -> None:
        self._by_data_set, self._by_iterator = {}, weakref.WeakKeyDictionary()

    def forget_steps(self) -> None:
        """All that was loaded so far now comes before the first step."""
        for loading in self.loadings:
            loading.steps, loading.epoch_steps = [0] * len(loading.steps), [0] * len(loading.epoch_steps)

    def _timing_start(self, start: Callable[..., None]) -> Callable[..., None]:
        @wraps(start)
        @never_compiled
        def timed_start(iterator: Any, /, *args: Any, **kwargs: Any) -> None:
            began = time.perf_counter_ns()
            start(iterator, *args, **kwargs)
            self._starts_ns[iterator] = time.perf_counter_ns() - began

        return timed_start

    def _timing_batches(self, next_batch: Callable[[Any], Any]) -> Callable[[Any], Any]:
        @wraps(next_batch)
        @not_compiled_itself
        def timed_next(iterator: Any) -> Any:
            if is_dynamo_compiling():
                return next_batch(iterator)
            began = time.perf_counter_ns()
            batch = next_batch(iterator)
            self._note(iterator, batch, time.perf_counter_ns() - began)
            return batch

        return timed_next

    @never_compiled
    def _note(self, iterator: Any, batch: Any, wait_ns: int) -> None:
        if (step := self._step_number()) is None:
            return
        loading = self._by_iterator.get(iterator)
        if loading is None or private.batches_yielded(iterator) == 1:
            loading = self._by_iterator[iterator] = self._loading_of(iterator)
            loading.epoch_steps.append(step)
            loading.starts_ns.append(self._starts_ns.pop(iterator, 0) + wait_ns)
            loading.seeds.append(private.workers_seed(iterator))
        loading.steps.append(step)
        loading.waits_ns.append(wait_ns)
        if len(loading.fingerprints) < _FINGERPRINTED_BATCHES:
            with suppress(Exception):  # No oddity of the user's batches may fail the trial.
                loading.fingerprints.append((len(loading.epoch_steps), fingerprint(batch)))

    def _loading_of(self, iterator: Any) -> Loading:
        """A script may make a new loader, and even a new data set, for each epoch."""
        data_set, workers, prefetched, is_persistent = private.loader_settings(iterator)
        is_iterable = isinstance(data_set, IterableDataset)
        try:
            length = None if is_iterable else len(iterator)
        except (TypeError, NotImplementedError):
            length = None
        loading = Loading(
            workers, workers * (prefetched or 0), length, is_iterable, workers > 0 and not is_persistent
        )
        return self._by_data_set.setdefault((type(data_set), length, workers), loading)
