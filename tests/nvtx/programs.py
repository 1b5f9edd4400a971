"""Programs that use what a profiler is apt to break. Each returns all that it computed."""

import copy
import io
import pickle

import torch
import torch.nn.functional as F
from torch import nn
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts
from torch.utils.data import DataLoader, TensorDataset

PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def small_model():
    return nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.GELU(), nn.Dropout(0.2), nn.Linear(16, 4))


def gradients(model):
    return [parameter.grad for parameter in model.parameters()]


def train(model, optimizer, run=None):
    for _ in range(3):
        optimizer.zero_grad()
        (model if run is None else run)(torch.randn(5, 3, 8)).square().mean().backward()
        optimizer.step()
    return list(model.parameters()), gradients(model)


@program
def optimizers():
    results = []
    for options in ({}, {"foreach": True}, {"fused": True}):
        model = small_model()
        results.append(train(model, torch.optim.AdamW(model.parameters(), **options)))
    return results


@program
def optimizer_with_closure():
    model, x = small_model(), torch.randn(5, 8)
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3)

    def closure():
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        return loss

    return optimizer.step(closure), list(model.parameters())


@program
def convolutions_and_recurrence():
    convolution = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2))
    lstm, gru = nn.LSTM(9, 5, 2), nn.GRU(5, 3)
    output = gru(lstm(convolution(torch.randn(2, 3, 8, 8)).flatten(2))[0])[0]
    output.sum().backward()
    return output, gradients(convolution), gradients(lstm), gradients(gru), list(convolution.buffers())


@program
def autocast_and_grad_scaler():
    model = small_model()
    optimizer, scaler = torch.optim.SGD(model.parameters(), lr=0.1), torch.amp.GradScaler("cpu")
    for _ in range(4):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = model(torch.randn(5, 8)).square().mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    return list(model.parameters()), scaler.get_scale()


def _checkpointed(**options):
    model = small_model()
    x = torch.randn(5, 8, requires_grad=True)
    checkpoint(model, x, **options).sum().backward()
    return x.grad, gradients(model)


@program
def checkpoint_reentrant():
    return _checkpointed(use_reentrant=True)


@program
def checkpoint_not_reentrant():
    return _checkpointed(use_reentrant=False)


@program
def checkpoint_selective():
    def policy(context, op, *args, **kwargs):
        keep = op is torch.ops.aten.addmm.default
        return CheckpointPolicy.MUST_SAVE if keep else CheckpointPolicy.PREFER_RECOMPUTE

    return _checkpointed(use_reentrant=False, context_fn=lambda: create_selective_checkpoint_contexts(policy))


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return grad * 3 * ctx.saved_tensors[0] ** 2


@program
def custom_function():
    x = torch.randn(7, requires_grad=True)
    Cube.apply(x.sin()).sum().backward()
    return x.grad


@program
def double_backward():
    model, x = small_model(), torch.randn(5, 8, requires_grad=True)
    (slope,) = torch.autograd.grad(Cube.apply(model(x)).sum(), x, create_graph=True)
    slope.norm().backward()
    return slope, x.grad, gradients(model)


@program
def torch_func():
    model, x = small_model().eval(), torch.randn(5, 8)
    weights = dict(model.named_parameters())

    def loss(weights, row):
        return torch.func.functional_call(model, weights, row).square().sum()

    return (
        torch.func.vmap(torch.func.grad(loss), (None, 0))(weights, x),
        torch.func.jacrev(model)(x[0]),
        torch.func.jvp(model, (x,), (x,)),
        torch.func.hessian(lambda row: model(row).sum())(x[0]),
        torch.func.functionalize(lambda row: row.clone().add_(1).view(2, 4))(x[0]),
    )


def _inference(x, recurrent=nn.LSTM):
    attended = F.scaled_dot_product_attention(x, x, x, is_causal=True)
    chained = torch.einsum("bij,bkj->bik", x, x), torch.linalg.multi_dot([x[0], x[0].T, x[1]])
    return small_model().eval()(x), recurrent(8, 4)(x), attended, chained, x.reshape(-1)._is_view()


