"""Losses."""

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost
from pyprof.prof.formulas.reductions import SOFTMAX_STEPS
from pyprof.prof.formulas.registry import each, prices
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.tensors import Shape, broadcast, like, one_pass, size_of, with_setup

# Steps for each element, forward and backward, before any reduction.
_STEPS = {
    "mse_loss": (2, 3),
    "l1_loss": (2, 3),
    "smooth_l1_loss": (4, 4),
    "huber_loss": (4, 4),
    "kl_div": (3, 2),
    "soft_margin_loss": (4, 6),
    "binary_cross_entropy": (7, 5),
    "binary_cross_entropy_with_logits": (6, 3),
}


def _is_reduced(call: Call) -> bool:
    reduction = call.arguments.get("reduction")
    if call.arguments.get("reduce") is False:
        return False
    return reduction != "none" if isinstance(reduction, str) else call.setting("reduction", 1) != 0


def _weight_steps(call: Call) -> int:
    return 1 if call.optional("weight") else 0


def _result(call: Call, unreduced: Shape) -> Tensor:
    return like(call.tensor("self"), () if _is_reduced(call) else unreduced)


@prices("loss", " ".join(_STEPS))
def elementwise_loss(call: Call) -> Cost:
    """For each element the loss's own steps (2 for squared error), 1 for a weight and 1 for a reduction."""
    terms = like(call.tensor("self"), broadcast(call.tensor("self").shape, call.tensor("target").shape))
    steps = _STEPS[call.name][0] + _weight_steps(call)
    if _is_reduced(call):
        steps += 1
    return one_pass(call, steps * terms.numel, _result(call, terms.shape))


@prices("loss", each("{}_backward", *_STEPS))
def elementwise_loss_backward(call: Call) -> Cost:
    """For each element the derivative's steps (3 for squared error), and 1 for a weight."""
    gradient = like(call.tensor("self"), broadcast(call.tensor("self").shape, call.tensor("target").shape))
    steps = _STEPS[call.name.removesuffix("_backward")][1] + _weight_steps(call)
    return one_pass(call, steps * gradient.numel, gradient)


def _picked(call: Call) -> list[Tensor | None]:
    """What picking one score for each target reads."""
    target, weight = call.tensor("target"), call.optional("weight")
    return [target, weight and like(weight, [min(weight.numel, target.numel)])]


@prices("loss", "nll_loss nll_loss_nd nll_loss_forward nll_loss2d nll_loss2d_forward")
def negative_log_likelihood(call: Call) -> Cost:
    """1 step for each target, and 1 for a weight. Only the targets' scores are read."""
    source, target = call.tensor("self"), call.tensor("target")
    output = _result(call, target.shape if len(source.shape) > 1 else ())
    steps = 1 + _weight_steps(call)
    return one_pass(call, steps * target.numel, output, reads=[*_picked(call), like(source, target.shape)])


@prices("loss", "nll_loss_backward nll_loss2d_backward")
def negative_log_likelihood_backward(call: Call) -> Cost:
    """1 step for each target. The whole gradient is written, zeros included."""
    gradient, targets = like(call.tensor("self")), call.tensor("target").numel
    cost = one_pass(call, targets, gradient, reads=[*_picked(call), call.optional("grad_output")])
    return with_setup(cost, size_of(gradient) - size_of(like(gradient, [targets])))


@prices("loss", "cross_entropy_loss")
def cross_entropy(call: Call) -> Cost:
    """A log-softmax, and 1 step for each target, or 2 for each target probability."""
    source, target = call.tensor("self"), call.tensor("target")
    flops = SOFTMAX_STEPS * source.numel + target.numel * (2 if target.shape == source.shape else 1)
    return one_pass(
        call, flops, _result(call, source.shape[:1] + source.shape[2:] if source.shape[1:] else ())
    )


@prices(
    "loss",
    each("{} {}_backward", "multi_margin_loss", "multilabel_margin_loss") + "multilabel_margin_loss_forward",
)
def margin_loss(call: Call) -> Cost:
    """4 steps for each score and each of its sample's labels."""
    source = call.tensor("self")
    if "multilabel" in call.name:
        call.note("the trace lacks the number of labels; taken as one for each sample")
    output = like(source) if "backward" in call.name else _result(call, source.shape[:-1])
    return one_pass(call, 4 * source.numel, output)


@prices("loss", "ctc_loss _ctc_loss _ctc_loss_backward _cudnn_ctc_loss miopen_ctc_loss")
def connectionist_loss(call: Call) -> Cost:
    """10 steps for each frame and each of the 2·S + 1 states of a target; twice that in the backward."""
    scores, targets = call.tensor("log_probs"), call.tensor("targets")
    frames, batch = scores.shape[0], scores.shape[1] if len(scores.shape) > 2 else 1
    call.note("every sequence is taken to have the padded length")
    states = like(scores, (frames, 2 * targets.numel + batch))
    if "backward" in call.name:
        return one_pass(call, 20 * states.numel, like(scores))
    cost = one_pass(call, 10 * states.numel, like(scores, [batch]), states)
    return Cost(cost.flops, cost.bytes, () if call.name == "ctc_loss" else cost.outputs[:1])
