"""Every file that a command reads, so that its output can be kept off them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pyprof.model.errors import PyprofError
from pyprof.parse.archives import split_name
from pyprof.pipeline.inputs import Inputs, is_stream
from pyprof.prof.options import PricingOptions


def files_read(traces: Sequence[str], pricing: PricingOptions, targets: Sequence[str] = ()) -> Iterator[str]:
    """Every file that a command reads, with those of `--on` in `targets`. Folders are searched only on demand."""
    for path in filter(None, (*traces, *pricing.captures)):
        yield _on_disk(path)
        if not (is_stream(path) or os.path.isfile(path)):
            with suppress(PyprofError):  # reading them will say what is wrong
                yield from (_on_disk(file.name) for file in Inputs([path]).files)
    yield from filter(None, (*pricing.formulas, pricing.device, pricing.config, *targets))
    if pricing.config:
        yield os.path.join(pricing.config, "config.json")


def _on_disk(path: str) -> str:
    if path == "-":  # the shell may have redirected a file there
        return "/dev/stdin"
    archive, _ = split_name(path) or (path, None)
    return archive
