"""The columns that the parts of the linker pass to each other."""

import polars as pl

from pyprof.model.tables import TEXT, WORK, Schema

# These columns are dropped once linking is done.
SCRATCH: Schema = {
    "moment": pl.Int64,  # when it was launched or, failing that, when the work before it was
    "before_recording": pl.Boolean,  # launched before the first recorded call
    "own_ops": TEXT,  # as in GPU_WORK
    "inner_call": pl.Int64,  # the last and the first of `calls`
    "outer_call": pl.Int64,
    "outer_op": TEXT,  # the name of the first of `ops`
    "op_owner": TEXT,  # the `mod` of a PyProf marker, such as `torch.nn.functional`
    "module": TEXT,  # the class of the module at `path`
    "communicates": pl.Boolean,  # one of `ops` belongs to torch.distributed
    "has_message": pl.Boolean,  # one of them gives a message's size
}

ROWS: Schema = {**WORK, **SCRATCH}
