"""Each finding has a case that triggers it, with the time removed worked by hand, and near misses that don't."""

import pytest

from pyprof.analysis.findings.fix import Fix, findings_of
from pyprof.analysis.findings.measure import Advice, Findings
from pyprof.analysis.process import File
from pyprof.analysis.request import Request, Selection
from pyprof.fixes.catalogue import CATALOGUE
from pyprof.model.signature import Tensor
from pyprof.report.sections.findings import FindingSection
from tests.analysis.made import (
    P100,
    US,
    capture,
    collective,
    copy,
    host,
    in_a_row,
    kernel,
    on_cpu,
    step,
    summary,
    tensors,
    text_of,
)

SGEMM = {"kernel": "ampere_sgemm_128x64_nn"}
HALF = {"kernel": "ampere_fp16_s16816gemm_fp16_128x128_nn", "dtype": "float16"}
TF32 = {"kernel": "cutlass_80_tensorop_s1688gemm_128x128_32x3_nt_align4", "dtype": "tf32"}
FMHA = {"kernel": "fmha_cutlassF_f32_aligned_64x64_rf_sm80", "dtype": "tf32", "category": "attention"}
STREAMING = {"kernel": "void at::native::vectorized_elementwise_kernel<4>"}
STRIDED = {"kernel": "void at::native::elementwise_kernel<128, 2>"}
UNRECORDED = {"ops": None, "signature": None, "flops": None, "bytes": None}
BACKWARD = {"phase": "backward", "dir": "bprop"}
OPTIMIZER = {"phase": "optimizer"}
LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
TRANSPOSE = {"kernel": "void cudnn::ops::nchwToNhwcKernel<__half, __half, float>", "category": "conv"}
DROPOUT = {"kernel": "void at::native::fused_dropout_kernel_vec<float>"}


def case(rows, hosts=(), steps=(), facts=None, only=None):
    """What the rules make of it: each finding has the time that its fix removes, and no replay."""

    def findings():
        file = File(
            capture(rows, hosts, steps, **(facts or {})),
            Request(selection=only or Selection()),
            None,
            None,
            CATALOGUE,
        )
        return [finding for finding, _ in findings_of(file.processes[0])]

    return findings


def launches(duration, gap, count=100, **columns):
    return [kernel(index * (duration + gap), duration, **columns) for index in range(count)]


def attention(middle="_softmax", second=((8, 128, 128), (8, 128, 64))):
    return in_a_row(
        (100, "bmm", {"args": tensors((8, 128, 64), (8, 64, 128))}),
        (40, "div"),
        (120, middle, {"category": "softmax"}),
        (100, "bmm", {"args": tensors(*second)}),
    )


def named_attention(*more):
    return in_a_row((100, "mm"), (40, "div"), (120, "_softmax", {"category": "softmax"}), *more, (100, "mm"))


def attention_by_hand(grid_of_the_backward_sum):
    """Without ops. The forward pass sums its scores with a grid of 96."""
    summing = {"category": "reduction", "kernel": "reduce_kernel"}
    rows = in_a_row(
        *((100, "mm"), (40, "exp"), (40, "sum", summing | {"grid": "96,1,1"}), (40, "div"), (100, "mm")),
        *((100, "mm", BACKWARD), (80, "neg", BACKWARD)),
        (80, "sum", BACKWARD | summing | {"grid": grid_of_the_backward_sum}),
        *((40, "scatter", BACKWARD | {"category": "index"}), (100, "mm", BACKWARD)),
    )
    return [row | UNRECORDED for row in rows]


def attention_with_backward():
    return attention() + in_a_row(
        (200, "bmm", BACKWARD | {"forward_call": 3}),
        (240, "_softmax_backward_data", BACKWARD | {"forward_call": 2, "category": "softmax"}),
        (500, "relu", BACKWARD | {"forward_call": 77}),
        start=360,
    )


def update(*ops):
    return in_a_row((1000, "mm"), *((30, op, OPTIMIZER) for op in ops))


def product(*operands, **columns):
    return [kernel(0, 1000, args=operands, **HALF | columns)]


def roofline(duration, ideal, **columns):
    return [kernel(0, duration, "add", ideal_ns=float(ideal * US), bound="memory", **columns)]


