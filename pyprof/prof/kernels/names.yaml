# What a GPU kernel's name says. Patterns are regular expressions, searched in the lower-cased name.
# A rule's `function` patterns see only the qualified function name, without template or function
# arguments; its `name` patterns see everything. With both, both must match. In each list of rules
# the first match wins. docs/columns.md lists the categories.

categories:
  # Inductor names its kernels after their kind.
  - {category: triton_pointwise, function: ['^triton_(poi|for)(_|$)']}
  - {category: triton_reduction, function: ['^triton_(red|spl|unk)(_|$)']}
  - {category: triton_persistent_reduction, function: ['^triton_per(_|$)']}
  - {category: triton_template, function: ['^triton_(tem|mm|bmm|convolution|flex)(_|\d|$)']}
  - {category: triton, function: ['^triton_*(\d|$)', '^triton_fused']}

  # A product with a collective fused into it counts as a product.
  - {category: gemm, function: ['gemm_?(reduce_?scatter|all_?reduce)', 'all_?gather_?(gemm|matmul)']}
  - category: communication
    function: ['^[nr]ccl', '::nccl', 'mscc?l', 'nvshmem', 'rocshmem', 'deep_?ep', '^mori\b', 'pplx',
               '(intra|inter)node(_ll)?::', 'all_?reduce', 'all_?gather', 'reduce_?scatter', 'all_?(to|2)_?all',
               'cross_device_reduce', 'multimem_', 'symmetric_memory', '^(c10d::)?barrier_kernel',
               'userbuffers', '^kuserbuffers', 'quick_?reduce', '(one|two)_?shot', 'moe_?a2a', '^oneccl', '(put|wait)_signal']

  # Products whose names also mention a step that is fused into them.
  - {category: conv, function: ['_[shdi]\d*cudnn_']}
  - {category: gemm, function: ['gemm_\w*bgrad']}

  # Helpers: they prepare or finish what another kernel of the same call computes.
  - category: copy
    helper: true
    role: layout
    function: ['nc(d?hw)?tonh?d?h?wc', 'nd?hwctonc', 'nchw2nhwc', 'nhwc2nchw', 'tensortransform', 'converttensor',
               'n(chw|hwc)addpadding', '^batched_transpose', '^transpose_(nc|cn|packed|read)', 'nhwcslicec',
               'foldedn(chw|hwc)']
  - {category: copy, helper: true, function: ['subtensoropwith(cast|sub)tensor', 'rocclr_copybuffer', '^memcpy', '(^|::)(cuda_)?reorder_?[hi]g?mma']}
  - category: elementwise
    helper: true
    role: fill
    function: ['scalepackedtensor', 's(et|cale)tensor\w*kernel', 'scalefilter', 'subtensoropwithscalar', 'rocclr_fillbuffer',
               '^memset', 'scal_kernel$', '^cupy_fill']
  - {category: elementwise, helper: true, role: fill, function: [elementwise_kernel],
     name: ['\bfillfunctor', '\dfillfunctor', '\bfill_kernel_cuda']}
  - category: conv
    helper: true
    function: ['compute\w*offsets?kernel', 'generatewinogradtiles', 'winograd\w*(data|filter|output|delta)',
               'winograd_?(xform|transform)', 'im\d?d?2col', 'im2d2col', 'im3d2col', 'col2im', 'vol2col', 'col2vol',
               'flip_filter', 'kern_precompute_indices', 'reduce_wgrad', 'fft[123]d_[rc]2[rc]', 'dse::\w*fft', 'init_device_workspace',
               'compute_gemm_pointers', 'cudnn\w*::.*split_?k_kernel', 'xmma\w*::.*split_?k_kernel',
               '(fprop|dgrad|wgrad)\w*_(split_?k|helper)_kernel', 'kernel_helper_stage', 'segment_k_red']
  - {category: conv, helper: true, function: [cudnn], name: [reducesplitk]}
  - category: gemm
    helper: true
    function: ['split_?k_?reduc', 'reduce_?split_?k', 'split_?k_kernel', '^cijk_[a-z0-9_]*postgsu', '^cijk_(?!a[a-z]{3}_b)',
               'epilogue::impl::globalkernel', 'reduce_1block_kernel', 'prepare_grouped_gemm', 'get_group_gemm_starts',
               '^_finalize_matmul', 'unfused_epilogue', 'complex_epilogue', 'set_grouped_gemm_args']
  - {category: gemm, helper: true, function: [cutlass], name: [reducesplitk]}
  - category: attention
    helper: true
    function: ['flash_\w*combine', 'flash_bwd_(dot_do_o|convert_d|clear_d|preprocess)', 'prepare_varlen',
               'bwd_(pre|post)_?process', '(sdpa|fmha)\w*(dot_do_o|convert_dq|rearrange)', 'compute_dot_do_o',
               'convert_dq_to', 'fmha_reduce_head', 'fmha_bwd_\w*(odo|dq_convert|dq_shuffle)', '^reduce_segments',
               'merge_?(attn_)?states', 'paged_attention\w*_reduce', 'mla_\w*combine', 'get_mla_metadata']
  - {category: attention, helper: true, function: ['device_kernel$', 'kentry$'],
     name: ['flashattn(fwdcombine|bwd(pre|post)process)', 'fmhabwd(ograddoto|convertqgrad)', 'fmhafwdsplitkvcombine']}
  - {category: reduction, role: bias_grad, function: ['calc_bias_diff', 'bgrad', 'bias_?(grad|bwd)', 'convbwdb$']}

  - {category: copy, function: ['reshape_and_cache', 'concat_and_cache', 'copy_blocks', 'append_?paged_?kv', 'store_kv', 'set_kv_buffer']}
  - {category: softmax, function: ['soft_?max']}
  - category: attention
    function: ['flash_?(fwd|bwd|attn|attention|mla|decod)', 'fmha', 'attention', '(^|[_:])attn(_|$)', 'sdpa', '^bwd_kernel_(d[kq]|fuse)',
               '(prefill|decode)with(paged|ragged)?kvcache', '(^|[_:])mha(_|$)', '(^|[_:])mla(_|::)', '^pa_(fwd|bf16|fp16|a16)',
               '^_fwd_(grouped_)?kernel_stage\d']
  - {category: attention, function: ['device_kernel$', 'kentry$', 'cutlass'], name: ['flashattn', 'fmha', 'attentionkernel']}
  - {category: rnn, function: ['lstm', '(^|[_:])gru_', 'rnn']}
  - category: conv
    function: ['conv(?!er)', 'fprop', 'dgrad', 'wgrad', 'implicit_?gemm', '^igemm_(fwd|bwd|wrw)', 'winograd',
               'miopensp3asm', 'first_layer_fwd', 'pointwise_mult_and_sum',
               'depthwise', 'region_transform']
  - {category: conv, function: ['cutlass', 'xmma', 'kentry$'], name: ['fprop', 'dgrad', 'wgrad', 'convolution', 'implicit_?gemm']}
  - {category: gemm, function: ['cutlass', 'kentry$'], name: ['gemm', 'gemv']}
  - category: gemm
    function: ['(?<!fb)gemm', 'gemv', '^nvjet', '^(custom_)?cijk_', 'matmul', '(^|[_:])b?mm(_|$)', 'marlin', 'machete', 'fused_moe_kernel',
               'fmoe', 'wvsplitk', '^ger_kernel', '^dot_kernel', 'rocblas_(dot|ger)', 'xmma', 'syrk', 'tinygemm']
  - {category: linalg, function: ['trs[mv]', 'trmm', 'getr[fsi]', 'potr[fsi]', 'geqr', 'orgqr', 'ormqr', 'gesvd', 'syev', 'sytrd',
                                  'larf', 'laswp', 'cusolver', 'rocsolver', 'magma', 'cholesky']}
  - {category: fft, function: [fft]}

  - {category: optimizer, function: [multi_tensor_apply], name: ['adam', 'sgd', 'lamb(?!da)', 'adagrad', 'novograd', 'lion', 'lars']}
  - {category: reduction, function: [multi_tensor_apply], name: ['l[p2]norm', 'lpmax', 'maxnorm']}
  - {category: copy, function: [multi_tensor_apply], name: ['copyfunctor', '\bcopy<']}
  - {category: index, function: ['embedding_(backward|codegen|forward|nobag)', 'embedding_?bag']}
  - {category: optimizer, function: ['adamw?(_|$|cuda|kernel)', '(^|[_:])sgd', 'adagrad', '(^|[_:])lamb_', 'koptimizer']}

  - {category: sort, function: ['sort', 'top_?k', 'kthvalue', 'radix', 'unique', 'computeblock(wise|digit)', 'median']}
  - {category: index, function: ['moe::', 'routing', 'moe_align', 'bitmatrix']}
  - {category: random, function: ['distribution_', 'dropout', 'bernoulli', 'philox', 'randperm', 'multinomial', 'curand', 'rocrand', 'sampling']}
  - {category: reduction, function: ['lpnorm', 'lpmax', 'nrm2', 'renorm']}
  - category: norm
    function: ['norm(?!al)', 'normaliz', '(^|[_:])bn_(fw|bw)', '(^|[_:])ln_(fwd|bwd|tma)', 'rowwisemoments', 'gammabeta', 'fusedparams',
               'computeinternalgradients', 'cucomputegradinput']
  - {category: norm, function: ['kentry$', 'elementwise_kernel'], name: ['(rms|layer|group|batch_)norm']}
  - {category: pooling, function: ['pool(?!ed)', 'upsampl', 'interpolat', 'grid_sampler', 'adaptivem', 'adaptive_?av', 'roi_align']}
  - {category: scan, function: ['scan', 'cumsum', 'cumprod']}
  - {category: elementwise, function: ['elementwise_kernel_with_index', 'rotary', '(^|[_:])rope']}
  - {category: index, function: ['index', 'indices', 'gather', 'scatter', 'embedding', 'nonzero', 'deviceselect', 'devicecompact',
                                 'bucketize', 'jagged', 'masked_?select', 'compute_grad_weight', 'krn_partial', 'partial_segments', 'take_?put']}
  - {category: copy, function: ['copy', 'transpose', 'permute', '(^|[_:])(roll|flip|tri[lu]|concat|cat)_', 'pad(ding)?(\dd|_|$)']}
  - {category: copy, function: ['elementwise_kernel'], name: ['copy_kernel', 'copy_device_to_device']}
  - {category: loss, function: ['loss', 'criterion', 'cross_?entropy']}
  - {category: reduction, function: ['reduc', 'histogram', '[cp]dist_', 'compute_mode', 'arg(max|min)', '(^|[_:])(sum|mean|amax)(_|$)']}
  - category: elementwise
    function: ['elementwise', 'pointwise', 'multi_tensor_apply', '^cupy_', 'gelu', 'silu', 'relu', 'swiglu', '(^|:)glu_', 'act_and_mul', 'activation',
               'quant', '(^|[_:])cast', 'axpy', 'op\w*tensor', 'miopenactive', 'miopenneuron', '(^|[_:])(add|mul|scale|fill)(_|$)']
  - {category: sort, function: [rocprim], name: ['sort']}
  - {category: scan, function: [rocprim], name: ['scan_(impl|config|kernel)']}
  - {category: reduction, function: [rocprim], name: ['reduce']}
  - {category: index, function: [rocprim], name: ['partition', 'select']}

