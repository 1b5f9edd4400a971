import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyprof.prof.kernels.operations import operation

LOOP = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::{}, std::array<char*, 2ul> >(int, T2, T3)"
)
FOREACH = (
    "void at::native::(anonymous namespace)::multi_tensor_apply_kernel<at::native::(anonymous namespace)::"
    "TensorListMetadata<2>, at::native::(anonymous namespace)::{} >(T1, T2)"
)
NAMES = [
    (LOOP.format("GeluBackwardCUDAKernelImpl(at::TensorIteratorBase&)::{lambda(float, float)#1}"), "gelu_backward"),
    (LOOP.format("<unnamed>::leaky_relu_kernel(at::TensorIteratorBase &)::[lambda(float)]"), "leaky_relu"),
    (LOOP.format("BUnaryFunctor<float, float, float, at::native::binary_internal::MulFunctor<float> >"), "mul"),
    (LOOP.format("CUDAFunctorOnSelf_add<c10::Half>"), "add"),
    (LOOP.format("bfloat16_copy_kernel_cuda(at::TensorIteratorBase&)::{lambda(float)#1}"), "_to_copy"),
    ("_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_11FillFunctorIfEESt5arrayIPcLm1EEEEviT0_T1_", "fill_"),
    ("void at::native::reduce_kernel<512, 1, ReduceOp<float, at::native::ArgMaxOps<float> > >(T3)", "argmax"),
    (FOREACH.format("UnaryOpFunctor<float, 2, 1, 1>, at::native::Sqrt<float>"), "_foreach_sqrt"),
    (FOREACH.format("BinaryOpListAlphaFunctor<float, 2, 2, 0>, std::plus<float>, float"), "_foreach_add"),
    (FOREACH.format("TernaryOpScalarFunctor<float, 2, 2, 0>, at::native::LerpFunctor<float>"), "_foreach_lerp"),
    (FOREACH.format("FusedAdamMathFunctor<float, 4>"), "_fused_adam"),
    ("fmha_cutlassF_f32_aligned_64x64_rf_sm80(PyTorchMemEffAttention::AttentionKernel<float>::Params)", "attention"),
    ("fmha_cutlassB_f32_aligned_64x64_k64_sm80(Params)", "attention_backward"),
    ("void pytorch_flash::flash_bwd_dq_dk_dv_loop_seqk_parallel_kernel<Traits>(Params)", "attention_backward"),
    ("void cutlass::Kernel2<cutlass_80_simt_sgemm_256x128_8x4_nn_align1>(Params)", "mm"),
    ("nvjet_tst_256x128_64x4_1x2_h_bz_coopA_TNT", "mm"),
    ("sm90_xmma_wgrad_implicit_gemm_indexed_bf16bf16_bf16f32_f32_nhwckrsc_nhwc", "convolution_backward"),
    ("void cudnn::ops::nchwToNhwcKernel<float, float, float, false, true>(float const*)", "layout_conversion"),
    ("void at::native::cunn_SoftMaxBackward<4, float, LogSoftMaxBackwardEpilogue>()", "_log_softmax_backward"),
    ("ncclDevKernel_ReduceScatter_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "reduce_scatter"),
    ("triton_poi_fused_mul_silu_7", "mul+silu"),
    ("void my_project::probe<128>(int*)", None),
    ("void at::native::vectorized_elementwise_kernel", None),
]  # fmt: skip


@pytest.mark.parametrize(("name", "op"), NAMES)
def test_the_op_in_a_name(name, op):
    assert operation(name) == op


@given(st.sampled_from([name for name, _ in NAMES]), st.integers(0, 200), st.text(max_size=20))
def test_a_damaged_name_gives_an_op_or_none(name, length, tail):
    assert operation(name[:length] + tail) != ""
