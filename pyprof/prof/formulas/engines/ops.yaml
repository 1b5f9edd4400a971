# The ops of inference engines, by the formula that prices them. Each key lists ops; its value names their leading
# arguments in order, and `|` parts the forms of different releases. A call that fits no form is not priced.
#
#   name     a tensor; with `!` it is read and written in place. With `?`, any argument may be None
#   name:i   an integer; `:b` a flag, `:d` a dtype
#   _        an argument of no account, such as a workspace; so are those after the last one listed
#   ...      the remaining tensors are scales, zero points or biases, and are read
#
# SGLang's profiler wraps Python functions as `sglang_profiler::FILE_FUNCTION_N`, with their tensors alone.
# FlashInfer 0.2 and 0.3 register their ops under `flashinfer_kernels::` or a module's name, such as `norm::`. They
# are listed as `flashinfer::`. Later releases register few ops, and the engines wrap their functions.
# All of SageAttention's kernels, for every GPU, are listed as `sageattention::qk_int8_sv`.

norm:
  ? _C::rms_norm sgl_kernel::rmsnorm sgl_kernel::gemma_rmsnorm flashinfer::rmsnorm flashinfer::gemma_rmsnorm
    aiter::rmsnorm aiter::rms_norm_cu
  : out self weight?
  aiter::rms_norm aiter::rmsnorm2d_fwd aiter::rmsnorm2d_fwd_ck vllm::rocm_aiter_rms_norm: self weight
  ? _C::fused_add_rms_norm sgl_kernel::fused_add_rmsnorm sgl_kernel::gemma_fused_add_rmsnorm
    flashinfer::fused_add_rmsnorm flashinfer::gemma_fused_add_rmsnorm aiter::fused_add_rms_norm_cu
  : self! residual! weight?
  ? aiter::add_rmsnorm aiter::rmsnorm2d_fwd_with_add aiter::rmsnorm2d_fwd_with_add_ck
  : out self residual residual_out weight
  vllm::rocm_aiter_rmsnorm2d_fwd_with_add: self residual! weight
  _C::rms_norm_static_fp8_quant: out self weight scale
  _C::fused_add_rms_norm_static_fp8_quant: out self residual! weight scale
  _C::rms_norm_dynamic_per_token_quant _C::rms_norm_per_block_quant: out self weight scale _ _ residual?!
  aiter::rmsnorm_quant aiter::rmsnorm2d_fwd_with_dynamicquant: out self scale weight
  aiter::add_rmsnorm_quant aiter::rmsnorm2d_fwd_with_add_dynamicquant: out self residual residual_out scale weight
  aiter::rmsnorm2d_fwd_with_smoothquant: out self smoothing scale weight
  aiter::rmsnorm2d_fwd_with_add_smoothquant: out self residual residual_out smoothing scale weight
  aiter::layer_norm aiter::layernorm2d_fwd: self weight bias
  aiter::layernorm2d_fwd_with_add aiter::layernorm2d_with_add_asm: out self residual residual_out weight bias

group_norm:
  aiter::_groupnorm_run: self _:i weight bias | out _ self _:i weight bias

rotary:
  ? _C::rotary_embedding sgl_kernel::rotary_embedding vllm::flashinfer_rotary_embedding
    sglang::flashinfer_apply_rope_with_cos_sin_cache_inplace
  : positions query key? head_size:i table
  _C::rotary_embedding_out: positions query key? _ _ head_size:i table
  sglang::apply_rope_inplace: query key table positions
  sglang::apply_rope_inplace_with_kvcache: query key value key_cache _ table positions
  ? sgl_kernel::apply_rope_pos_ids_cos_sin_cache flashinfer::apply_rope_pos_ids_cos_sin_cache
  : query key _ _ table positions _ _ value key_cache | query key _ _ table positions _ _ _ value key_cache
    | query key _ _ table positions

rotary_copy:
  ? aiter::rope_fwd_impl aiter::rope_bwd_impl aiter::rope_cached_fwd_impl aiter::rope_cached_bwd_impl
    aiter::rope_thd_fwd_impl aiter::rope_thd_bwd_impl aiter::rope_cached_positions_fwd_impl
  : out self