# For a convolution: which of its three products the name mentions.
roles:
  - {role: wgrad, name: ['wgrad', 'wrw', 'stridedb_splitk', 'bwd_weight', 'grad_weight', 'backward_(weight|filter)']}
  - {role: dgrad, name: ['dgrad', 'stridedb', '^igemm_bwd', 'bwd_data', 'backward_(data|input|kernel)', 'conv\w*_bwd']}
  - {role: fprop, name: ['fprop', '^igemm_fwd', 'conv\w*_(fwd|forward)', 'convolve']}

# For matrix work: `matrix` units are NVIDIA's tensor cores and AMD's matrix cores.
units:
  - unit: vector
    name: ['xmma_depthwise', 'simt', 'ffma', 'dfma', 'hfma', 'idp4a', '_dlops', 'conv\w*_dl_', 'gemm\w*_dl_']
  - unit: matrix
    name: ['(?<![a-z])[shdiczbt](884|1688|1684|16816|16832|16864|168\d{3}|8816|8832|161616|64x\d+x\d+)(?!\d)', '[hidbq]mma', '[wu]mma', 'gmma',
           'tensor_?op', 'tensor\d+x\d+x\d+', 'warpgroupsize', 'tcgen05', '^nvjet', 'sm(90|1\d\d)a?_xmma', 'mainloopsm(90|1\d\d)',
           'cutlass3x_sm', 'xmma_\w*gemm\w*_(b?f16b?f16|i8i8|e4m3e4m3)_', 'tf32', 'tfloat32', '_mi\d+x\d+', 'xdl', 'mfma', '^igemm_\w+_wt\d+x\d+x\d+', 'mma_atom',
           'deep_gemm', 'marlin', 'machete', 'tinygemm', '^(bmm|gemm)_\w+_t\d+x\d+x\d+', '^_(p_)?matmul_ogs']
  - unit: matrix
    function: ['flash_?(fwd|bwd|attn|mla)', 'fmha(?!_cutlass[fb]_(f32_\w+_sm[567]|\w+_sm[56]))', 'sdpa', '^attn_fwd', '^bwd_kernel_(d[kq]|fuse)', '^_attn_(fwd|bwd)',
               'prefillwith', 'unified_attention', 'fused_moe_kernel', 'fmoe', '_first_layer_']
  - {unit: matrix, function: ['device_kernel$', 'kentry$'], name: ['flashattn', 'fmha']}
  - unit: vector
    function: ['(^|_)g?[sdhciz]gemm', '[sh]cudnn', 'icudnn', 'gemv', 'gemmsn', 'gemmk1', '^ger_kernel', '^dot_kernel', 'convolve',
               '[dw]grad\w*_engine', 'conv_depthwise', 'conv2d_(c1_k1|grouped_direct)', 'conv1d_nchw', 'grad2d_(c1_k1|grouped_direct|shmem|alg)',
               'naive_conv', 'miopensp3asm', '^cijk_a\w+_mt\d+x\d+x\d+_s[en]_', 'fmha_cutlass', 'pointwise_mult_and_sum']