GAP = [kernel(0, 1000), kernel(1500, 1000)]
TRIGGERS = {
    "input-bound": (case(GAP, [host("data", 900, 1400, LOADER)]), 400),
    "input-bound on a CPU": (
        case(
            on_cpu([kernel(0, 1000), kernel(1100, 200, "stack", phase="data"), GAP[1]]),
            [host("data", 1000, 1400)],
        ),
        400,
    ),
    "host-sync": (case(GAP, [host("sync", 10, 1010)]), 500),
    "host-sync by freeing": (
        case(launches(10, 90), [host("alloc", 100 * n + 10, 100 * n + 90, "cudaFree") for n in range(99)]),
        99 * 80,
    ),
    "launch-bound": (case(launches(2, 18)), 99 * 18),
    "launch-bound perhaps only through markers": (case(launches(10, 25, source="marker")), 99 * 25),
    "no-tensor-cores": (case([kernel(0, 900, **SGEMM)]), 600),
    "no-tensor-cores up to the memory limit": (
        case([kernel(0, 900, **SGEMM, gpu=None, bytes=600_000, peak_bytes=1e9)]),
        100,
    ),
    # Each product needs two casts, and no kernel takes under 5 us.
    "mixed-precision of TF32 products": (case([kernel(0, 1000, **TF32)]), 500 - 2 * 5),
    "mixed-precision of float32 attention": (case([kernel(0, 1000, **FMHA)]), 750),
    "mixed-precision with the traffic up to the next norm": (
        case(
            in_a_row(
                (1000, "mm", TF32 | {"gpu": None}),
                (203, "gelu", STREAMING | {"gpu": None}),
                (100, "mul", STRIDED | {"gpu": None}),
                (300, "native_layer_norm", {"category": "norm", "gpu": None}),
                (3, "mul", STREAMING | {"gpu": None}),
            )
        ),
        (500 - 2 * 3) + (203 - 3) / 2,
    ),
    "mixed-precision beside a product that TF32 passed over": (
        case(in_a_row((1000, "mm", TF32), (300, "mm", SGEMM))),
        500 - 2 * 5,
    ),
    "mixed-precision of attention that autocast missed": (
        case(in_a_row((1000, "mm", HALF), (1000, "attention", FMHA), (200, "gelu", STREAMING))),
        750,
    ),
    "float32-products": (case(on_cpu([kernel(0, 1000)]), facts={"cpu_bfloat16_rate": 4}), 1000),
    "unaligned-gemm": (case(product(*tensors((512, 768), (768, 50257)))), 500),
    "unaligned-gemm by strides": (
        case(product(Tensor((50257, 512), None, (1, 50257)), Tensor((512, 768), None, (768, 1)), **BACKWARD)),
        500,
    ),
    "unaligned-gemm by name": (
        case(product(kernel="cutlass_75_tensorop_f16_s1688gemm_f16_64x64_nn_align1")),
        500,
    ),
    "layout-transposes": (case(in_a_row((200, "convolution", TRANSPOSE), (800, "mm"))), 150),
    "unfused-elementwise": (case(in_a_row((100, "mm"), (100, "mul"), (100, "add"), (100, "tanh"))), 150),
    "unfused-elementwise in a hand-written norm": (
        case(
            in_a_row(
                (100, "copy_", {"category": "copy"}),
                (100, "pow"),
                (100, "mean", {"category": "reduction"}),
                (100, "mul"),
            )
        ),
        200,
    ),
    "unfused-attention": (case(attention()), 120),
    "unfused-attention by hand-written softmax": (case(attention("exp")), 120),
    "unfused-attention with its backward": (case(attention_with_backward()), 300),
    "unfused-optimizer": (case(update(*["mul_", "add_", "sqrt"] * 4)), 240),
    "unfused-optimizer with foreach": (case(update("_foreach_mul_", "_foreach_add_", "_foreach_sqrt")), 45),
    "unfused-optimizer beside a fused one": (
        case(
            in_a_row(
                *(
                    (30, op, OPTIMIZER | {"ranges": '["Optimizer.step#Lion.step"]'})
                    for op in ("mul_", "add_", "sign")
                ),
                (30, "_fused_adamw_", OPTIMIZER | {"ranges": '["Optimizer.step#AdamW.step"]'}),
            )
        ),
        60,
    ),
    "dropout-in-inference": (case(in_a_row((1000, "mm"), (5, "native_dropout", DROPOUT))), 5),
    "dropout-in-inference by the kernel's name": (case([kernel(0, 5, None, **DROPOUT)]), 5),
    "pageable-copy": (case([kernel(0, 1000), copy(1000, 300), copy(1300, 300)]), 300),
    "exposed-communication": (case([kernel(0, 1000), collective(900, 500)]), 200),
    "pipeline-bubble": (case([kernel(0, 1000), collective(900, 500, "SendRecv")]), 0),
    "far-from-roofline": (case(roofline(1000, 100)), 500),
    "far-from-roofline in an op that takes most of the time": (
        case(roofline(1000, 260, basis="matched")),
        500,
    ),
    "unfused-attention by kernels' names": (case([row | UNRECORDED for row in named_attention()]), 120),
    "unfused-attention with a backward pass that sums the same rows": (
        case(attention_by_hand("96,1,1")),
        240,
    ),
    "unfused-attention before another layer's backward pass": (case(attention_by_hand("8,1,1")), 90),
    "unfused-optimizer with many short kernels": (
        case(
            in_a_row((90_000, "mm", {"step": 0}), *[(2, "add_", OPTIMIZER | {"step": 0})] * 300),
            steps=[step(0, 0, 90_600)],
        ),
        400,
    ),
    "unfinished-primitive": (case([], facts={"unfinished": ["convolution backward_weights"]}), 0),
}
NEAR_MISSES = {
    "input-bound while the GPU is busy": case(GAP, [host("data", 100, 1050, LOADER)]),
    "input-bound only in warm-up": case(
        [kernel(start, 100, step=n) for n, start in enumerate((900, 1000, 1100))],
        [host("data", 0, 900, LOADER)],
        [step(0, 0, 1000), step(1, 1000, 1100), step(2, 1100, 1200)],
    ),
    "input-bound under a phase filter": case(
        GAP, [host("data", 900, 1400)], only=Selection(phases=("forward",))
    ),
    "host-sync that costs no idle time": case(
        [kernel(0, 1000), kernel(1015, 1000)], [host("sync", 10, 1005)]
    ),
    "host-sync before loading": case(GAP, [host("sync", 10, 1005), host("data", 1010, 1490)]),
    "host-sync at the end": case([kernel(0, 1000)], [host("sync", 10, 1500)]),
    "launch-bound with long kernels": case(launches(200, 18)),
    "launch-bound with a few kernels": case(launches(2, 18, 5)),
    "launch-bound with all queued": case(launches(2, 3, launched=-10)),
    "launch-bound with long host work": case(launches(2, 5000)),
    "launch-bound that the benchmark does not confirm": case(
        launches(2, 18, step=0), steps=[step(0, 0, 2000)], facts={"benchmark": {"times_ns": [210 * US]}}
    ),
    "launch-bound that the unrecorded steps do not confirm": case(
        launches(2, 18, step=0), steps=[step(0, 0, 2000)], facts={"unrecorded_step_ns": [210 * US] * 2}
    ),
    "launch-bound on a CPU": case(on_cpu(launches(2, 18))),
    "no-tensor-cores that uses them": case([kernel(0, 900, **HALF)]),
    "no-tensor-cores on a GPU without": case([kernel(0, 900, kernel="maxwell_sgemm_128x64_nn", gpu=P100)]),
    "no-tensor-cores bound by memory": case(
        [kernel(0, 900, **SGEMM, gpu=None, bytes=700_000, peak_bytes=1e9)]
    ),
    "no-tensor-cores with an unknown kernel": case([kernel(0, 900, kernel="my_gemm")]),
    "no-tensor-cores in a matrix-vector product": case(
        [kernel(0, 900, kernel="void gemv2T_kernel_val<float>")]
    ),
    "no-tensor-cores in double precision": case(
        [kernel(0, 900, kernel="volta_dgemm_64x64_nn", dtype="float64")]
    ),
    "float32-products without the units": case(on_cpu([kernel(0, 1000)])),
    "float32-products that are all overhead": case(on_cpu(launches(20, 5)), facts={"cpu_bfloat16_rate": 4}),
    "unaligned-gemm once padded": case(product(*tensors((512, 768), (768, 50304)))),
    "unaligned-gemm with an odd batch": case(product(*tensors((511, 768), (768, 768)))),
    "unaligned-gemm in that batch's weight gradient": case(
        product(*tensors((768, 511), (511, 768)), **BACKWARD)
    ),
    "unaligned-gemm that is fast anyway": case(product(*tensors((512, 768), (768, 50257)), eff=0.7)),
    "layout-transposes that are rare": case(in_a_row((5, "convolution", TRANSPOSE), (800, "mm"))),
    "unfused-elementwise in pairs": case(in_a_row((100, "mul"), (100, "add"), (100, "mm"), (100, "tanh"))),
    "unfused-elementwise in a loop": case(in_a_row(*[(100, "add")] * 5)),
    "unfused-elementwise on three streams": case(
        in_a_row(*((100, op, {"stream": n}) for n, op in enumerate(("mul", "add", "tanh"))))
    ),
    "unfused-elementwise in attention": case([*attention(), kernel(139, 40, "mul"), kernel(139, 40, "add")]),
    "unfused-attention without softmax": case(attention("relu")),
    "unfused-attention of other tensors": case(attention(second=((8, 32, 16), (8, 16, 64)))),
    "unfused-attention in a router": case(in_a_row((100, "mm"), (120, "_softmax"), (100, "mm"))),
    "unfused-optimizer that is fused": case(update("_foreach_add_", *["_fused_adamw_"] * 6)),
    "unfused-optimizer that is fused and clips in its closure": case(
        update("_foreach_mul_", "reciprocal", "clamp", "mul", "_fused_adamw_")
    ),
    "unfused-elementwise inside a compiled graph": case(
        in_a_row(*((100, op, {"node": "CompiledFunctionBackward"}) for op in ("mul", "add", "tanh")))
    ),
    "unfused-optimizer that is plain SGD": case(update(*["add_"] * 12, "zero_", "fill_")),
    "dropout-in-inference when training": case(
        in_a_row((5, "native_dropout", DROPOUT), (1000, "mm", BACKWARD))
    ),
    "dropout-in-inference under a forward filter": case(
        in_a_row((5, "native_dropout", DROPOUT), (1000, "mm", BACKWARD)), only=Selection(phases=("forward",))
    ),
    "dropout-in-inference that is off": case(
        [kernel(0, 5, "native_dropout", args=(Tensor((4,)), 0.5, False))]
    ),
    "dropout-in-inference in sampling": case([kernel(0, 5, "bernoulli_")]),
    "pageable-copy that is pinned": case(
        [kernel(0, 1000), *(copy(at, 300, name="Memcpy HtoD (Pinned -> Device)") for at in (1000, 1300))]
    ),
    "pageable-copy of scalars": case([kernel(0, 1000), copy(1000, 300, size=4), copy(1300, 300, size=4)]),
    "pageable-copy of the weights": case([copy(0, 300), copy(300, 300), kernel(600, 1000)]),
    "exposed-communication that is hidden": case([kernel(0, 1000), collective(520, 500)]),
    "pipeline-bubble that is hidden": case([kernel(0, 1000), collective(520, 500, "SendRecv")]),
    "far-from-roofline at a fair rate": case(roofline(1000, 400)),
    "far-from-roofline at a modest rate in a minor op": case([*roofline(1000, 260), kernel(1000, 9000)]),
    "mixed-precision that is on": case(
        in_a_row((1000, "mm", HALF), (900, "mm", SGEMM), (200, "gelu", STREAMING))
    ),
    "mixed-precision that gains no more than TF32": case([kernel(0, 900, **SGEMM)]),
    "mixed-precision in an unknown kernel": case([kernel(0, 900, kernel="my_gemm")]),
    "mixed-precision on a GPU without tensor cores": case([kernel(0, 900, **FMHA, gpu=P100)]),
    "mixed-precision in double precision": case([kernel(0, 900, **TF32 | {"dtype": "float64"})]),
    "layout-transposes that only pad channels": case(
        [kernel(0, 200, "convolution", kernel="void nhwcAddPaddingKernel<__half>", category="conv")]
    ),
    "unfused-attention in a router, by kernels' names": case(
        [row | UNRECORDED for row in named_attention((5, "topk", {"category": "sort"}))]
    ),
    "unfused-elementwise in a loop over gradients": case(in_a_row(*[(100, "add")] * 5, (100, "mul"))),
    "unfused-elementwise in a library's own kernels": case(
        [row | UNRECORDED for row in in_a_row((100, "mul"), (100, "add"), (100, "tanh"))]
    ),
    "pageable-copy in one step of many": case(
        [copy(2100, 900, step=2), *(kernel(1000 * n, 100, step=n) for n in range(5))],
        steps=[step(n, 1000 * n, 1000 * n + 1000) for n in range(5)],
    ),
    "host-sync in one step of many": case(
        [kernel(1000 * n, 300 if n == 2 else 995, step=n) for n in range(5)],
        [host("sync", 2005, 2990)],
        [step(n, 1000 * n, 1000 * n + 1000) for n in range(5)],
    ),
    "far-from-roofline in a tiny kernel": case(roofline(4, 0.01)),
    "far-from-roofline in a sort": case(roofline(1000, 100, category="sort")),
    "unfinished-primitive when all ended": case(on_cpu([kernel(0, 5)]), facts={"unfinished": []}),
}