norm_and_rotary:
  _C::fused_qk_norm_rope sgl_kernel::fused_qk_norm_rope: self heads:i key_heads:i value_heads:i head_size:i

gated_activation:
  ? _C::silu_and_mul _C::mul_and_silu _C::gelu_and_mul _C::gelu_tanh_and_mul _C::fatrelu_and_mul
    _C::swigluoai_and_mul _C::silu_and_mul_with_clamp _C::situ_and_mul
    sgl_kernel::silu_and_mul sgl_kernel::gelu_and_mul sgl_kernel::gelu_tanh_and_mul
    aiter::silu_and_mul aiter::gelu_and_mul aiter::gelu_tanh_and_mul
    flashinfer::silu_and_mul flashinfer::gelu_and_mul flashinfer::gelu_tanh_and_mul
  : out self
  _C::silu_and_mul_quant _C::silu_and_mul_per_block_quant aiter::scaled_silu_and_mul: out self scale
  _C::silu_and_mul_nvfp4_quant: out scale self
  _C::silu_and_mul_scaled_fp4_experts_quant _C::silu_and_mul_mxfp4_experts_quant: out _ self

activation:
  _C::gelu_new _C::gelu_fast _C::gelu_quick _C::relu_squared sgl_kernel::gelu_quick aiter::gelu_fast: out self

quantise:
  ? _C::static_scaled_fp8_quant _C::dynamic_scaled_fp8_quant _C::dynamic_per_token_scaled_fp8_quant
    _C::static_scaled_int8_quant _C::dynamic_scaled_int8_quant
    aiter::static_per_tensor_quant aiter::dynamic_per_tensor_quant
  : out self scale
  aiter::dynamic_per_token_scaled_quant: out self scale _ _ rows?
  aiter::dynamic_per_group_scaled_quant aiter::dynamic_per_group_scaled_quant_fp4: out self scale _ _ rows?
  ? _C::per_token_group_fp8_quant _C::per_token_group_fp8_quant_packed _C::per_token_group_quant_int8
    sgl_kernel::sgl_per_token_group_quant_8bit sgl_kernel::sgl_per_token_group_quant_fp8
    sgl_kernel::sgl_per_token_group_quant_int8 sgl_kernel::sgl_per_token_quant_fp8 sgl_kernel::sgl_per_tensor_quant_fp8
  : self out scale
  sgl_kernel::sgl_per_token_group_quant_8bit_v2: self out scale _ _ _ _ _ _ rows?

# The buffer of scales is padded, or sized for the largest batch, so its size says nothing.
quantise_in_blocks:
  _C::scaled_fp4_quant sgl_kernel::scaled_fp4_quant: out self | self _ _ out | self
  _C::scaled_fp4_experts_quant _C::mxfp4_experts_quant sgl_kernel::scaled_fp4_experts_quant: out _ self
  flashinfer::fp4_quantize sglang::flashinfer_fp4_quantize: self _ block:i
  ? vllm::flashinfer_nvfp4_quantize vllm::flashinfer_mxfp4_quantize vllm::flashinfer_mxfp8_quantize_8x4
    sglang::flashinfer_mxfp8_quantize
  : self

cache_write:
  ? _C_cache_ops::reshape_and_cache _C_cache_ops::reshape_and_cache_flash aiter::reshape_and_cache
    aiter::reshape_and_cache_flash sglang::store_cache
  : key value key_cache _ slots
  aiter::reshape_and_cache_with_pertoken_quant: key value key_cache _ _ _ slots
  _C_cache_ops::concat_and_cache_mla aiter::concat_and_cache_mla: key value key_cache slots

concatenate:
  _C_cache_ops::concat_mla_q sgl_kernel::concat_mla_absorb_q: self other out
  sgl_kernel::concat_mla_k vllm::flashinfer_concat_mla_k: out self other

merge_attention:
  _C::merge_attn_states: out out_sums? self sums other other_sums
  sgl_kernel::merge_state sgl_kernel::merge_state_v2 flashinfer::merge_state: self sums other other_sums out out_sums