@program
def inference_mode():
    x = torch.randn(5, 3, 8)
    with torch.inference_mode():
        return _inference(x)


@program
def inference_mode_with_autocast():
    x = torch.randn(5, 3, 8)
    # Torch's own LSTM raises under autocast on a CPU without bfloat16.
    recurrent = nn.LSTM if torch.ops.mkldnn._is_mkldnn_bf16_supported() else nn.GRU
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        return _inference(x, recurrent)


@program
def autocast_inside_kernels():
    x = torch.randn(5, 8)
    with torch.autocast("cpu", torch.bfloat16):
        return nn.Bilinear(8, 8, 3)(x, x), torch.pinverse(x)


@program
def torchscript():
    scripted = torch.jit.script(small_model())
    trained = train(scripted, torch.optim.SGD(scripted.parameters(), lr=0.1))
    traced = torch.jit.trace(lambda x: x.sin() * 1.5, torch.randn(5, 8))
    return trained, [traced(torch.randn(5, 8)) for _ in range(3)], traced.code.count("\n")


@program
def fx_and_export():
    model, x = small_model().eval(), torch.randn(5, 8)
    traced = torch.fx.symbolic_trace(model)
    exported = torch.export.export(model, (x,), dynamic_shapes=[{0: torch.export.Dim("rows")}])
    return traced.code, traced(x), exported.graph_module.code, exported.module()(torch.randn(3, 8))


@program
def control_flow_op():
    x = torch.randn(4)
    return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))


def _encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2).eval()


@program
def fused_encoder():
    encoder, x = _encoder(), torch.randn(2, 5, 8)
    padding = torch.tensor([[False] * 5, [False] * 3 + [True] * 2])
    with torch.no_grad():
        return encoder(x), encoder(x, src_key_padding_mask=padding)


@program
def fused_encoder_with_autocast():
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        return _encoder()(torch.randn(2, 5, 8))


@program
def subclass_with_torch_function():
    seen = []

    class Logged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append(getattr(func, "__name__", None))
            return super().__torch_function__(func, types, args, kwargs)

    x = torch.randn(3, 3).as_subclass(Logged).requires_grad_()
    y = (x @ x).tanh()
    y.sum().backward()
    return type(y).__name__, y.tolist(), x.grad.tolist(), list(seen)


@program
def subclass_with_torch_dispatch():
    x = TwoTensor(torch.randn(3, 3), torch.randn(3, 3)).requires_grad_()
    (x @ x).tanh().sum().backward()
    return x.grad.a, x.grad.b


@program
def other_modes():
    from torch._subclasses import FakeTensorMode
    from torch.utils.flop_counter import FlopCounterMode

    model = small_model()
    with FlopCounterMode(display=False) as counter:
        model(torch.randn(5, 8)).sum().backward()
    with FakeTensorMode():
        fake = torch.ones(3, 4) @ torch.ones(4, 5)
    return counter.get_total_flops(), gradients(model), tuple(fake.shape)


@program
def meta_tensors():
    with torch.device("meta"):
        output = small_model()(torch.randn(5, 8))
    output.sum().backward()
    return tuple(output.shape), output.device.type


@program
def sparse_tensors():
    dense = torch.randn(6, 6).relu()
    embedding = nn.Embedding(10, 3, sparse=True)
    embedding(torch.tensor([1, 4, 4])).sum().backward()
    torch.optim.SparseAdam(embedding.parameters()).step()
    products = [matrix @ dense for matrix in (dense.to_sparse(), dense.to_sparse_csr())]
    return products, embedding.weight, dense.to_mkldnn().relu().to_dense()


@program
def nested_tensors():
    results = []
    for layout in (torch.strided, torch.jagged):
        linear = nn.Linear(8, 4)
        rows = torch.nested.nested_tensor([torch.randn(2, 8), torch.randn(5, 8)], layout=layout)
        padded = linear(rows).relu().to_padded_tensor(0.0)
        padded.sum().backward()
        with torch.inference_mode():
            results += [padded, gradients(linear), linear(rows).unbind()]
    return results


