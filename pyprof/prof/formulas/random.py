"""Dropout and random numbers. Drawing one is one step."""

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost
from pyprof.prof.formulas.copies import made_dtype, made_shape
from pyprof.prof.formulas.registry import each, prices
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.tensors import broadcast, like, one_pass


@prices("random", "dropout native_dropout _fused_dropout alpha_dropout feature_dropout feature_alpha_dropout")
def dropout(call: Call) -> Cost:
    """For each element a draw, a comparison and two multiplications; a mask of one byte each is written."""
    source = call.tensor("self")
    active = call.context.kernels or (call.setting("training", True) and call.setting("p", 0.5))
    if not active and "native" not in call.name:
        return Cost(0, 0)
    if "feature" in call.name:
        return one_pass(call, source.numel, like(source))
    return one_pass(call, 4 * source.numel if active else 0, like(source), like(source, dtype="bool"))


@prices(
    "random",
    "uniform normal normal_functional random bernoulli exponential geometric cauchy log_normal poisson "
    "binomial _standard_gamma _sample_dirichlet" + each("{} {}_like", "rand", "randn", "randint"),
)
def draw(call: Call) -> Cost:
    """A draw for each element. Only a distribution's parameters are read."""
    reads_self = call.name in ("poisson", "_standard_gamma", "_sample_dirichlet") or (
        call.name == "bernoulli" and "p" not in call.arguments
    )
    reads = [tensor for tensor in call.inputs if reads_self or tensor is not call.optional("self")]
    if "self" in call.arguments or "size" in call.arguments:
        output = Tensor(made_shape(call), made_dtype(call, "int64" if call.name == "randint" else None))
    else:
        output = like(call.inputs[0], broadcast(*(tensor.shape for tensor in reads)))
    return one_pass(call, output.numel, output, reads=reads)


@prices("random", "randperm")
def permutation(call: Call) -> Cost:
    """A draw for each element."""
    count = call.outs[0].numel if call.outs and not call.known("n") else call.integer("n")
    return one_pass(call, count, Tensor((count,), made_dtype(call, "int64")))


@prices("random", "multinomial")
def multinomial(call: Call) -> Cost:
    """2 steps for each weight, and a draw for each sample."""
    weights = call.tensor("self")
    samples = Tensor((*weights.shape[:-1], int(call.setting("num_samples", 1))), "int64")
    return one_pass(call, 2 * weights.numel + samples.numel, samples)