def found(findings, name):
    return next((finding for finding in findings if finding.id == name.split()[0]), None)


@pytest.mark.parametrize("name", TRIGGERS)
def test_triggers(name):
    make, saving_us = TRIGGERS[name]
    finding = found(make(), name)
    assert finding.saving_ns == pytest.approx(saving_us * US, abs=1)
    assert finding.saving_ns <= finding.concerns_ns
    assert all((finding.title, finding.evidence, finding.remedy, finding.basis))


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses(name):
    assert found(NEAR_MISSES[name](), name) is None


def test_every_rule_has_both_kinds_of_case():
    ids = {fix.id for fix in CATALOGUE if isinstance(fix, Fix) and fix.detect and not fix.needs_step_kinds}
    assert {name.split()[0] for name in TRIGGERS} == {name.split()[0] for name in NEAR_MISSES} == ids


@pytest.mark.parametrize(
    ("loading", "advice"),
    [(5000, "num_workers=1 "), (20_000, "num_workers=3 "), (1500, "prepare the data once")],
)
def test_the_advised_workers_follow_how_far_loading_is_behind_the_model(loading, advice):
    rows = on_cpu([kernel(0, 5000), kernel(5000 + loading, 5000)])
    assert advice in found(case(rows, [host("data", 5000, 5000 + loading, LOADER)])(), "input-bound").remedy