sample:
  ? sgl_kernel::top_p_sampling_from_probs sgl_kernel::top_k_top_p_sampling_from_probs
    sgl_kernel::min_p_sampling_from_probs flashinfer::sampling_from_probs flashinfer::top_p_sampling_from_probs
    flashinfer::top_k_sampling_from_probs flashinfer::top_k_top_p_sampling_from_probs
    flashinfer::min_p_sampling_from_probs
  : self
  ? sgl_kernel::top_k_renorm_probs sgl_kernel::top_p_renorm_probs sgl_kernel::top_k_mask_logits
    flashinfer::top_k_renorm_probs flashinfer::top_p_renorm_probs flashinfer::top_k_mask_logits
  : self out
  _C::apply_repetition_penalties: self! prompt_mask output_mask penalties

route:
  ? _moe_C::topk_softmax _moe_C::topk_sigmoid _moe_C::topk_softplus_sqrt aiter::topk_softmax aiter::topk_softmax_asm
  : weights choices _ self
  aiter::topk_sigmoid: weights choices self
  aiter::grouped_topk: self weights choices
  aiter::biased_grouped_topk_hip: self bias weights choices
  _moe_C::grouped_topk: self
  sgl_kernel::topk_softmax sgl_kernel::topk_sigmoid: weights choices _ self | weights choices self

sort_by_expert:
  ? _moe_C::moe_align_block_size _moe_C::sgl_moe_align_block_size sgl_kernel::moe_align_block_size
    aiter::moe_align_block_size
  : choices _ _ out
  aiter::moe_sorting_fwd: choices weights out sorted_weights
  _C::get_cutlass_moe_mm_data: choices _ _ _ out inverse

sum_experts:
  _moe_C::moe_sum sgl_kernel::moe_sum sgl_kernel::moe_sum_reduce aiter::moe_sum: self out

# The weight is `weight` if stored (N, K), `transposed` if (K, N), and `packed` if several share an integer.
product:
  ? vllm::rocm_unquantized_gemm vllm::rocm_unquantized_gemm_impl aiter::gemm_a16w16 vllm::cuda_flashinfer_bf16_gemm
  : self weight bias?
  _rocm_C::LLMM1: weight self
  aiter::LLMM1 aiter::wvSpltK aiter::wv_splitk_small_fp16_bf16: weight self out
  aiter::gemm_a16w16_asm aiter::_gemm_a16w16_asm: self weight out _ bias? | self weight out
  aiter::hipb_mm: self transposed _:i bias? out_dtype?:d ...
  aiter::_hipb_mm: self transposed _:i out bias? ...
  _rocm_C::wvSplitK: weight self bias? _ | weight self
  _rocm_C::wvSplitKQ: weight self bias? out scale weight_scale | weight self out scale weight_scale
  _C::cutlass_scaled_mm: out self transposed scale weight_scale bias?
  _C::cutlass_scaled_mm_azp: out self transposed scale weight_scale correction zero? bias?
  _C::cutlass_scaled_fp4_mm sgl_kernel::cutlass_scaled_fp4_mm: out self weight ...
  _C::dsv3_fused_a_gemm sgl_kernel::dsv3_fused_a_gemm: out self transposed
  _C::fp32_router_gemm sgl_kernel::dsv3_router_gemm: out self weight
  sgl_kernel::fp8_scaled_mm sgl_kernel::int8_scaled_mm: self transposed scale weight_scale out_dtype?:d bias?
  sgl_kernel::fp8_blockwise_scaled_mm: self transposed scale weight_scale out_dtype?:d
  sgl_kernel::bmm_fp8: self transposed out scale weight_scale
  vllm::flashinfer_mm_fp4 sglang::fp4_gemm: self transposed scale weight_scale _ out_dtype?:d
  ? vllm::bmm_fp8 vllm::mm_mxfp8 sglang::flashinfer_bmm_fp8 sglang::flashinfer_mm_mxfp8
  : self transposed scale weight_scale out_dtype?:d
  aiter::gemm_a8w8 aiter::gemm_a8w8_bpreshuffle: self weight scale weight_scale bias? out_dtype?:d
  aiter::gemm_a8w8_ck: self weight scale weight_scale out bias?
  ? aiter::gemm_a8w8_asm aiter::_gemm_a8w8_asm aiter::gemm_a8w8_bpreshuffle_ck aiter::gemm_a8w8_bpreshuffle_cktile
    aiter::gemm_a8w8_blockscale_ck aiter::gemm_a8w8_blockscale_cktile aiter::gemm_a8w8_blockscale_bpreshuffle_ck
    aiter::gemm_a8w8_blockscale_bpreshuffle_cktile aiter::_flatmm_a8w8_blockscale_asm aiter::gemm_a4w4_asm
    aiter::_gemm_a4w4_asm aiter::gemm_a4w4_blockscale
  : self weight scale weight_scale out
  aiter::_gemm_a8w8_blockscale_bpreshuffle_asm aiter::gemm_a8w8_blockscale_bpreshuffle_asm: self weight out scale weight_scale
  ? aiter::gemm_a8w8_blockscale aiter::gemm_a8w8_blockscale_bpreshuffle aiter::gemm_a4w4
    vllm::rocm_aiter_gemm_a8w8_blockscale vllm::rocm_aiter_triton_gemm_a8w8_blockscale
    vllm::w8a8_triton_block_scaled_mm_func
  : self weight scale weight_scale
  vllm::fp8_gemm_nt_op sglang::deep_gemm_fp8_fp8_bf16_nt: self scale weight weight_scale out
  ? _C::marlin_gemm _C::gptq_marlin_gemm sgl_kernel::gptq_marlin_gemm
  : self _ packed bias? weight_scale ... | self _ packed weight_scale ... | self packed weight_scale ...
  _C::awq_gemm: self packed weight_scale zero
  _C::gptq_gemm sgl_kernel::gptq_gemm: self packed zero weight_scale
  _C::machete_mm _C::cutlass_w4a8_mm: self packed ...