# The operands' type where a library spells it in its own way. C++ type names are read in kernels.py.
dtypes:
  - {dtype: null, function: ['elementwise_kernel_with_index', '^[nr]ccl', '^batched_transpose']}  # an index's type, or a stand-in
  - {dtype: null, function: ['cudnn_generated\w*_f16_']}  # it means either 16-bit type
  - {dtype: null, function: [distribution_], name: ['random_(from_to|full|kernel)']}
  - {dtype: complex64, function: [gemv], name: [', float2,']}
  - {dtype: complex128, function: [gemv], name: [', double2,']}
  - {dtype: tf32, name: ['tf32', 'tfloat32', '^nvjet_(sm\d+_)?sss', '^cijk_\w+?_s_mx_', 'tensorop_s168[48](gemm|fprop|[dw]grad)_(?!b?f16)(relu_)?\d',
                         'fmha_cutlass[fb]_f32_\w+_sm80', 'tensorop_s\d+x\d+x8_conv\w+_f32_f32']}
  - {dtype: float4_e2m1fn_x2, name: ['^nvjet_(sm\d+_)?oo', '^(bmm|gemm)_[a-z0-9]+_(mx)?e2m1(mx)?e2m1', 'block_scaled_ue\dm\dx(e2m1|f4)_']}
  - {dtype: float8_e4m3fn, name: ['^nvjet_(sm\d+_)?[qr][qr]', '^(custom_)?cijk_a\w{3}_b\w{3}_[fb]8', 'qkve4m3', '^(bmm|gemm)_[a-z0-9]+_\w{0,6}(mx)?e4m3',
                                  '(gemm|fprop)_e4m3', 'deep_gemm::\w*fp8', 'block_scaled_ue8m0x']}
  - {dtype: float8_e5m2, name: ['(gemm|fprop)_e5m2']}
  - {dtype: bfloat16, name: ['^nvjet_(sm\d+_)?t', '^(custom_)?cijk_a\w{3}_b\w{3}_b', 'qkvbfloat16']}
  - {dtype: float16, name: ['^nvjet_(sm\d+_)?h', '^(custom_)?cijk_a\w{3}_b\w{3}_h', 'qkvfp16']}
  - {dtype: float32, name: ['^(custom_)?cijk_a\w{3}_b\w{3}_s']}
  - {dtype: float64, name: ['^(custom_)?cijk_a\w{3}_b\w{3}_d']}
  - {dtype: int8, name: ['^(custom_)?cijk_a\w{3}_b\w{3}_(4x)?i8', '_i8i8_', '_s8_s8_s32', '_i(8816|16832|161616)', '_i(gemm|cudnn)_u?int8']}
  - {dtype: bfloat16, name: ['(^|_)(bf16|bfp16)(bf16|f32|x|_|$)']}
  - {dtype: float16, name: ['(^|_)(fp?16|half)(f16|f32|x|_(?!t\b)|$)', '(?<![a-z])h(884|1688|16816|161616|gemm|cudnn)', '_s884']}
  - {dtype: complex64, function: ['(^|_)g?cgemm', '_cf32']}
  - {dtype: complex128, function: ['(^|_)g?zgemm', '_cf64']}
  - {dtype: float64, name: ['(?<![a-z])d(884|gemm|cudnn)', '_f64f64_', '^cupy_\w+?__float64', 'tensorop_d\d+', 'nhwc_fp64']}
  - {dtype: float32, name: ['(?<![a-z_])sgemm_', '(simt|ampere|volta|turing|maxwell|pascal)_s(gemm|cudnn|fprop|[dw]grad)', '_f32f32_', '^cupy_\w+?__float32',
                            '^igemm_\w+_fp32', 'miopensp3asm\w*_fp32', 'fmha_cutlass[fb]_f32']}