@pytest.mark.parametrize(
    ("waits", "advice"),
    [
        ([4000] * 12, "use 5 times as many"),
        ([0, 0, 12_000] * 4, "as from 3 workers, which can't keep up. That would take 15 workers,"),
        ([0] * 6 + [9000] + [0] * 5, "persistent_workers=True"),
    ],
)
def test_the_advice_for_a_loader_with_workers_follows_the_rhythm_of_its_waits(waits, advice):
    rows, hosts, steps, now = [], [], [], 0
    for number, wait in enumerate(waits):
        hosts.append(
            host("data", now, now + wait, LOADER.replace("Single", "Multi").replace("Process", "Processing"))
        )
        rows.append(kernel(now + wait, 1000, launched=now + wait, step=number))
        steps.append(step(number, now, now := now + wait + 1000))
    remedy = found(case(rows, hosts, steps)(), "input-bound").remedy
    assert advice in remedy
    assert ("persistent" in remedy) == ("persistent" in advice)


def test_findings_are_ranked_by_saving_and_point_at_the_costliest_line():
    rows = in_a_row(
        (300, "mm", SGEMM | {"path": "head", "line": "model.py:3"}),
        (200, "mm", SGEMM | {"path": "blocks.0", "line": "model.py:7"}),
        (250, "mm", SGEMM | {"path": "blocks.1", "line": "model.py:7"}),
        (100, "convolution", TRANSPOSE),
    )
    rows = [row | {"launch_start": -2 * US, "launch_end": 0} for row in rows]
    first, second = summary(rows)[Findings]
    assert (first.id, second.id) == ("no-tensor-cores", "layout-transposes")
    assert str(first.where.place) == "blocks.1, model.py:7"
    assert (first.where.share, first.where.line_share) == (250 / 750, 450 / 750)
    assert "(33.3% of this time; that line in all modules, 60.0%)" in text_of(summary(rows))