# Both products of a layer of experts, or one of them.
experts:
  ? vllm::inplace_fused_experts vllm::outplace_fused_experts sglang::inplace_fused_experts
    sglang::outplace_fused_experts vllm::rocm_aiter_fused_moe aiter::fused_moe
  : self up down _ choices ...
  ? aiter::fmoe aiter::fmoe_g1u1 aiter::fmoe_g1u1_tkw1 aiter::fmoe_g1u1_a16 aiter::fmoe_int8_g1u0
    aiter::fmoe_int8_g1u0_a16 aiter::fmoe_fp8_blockscale_g1u1
  : out self up down _ _ _ _ chosen:i ...

expert_product:
  aiter::ck_moe_stage1: self weight _ _ _ _ out chosen:i _ weight_scale? scale?
  aiter::ck_moe_stage2: self _ weight _ _ _ out chosen:i _ weight_scale? scale?
  _C::cutlass_moe_mm: out self weight scale weight_scale
  _C::cutlass_fp4_group_mm _C::cutlass_mxfp4_group_mm sgl_kernel::cutlass_fp4_group_mm: out self weight _ weight_scale
  _moe_C::moe_wna16_gemm: self out weight weight_scale zero? _ _ _ _ chosen:i
  ? _moe_C::moe_wna16_marlin_gemm sgl_kernel::moe_wna16_marlin_gemm
  : self out weight bias? weight_scale | self out weight weight_scale

# These show only the tokens and the router's scores.
expert_layer:
  vllm::moe_forward vllm::moe_forward_shared: self scores

# `key_cache` is paged. `key` is too if `pages` or `used` is given.
attention:
  aiter::mha_batch_prefill: query key_cache value_cache starts _ _ max_queries:i max_keys:i _ _ _ _ is_causal:b left:i right:i
  aiter::mha_fwd aiter::fmha_v3_fwd: query key value _ _ is_causal:b left:i right:i
  ? aiter::mha_varlen_fwd aiter::fmha_v3_varlen_fwd
  : query key value starts _ max_queries:i max_keys:i _ _ _ _ _ is_causal:b left:i right:i _:b _:b _:i _ pages?
    | query key value starts _ max_queries:i max_keys:i _ _ _ _ _ is_causal:b left:i right:i _:i _:b _:b _ pages?
    | query key value starts _ max_queries:i max_keys:i _ _ _ _ _ is_causal:b left:i right:i _:b _:b _ pages?
  ? _vllm_fa2_C::varlen_fwd
  : query key value _ starts _ used? _ pages? _ max_queries:i max_keys:i _ _ _ is_causal:b left:i right:i
    | query key value _ starts _ used? pages? _ max_queries:i max_keys:i _ _ _ is_causal:b left:i right:i
  ? _vllm_fa3_C::fwd sgl_kernel::fwd flash_attn_3::fwd flash_attn_3::_flash_attn_forward
  : query key value _ _ latent_query? _ starts? _ _ _ used? max_queries?:i max_keys?:i pages? _ _ _ _ _ _ _ _ _
    is_causal:b left:i right:i
  sglang_profiler::extend_attention_extend_attention_fwd: query _ _ _ key_cache value_cache