# The op of a kernel that no recorded op launched; operations.py reads these three lists. This one is for
# matrix work that is more than a plain product, convolution or attention.
products:
  - {op: moe_experts, function: ['fused_moe', 'fmoe', 'moe_?(gemm|wna16|marlin)', 'marlin_moe', 'matmul_ogs', '^_finalize_matmul', '^bmm_\w+_dynb']}
  - {op: _grouped_mm, name: ['groupproblemshape', 'grouped_?gemm', 'gemm_?grouped']}
  - {op: attention, function: ['^triton_\w*flex']}
  - {op: convolution, function: ['^triton_\w*convolution']}

# For other kernels. One that is in neither list is called after its functor, or after its function.
operations:
  - {op: all_reduce, function: ['all_?reduce', 'cross_device_reduce', 'quick_?reduce']}
  - {op: all_gather, function: ['all_?gather']}
  - {op: reduce_scatter, function: ['reduce_?scatter']}
  - {op: all_to_all, function: ['all_?(to|2)_?all', 'moe_?a2a']}
  - {op: send_recv, function: ['^[nr]ccl\w*sendrecv']}
  - {op: broadcast, function: ['^[nr]ccl\w*broadcast']}
  - {op: reduce, function: ['^[nr]ccl\w*_reduce']}
  - {op: collective, function: ['^[nr]ccl', 'mscc?l']}
  - {op: _fused_adam, function: [multi_tensor_apply], name: [adam]}
  - {op: _fused_sgd, function: [multi_tensor_apply], name: [sgd]}
  - {op: _foreach_norm, name: [lpnorm, l2norm]}
  - {op: _amp_foreach_non_finite_check_and_unscale_, name: [non_finite_check]}
  - {op: _foreach_addcmul, function: [multi_tensor_apply], name: ['pointwiseop.*multiplies']}
  - {op: _foreach_addcdiv, function: [multi_tensor_apply], name: ['pointwiseop.*divides']}
  - {op: _amp_update_scale_, function: [amp_update_scale]}
  - {op: fill_, function: ['s(et|cale)(packed)?tensor', scalefilter, subtensoropwithscalar, fillbuffer, '^memset']}
  - {op: _to_copy, function: [subtensoropwithcast]}
  - {op: copy_, function: [subtensoropwithsubtensor, copybuffer, '^memcpy']}
  - {op: add, function: ['op\dd?tensor', 'op_generic_tensor', 'optensor']}
  - {op: cat, function: [catarray]}
  - {op: _log_softmax, name: ['log_?softmax', 'softmax_warp_\w+<[^,]+, [^,]+, [^,]+, [^,]+, (true|\(bool\)1)']}
  - {op: _softmax, function: ['(?<!topk)(?<!gating)(?<!topk_)soft_?max']}
  - {op: batch_norm, name: ['batch_?norm', '(^|[_:])bn_(fw|bw)']}
  - {op: group_norm, name: ['group_?norm', 'computefusedparams', 'computeinternalgradients', 'computebackwardfusedparams']}
  - {op: rms_norm, name: ['rms_?norm', 'vectorized_layer_norm_kernel<[^,]+, [^,]+, (true|\(bool\)1)']}
  - {op: layer_norm, name: ['layer_?norm', '(^|[_:])ln_(fwd|bwd|tma)', 'gammabeta', 'cucompute(part)?grad']}
  - {op: var_mean, function: [rowwisemoments]}
  - {op: dropout, function: [dropout]}
  - {op: nll_loss, function: [nll_loss, classnll]}
  - {op: adaptive_avg_pool, function: ['adaptive_?av']}
  - {op: max_pool, function: ['(?<!adaptive_)max_?pool']}
  - {op: avg_pool, function: ['av(era)?ge?_?pool']}
  - {op: embedding_bag, function: ['embedding_?bag', 'embedding_\w*codegen']}
  - {op: embedding_backward, function: [embedding_backward, compute_grad_weight, sum_and_scatter, krn_partial]}
  - {op: index_select, function: [indexselect, vectorized_gather]}
  - {op: index_add, function: ['index(func|add)']}
  - {op: index_put_, function: [indexing_backward]}
  - {op: index_put_, name: [index_put]}
  - {op: index, function: [index_elementwise], name: [index_kernel_impl]}
  - {op: scatter_add, function: [scatter_gather], name: [reduceadd]}
  - {op: scatter, function: [scatter_gather], name: ['internal_kernel<(true|\(bool\)1)']}
  - {op: gather, function: [scatter_gather]}
  - {op: moe_routing, function: ['moe::\w*::routing', 'moe_align', 'topk_?(gating|softmax|sigmoid)', '_routing', 'bitmatrix']}
  - {op: topk, function: ['top_?k(?!\w*sampl)', 'computeblock(wise|digit)']}
  - {op: sort, function: [sort]}
  - {op: sort, function: [rocprim], name: [sort]}
  - {op: cumsum, function: ['devicescan', 'tensor_kernel_scan']}
  - {op: cumsum, function: [rocprim], name: [scan_]}
  - {op: reduce, function: [rocprim], name: [reduce]}
  - {op: nonzero, function: [rocprim]}
  - {op: nonzero, function: [deviceselect, devicecompact]}
  - {op: fft, function: [fft]}
  - {op: silu_and_mul, function: [act_and_mul], name: [silu]}