def test_a_saving_per_step_is_not_multiplied_by_the_devices_of_a_process():
    rows = [kernel(600, 400, device=device, step=0) for device in (0, 1)]
    result = summary(rows, [host("data", 0, 500)], [step(0, 0, 1000)])
    assert list(FindingSection(result).blocks())[-1].entries[0].gain == "saves about 500 us a step (50.0%)"


def test_tf32_adds_nothing_to_autocast():
    rows = in_a_row((3000, "mm", SGEMM), (3000, "attention", FMHA))
    result = summary([row | {"launch_start": -2 * US, "launch_end": 0} for row in rows])
    assert [finding.id for finding in result[Findings]] == ["mixed-precision", "no-tensor-cores"]
    assert result[Advice].plan == [("mixed-precision", (1010 + 750) * US)]


def test_a_cpu_gets_no_gpu_advice():
    result = summary(on_cpu([kernel(0, 1000), kernel(1500, 1000)]), [host("data", 1000, 1500, LOADER)])
    (finding,) = result[Findings]
    assert "GPU" not in finding.evidence
    assert "pin_memory" not in finding.remedy


LAST = Tensor((8, 16, 4, 4), "float16", (256, 1, 64, 16))
FIRST = Tensor((8, 16, 4, 4), "float16", (256, 16, 4, 1))
PINNED = "Memcpy HtoD (Pinned -> Device)"