@program
def complex_tensors():
    z = torch.randn(4, 3, dtype=torch.complex64, requires_grad=True)
    results = torch.linalg.pinv(z), z.mH @ z, torch.fft.ihfft(z.conj().imag), torch.fft.hfft(z)
    sum(result.abs().sum() for result in results).backward()
    return results, z.grad


@torch.library.custom_op("pyprof_tests::gram", mutates_args=())
def gram(x: torch.Tensor, scale: float) -> torch.Tensor:
    return torch.vmap(torch.sin)(x) @ x.T * scale


gram.register_fake(lambda x, scale: x.new_empty(len(x), len(x)))
gram.register_autograd(lambda ctx, grad: (grad.sum().expand(3, 5), None))


@program
def custom_op_with_autocast():
    x = torch.randn(3, 5, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        output = gram(x, 2.0)
    output.sum().backward()
    return output, x.grad


def _loaded_by_workers(start_method):
    data = TensorDataset(torch.randn(12, 8))
    loader = DataLoader(data, batch_size=4, shuffle=True, num_workers=1, multiprocessing_context=start_method)
    model = small_model()
    return [model(batch) for (batch,) in loader]


@program
def forked_workers():
    return _loaded_by_workers("fork")


@program
def spawned_workers():
    return _loaded_by_workers("spawn")


@program
def pickling_and_deepcopy():
    model, x = small_model().eval(), torch.randn(5, 8)
    model(x)
    saved = io.BytesIO()
    torch.save(model, saved)
    saved.seek(0)
    copies = pickle.loads(pickle.dumps(model)), copy.deepcopy(model), torch.load(saved, weights_only=False)
    torch.utils.swap_tensors(model[0].weight, copies[0][0].weight)
    return [each(x) for each in copies], sorted(vars(model)), b"pyprof" in saved.getvalue()


@program
def scalars_and_errors():
    whole = torch.arange(3)
    try:
        torch.ones(2, 3) @ torch.ones(2, 3)
    except RuntimeError as error:
        message = str(error)
    generator = torch.Generator().manual_seed(1)
    scaled = [whole * factor for factor in (1, 1.0, True, 1j, float("inf"), 2**62)]
    return scaled, message, torch.rand(2, generator=generator), whole.numpy().tolist(), repr(whole / 7)


class Plain(torch.Tensor):
    pass


class Constructed(torch.Tensor):
    def __new__(cls, values):
        return super().__new__(cls, values)


@program
def constructing_subclasses():
    leaf = torch.randn(2, requires_grad=True)
    built = [
        Plain(leaf * 2),
        Plain([1.0, 2.0]),
        Plain(2, 3).zero_(),
        Plain(),
        Constructed(leaf.detach().numpy()),
    ]
    built[0].sum().backward()
    return built, [type(each).__name__ for each in built], leaf.grad, nn.LazyLinear(2)(leaf)


@program
def versions():
    weights = [nn.Parameter(torch.randn(2)) for _ in range(3)]
    optimizers = (
        torch.optim.SGD(weights[:1], 0.1, foreach=True),
        torch.optim.Adam(weights[1:2], foreach=True),
        torch.optim.Adam(weights[2:], fused=True),
    )
    sum(weight.sin().sum() for weight in weights).backward()
    nn.utils.clip_grad_norm_(weights, 0.1, foreach=True)
    for optimizer in optimizers:
        optimizer.step()
    states = [value for each in optimizers for state in each.state.values() for value in state.values()]
    with torch.library._scoped_library("versions", "DEF") as library:
        library.define("bump(Tensor(a!) x) -> ()")
        library.impl("bump", lambda x: [x.add_(1), None][1], "CPU")
        library.define("flat(Tensor(a) x) -> Tensor(a)")
        library.impl("flat", lambda x: x.view(-1), "CompositeExplicitAutograd")
        torch.ops.versions.bump(x := torch.ones(2, 2))
        is_view = torch.ops.versions.flat(x)._base is x
    return [each._version for each in (*weights, weights[0].grad, *states, x) if each is not None], is_view