attention_backward:
  aiter::mha_bwd aiter::fmha_v3_bwd: grad_output query key value _ sums _ _ is_causal:b left:i right:i
  ? aiter::mha_varlen_bwd aiter::fmha_v3_varlen_bwd
  : grad_output query key value _ sums starts _ max_queries:i max_keys:i _ _ _ is_causal:b left:i right:i
  ? flash_attn_3::_flash_attn_backward
  : grad_output query key value _ sums starts? _ _ used? max_queries?:i max_keys?:i _ _ _ _ is_causal:b left:i right:i

quantised_attention:
  ? sageattention::qk_int8_sv
  : query key value out scale key_scale heads_first:i is_causal:i
    | query key value out scale key_scale value_scale heads_first:i is_causal:i
    | query key value out scale key_scale value_scale value_mean heads_first:i is_causal:i

# These serve only the requests in decode.
decode_attention:
  _C::paged_attention_v1: _ query key_cache value_cache key_heads:i
  _C::paged_attention_v2 _rocm_C::paged_attention aiter::paged_attention_rocm: _ _ _ _ query key_cache value_cache key_heads:i
  aiter::paged_attention_ragged: _ _ query key_cache value_cache _ _ _ _ page_size:i
  aiter::paged_attention_v1: _ _ query key_cache value_cache _ _ _ _ _ _ _ _ _ _ _ _ _ _ window:i
  sglang_profiler::attention_paged_attention_ragged: _ _ query key_cache value_cache
  ? aiter::pa_fwd_asm aiter::_pa_fwd_asm aiter::_pa_ps_fwd_asm aiter::pa_fwd_naive
    sglang_profiler::decode_attention_decode_attention_fwd sglang_profiler::decode_attention_decode_attention_fwd_grouped
    sglang_profiler::decode_attention_decode_attention_fwd_normal
    sglang_profiler::decode_attention__decode_att_m_fwd sglang_profiler::decode_attention__decode_grouped_att_m_fwd
  : query key_cache value_cache
  _C::sm100_cutlass_mla_decode: _ _ latent_query query latent_cache | _ latent_query query latent_cache
  sgl_kernel::cutlass_mla_decode: _ latent_query query latent_cache

# These show only the new tokens' keys and values.
attention_layer:
  vllm::unified_attention_with_output sglang::unified_attention_with_output: query key? value? out
  vllm::unified_attention: query key? value?

# `self` is the larger of the buffers, or else `ranks` of it are gathered.
message:
  ? vllm::all_reduce vllm::reduce_scatter sglang::inplace_all_reduce sglang::outplace_all_reduce
    sglang::reg_all_gather_into_tensor vllm::flashinfer_trtllm_fused_allreduce_norm
  : self
  vllm::all_gather: self _ ranks:i
  ? _C_custom_ar::all_reduce _C_custom_ar::qr_all_reduce sgl_kernel::all_reduce sgl_kernel::all_reduce_reg
    sgl_kernel::all_reduce_unreg sgl_kernel::qr_all_reduce sgl_kernel::mscclpp_allreduce aiter::all_reduce
    _C_custom_ar::custom_reduce_scatter
    aiter::qr_all_reduce aiter::reduce_scatter aiter::fused_allreduce_rmsnorm aiter::fused_allreduce_rmsnorm_quant
  : _ self
  aiter::all_gather_reg _C_custom_ar::custom_all_gather: _ _ self
  aiter::all_gather_unreg: _ _ _ self