def beside_sgemm(**columns):
    return in_a_row((900, "mm", SGEMM), (900, "mm", columns))


@pytest.mark.parametrize(
    ("name", "advice", "while_off", "while_on"),
    [
        ("launch-bound", "CUDA graphs", launches(2, 18), launches(2, 18, replayed=True)),
        ("launch-bound", "torch.compile", launches(2, 18), launches(2, 18, kernel="triton_poi_fused_add_0")),
        (
            "layout-transposes",
            "Convert the model",
            [kernel(0, 200, "convolution", args=(FIRST, FIRST), **TRANSPOSE)],
            [kernel(0, 200, "convolution", args=(LAST, LAST), **TRANSPOSE)],
        ),
        (
            "no-tensor-cores",
            "Allow TF32",
            beside_sgemm(dtype="tf32", category="conv"),
            beside_sgemm(dtype="tf32"),
        ),
        ("no-tensor-cores", "torch.autocast", beside_sgemm(), beside_sgemm(**HALF)),
        (
            "far-from-roofline",
            "torch.compile",
            roofline(1000, 100),
            roofline(1000, 100, kernel="triton_red_fused_0"),
        ),
        (
            "layout-transposes",
            "Convert the model",
            in_a_row((200, "convolution", TRANSPOSE), (50, "batch_norm", {"category": "norm"})),
            in_a_row(
                (200, "convolution", TRANSPOSE),
                (50, "batch_norm", {"category": "norm", "kernel": "batch_norm_channels_last_kernel"}),
            ),
        ),
        (
            "launch-bound",
            "torch.compile",
            launches(2, 18),
            launches(2, 18, short_name="vllm::rms_norm_kernel"),
        ),
        (
            "mixed-precision",
            "the loss",
            [kernel(0, 900, **TF32, **BACKWARD)],
            [kernel(0, 900, **TF32)],
        ),
        ("input-bound", "pin_memory", [copy(0, 10), *GAP], [copy(0, 10, name=PINNED), *GAP]),
    ],
)
def test_no_advice_to_turn_on_what_is_on(name, advice, while_off, while_on):
    loading = [host("data", 900, 1400, LOADER)] * (name == "input-bound")
    assert advice in found(case(while_off, loading)(), name).remedy
    assert advice not in found(case(while_on, loading)(), name).remedy


UNPRICED = {"flops": None, "bytes": None, "basis": "none", "unpriced": "no-formula"}
RATED = {"ideal_ns": 900.0 * US}


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (
            in_a_row((1000, "mm", RATED), (3000, "mine", UNPRICED)),
            "75.0% of the work, because it is not priced",
        ),
        (
            [kernel(0, 1000)],
            "efficiency, because the device's peaks are not known (name the GPU with --device)",
        ),
        (
            [kernel(0, 1000, **RATED), kernel(4000, 1000, **RATED)],
            "60.0% of the time, idle, because the host was busy",
        ),
        ([kernel(0, 1000, **RATED) | {"start": None}], "idle time, because there are no timestamps"),
        (
            [kernel(0, 10, **RATED), collective(10, 1000)],
            "whether a rank straggles, because only one rank is here",
        ),
    ],
)
def test_what_could_not_be_judged_is_said(rows, said):
    text = " ".join(text_of(summary(rows)).split())
    assert said in text
    assert "None of the rules applies" not in text


def test_a_clean_bill_needs_everything_judged():
    assert "None of the rules applies" in text_of(summary([kernel(0, 1000, **RATED)]))


def test_under_a_filter_a_saving_is_still_of_the_true_step():
    """The ops fill a recorded step of 1,000 us, and the true step takes 250, so they were slowed four times."""
    rows = on_cpu([kernel(0, 200, "native_dropout", step=0), kernel(200, 800, "relu", step=0)])
    only = Selection(phases=("forward",))
    for facts, saving in ((None, 200), ({"unrecorded_step_ns": [250 * US] * 2}, 50)):
        (finding,) = summary(rows, steps=[step(0, 0, 1000)], facts=facts, only=only)[Findings]
        assert (finding.id, finding.saving_ns) == ("dropout-in-inference", saving * US)