# ATen's functors that are not called after their op, once words such as `kernel` and `cuda` are dropped.
functors:
  - {op: copy_, function: ['^(direct_)?copy', '^copy_device']}
  - {op: _to_copy, function: ['float\w*_copy$']}
  - {op: fill_, function: ['^fill$']}
  - {op: add, function: ['^plus$']}
  - {op: sub, function: ['^minus$']}
  - {op: mul, function: ['^multiplies$']}
  - {op: div, function: ['^divides$', '^div_true$']}
  - {op: threshold_backward, function: ['^threshold$']}  # a ReLU's gradient; the forward is a clamp
  - {op: dropout_backward, function: ['^masked_scale$']}
  - {op: var_mean, function: ['^welford']}
  - {op: argmax, function: ['^arg_max']}
  - {op: argmin, function: ['^arg_min']}
  - {op: max, function: ['^max_(nan|values)']}
  - {op: min, function: ['^min_(nan|values)']}
  - {op: norm, function: ['^norm_(one|two|zero)']}
  - {op: all, function: ['^and$']}
  - {op: any, function: ['^or$']}
  - {op: uniform_, function: ['^uniform']}
  - {op: normal_, function: ['^normal']}
  - {op: eq, function: ['^compare_eq$']}
  - {op: mse_loss, function: ['^mse$']}
