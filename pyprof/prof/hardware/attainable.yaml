# Constants of a model of time (docs/accuracy.md). tools/fit_attainable.py writes this file.
# A family lists what differs from the common constants, and a device what differs from its family's.
# Sources are files of the corpus.
common:
  source: all those below
  constants: {throttling: 0.586, reread_from: 0.0681, other_share: 0.404, conv_share: 0.772, vector_conv_share: 0.79,
    few_channels: 0.655, converted_per_ns: 1.24, batch_norm_share: 0.663, pooled_per_ns: 1.37, unpooled_per_ns: 0.483,
    portable_flops_per_ns: 2830.0, winograd_gain: 2.86, native_per_ns: 1.87, native_few_channels: 0.288, timer_us: 23.9,
    linear_timer_us: 5.8, floor_us: 2.08, row_floor_us: 3.96, reduction_share: 0.593, indexed_per_ns: 2.81, normalised_per_ns: 1.25,
    overlap: 1.41, cache_gain: 0.253, reread: 0.855, watts_per_tflops: 13.8, matrix_power: 0.078, sustained_power: 1.35,
    sustained_share: 0.953, waves: 0.245, vector_ramp: 4.02, depth_us: 2.6, depth_growth: 0.404, depth_crowding: 0.0866,
    matrix_floor_us: 1.85, matrix_padding: 0.451, matrix_waves: 0.232, matrix_ramp: 130.0, matrix_overlap: 1.61,
    matrix_operand_share: 0.758, matrix_cache_gain: 0.0685, float8_floor_us: 4.68, float8_padding: 1.04, float8_waves: 0.61,
    float8_ramp: 671.0, float8_overlap: 3.91, float8_operand_share: 0.775, float8_cache_gain: 0.134, float8_share: 0.972,
    float8_depth_us: 0.922, float8_scaling_bytes: 1.77, float4_floor_us: 6.48, float4_padding: 1.04, float4_waves: 0.403,
    float4_ramp: 297.0, float4_overlap: 2.9, float4_operand_share: 0.784, float4_cache_gain: 0.467, float4_share: 0.693,
    float4_depth_us: 1.34, float4_scaling_bytes: 0.507, experts_floor_us: 11.6, experts_share: 0.539, experts_operand_share: 0.883,
    attention_floor_us: 11.0, attention_share: 0.694, script_backward_share: 0.8, attention_operand_share: 0.971,
    attention_cache_gain: 0.421, attention_ramp: 155.0, softmax_width: 35.0, attention_depth_us: 32.4, attention_depth_growth: 0.925,
    attention_block_us: 2.39, attention_overlap: 0.666, decode_floor_us: 11.0, decode_share: 0.858, decode_depth_us: 3.32,
    decode_depth_growth: 0.426, decode_block_us: 2.46, decode_keys_us: 4.25, decode_overlap: 1.09, float8_passes: 3.47,
    float4_passes: 0.865, cache_passes: 4.07, query_passes: 0.686, own_attention_excess: 0.959, vector_share: 0.859,
    stream_share: 0.853, norm_share: 0.838, softmax_share: 0.857, padding: 0.67, product_floor_us: 3.0, matrix_share: 0.92,
    backward_share: 0.8}
families:
  Ada:
    source: latencies.tsv, op-latencies.tsv.gz, runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz,
      runs/products.tsv.gz, runs/resnet50.tsv
    constants: {floor_us: 2.01, row_floor_us: 3.83, reduction_share: 0.728, indexed_per_ns: 2.84, normalised_per_ns: 1.39,
      overlap: 1.42, cache_gain: 0.282, reread: 0.636, watts_per_tflops: 16.2, matrix_power: 0.102, sustained_power: 1.49,
      waves: 0.188, vector_ramp: 4.05, depth_us: 3.07, depth_growth: 0.296, depth_crowding: 0.0728, matrix_floor_us: 1.0,
      matrix_padding: 0.456, matrix_waves: 0.207, matrix_ramp: 107.0, matrix_overlap: 2.52, matrix_operand_share: 0.798,
      matrix_cache_gain: 0.104, float8_floor_us: 3.86, float8_padding: 0.918, float8_waves: 0.629, float8_ramp: 1080.0,
      float8_overlap: 4.95, float8_operand_share: 0.7, float8_cache_gain: 0.166, float8_share: 1.0, float8_depth_us: 1.19,
      float8_scaling_bytes: 1.83, experts_floor_us: 10.1, experts_share: 0.734, experts_operand_share: 0.839, attention_floor_us: 7.45,
      attention_share: 0.732, attention_operand_share: 1.0, attention_cache_gain: 1.01, attention_ramp: 94.1, softmax_width: 30.7,
      attention_depth_us: 35.4, attention_depth_growth: 1.07, attention_block_us: 2.23, attention_overlap: 0.883,
      decode_floor_us: 9.87, decode_share: 0.771, decode_depth_us: 3.29, decode_depth_growth: 0.407, decode_block_us: 2.27,
      decode_keys_us: 3.99, decode_overlap: 1.23, float8_passes: 1.83, cache_passes: 2.11, query_passes: 0.333,
      vector_share: 0.988, stream_share: 0.848, norm_share: 0.831, softmax_share: 0.887, padding: 0.793}
  Ampere:
    source: latencies.tsv, nsys/transformer-train-a100.sqlite, nsys/unet-pyprof-markers.sqlite, op-latencies.tsv.gz,
      runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/llama-torchtitan.tsv, runs/mpt-fsdp.tsv, runs/prefill-attention.tsv.gz,
      runs/products.tsv.gz, runs/resnet50.tsv
    constants: {row_floor_us: 4.41, reduction_share: 0.568, indexed_per_ns: 2.57, normalised_per_ns: 1.12, overlap: 1.34,
      cache_gain: 0.282, reread: 0.957, watts_per_tflops: 15.5, matrix_power: 0.0848, sustained_power: 1.07, sustained_share: 0.91,
      waves: 0.319, vector_ramp: 3.89, depth_us: 3.24, depth_growth: 0.358, depth_crowding: 0.0895, matrix_floor_us: 2.84,
      matrix_padding: 0.479, matrix_waves: 0.235, matrix_ramp: 149.0, matrix_overlap: 1.21, matrix_operand_share: 0.725,
      matrix_cache_gain: 0.06, experts_floor_us: 12.1, experts_share: 0.415, experts_operand_share: 0.864, attention_floor_us: 10.9,
      attention_share: 0.676, script_backward_share: 0.976, attention_operand_share: 1.0, attention_cache_gain: 0.273,
      attention_ramp: 139.0, softmax_width: 24.1, attention_depth_us: 48.4, attention_depth_growth: 1.25, attention_block_us: 2.17,
      attention_overlap: 0.498, decode_floor_us: 17.4, decode_share: 0.737, decode_depth_us: 3.44, decode_depth_growth: 0.632,
      decode_block_us: 3.82, decode_keys_us: 4.12, decode_overlap: 0.817, cache_passes: 4.49, own_attention_excess: 0.773,
      vector_share: 0.929, stream_share: 0.876, norm_share: 0.929, softmax_share: 0.954, padding: 0.942}
  Blackwell:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz,
      runs/resnet50.tsv
    constants: {floor_us: 2.02, row_floor_us: 3.77, normalised_per_ns: 1.09, overlap: 1.32, cache_gain: 0.25, watts_per_tflops: 10.2,
      matrix_power: 0.0577, sustained_power: 1.28, depth_us: 1.69, depth_growth: 0.616, depth_crowding: 0.0699,
      matrix_floor_us: 1.73, matrix_padding: 0.468, matrix_waves: 0.185, matrix_ramp: 120.0, matrix_overlap: 1.36,
      matrix_cache_gain: 0.0511, float8_floor_us: 5.48, float8_padding: 1.11, float8_ramp: 842.0, float8_overlap: 2.87,
      float8_operand_share: 0.727, float8_cache_gain: 0.116, float8_share: 1.0, float8_depth_us: 0.636, float8_scaling_bytes: 3.39,
      float4_floor_us: 6.65, float4_padding: 1.07, float4_waves: 0.355, float4_ramp: 397.0, float4_overlap: 2.09,
      float4_operand_share: 0.63, float4_cache_gain: 0.433, float4_share: 0.594, float4_depth_us: 0.585, float4_scaling_bytes: 0.725,
      experts_floor_us: 9.09, experts_share: 0.595, experts_operand_share: 0.912, attention_share: 0.743, attention_operand_share: 0.962,
      attention_cache_gain: 0.308, attention_ramp: 175.0, softmax_width: 69.4, attention_depth_us: 21.2, attention_depth_growth: 0.992,
      attention_block_us: 3.15, attention_overlap: 0.555, decode_floor_us: 9.12, decode_depth_us: 1.69, decode_depth_growth: 0.508,
      decode_block_us: 1.24, decode_keys_us: 2.02, decode_overlap: 1.47, float8_passes: 8.92, float4_passes: 1.51,
      cache_passes: 9.44, query_passes: 1.26, stream_share: 0.952}
  CDNA:
    source: latencies.tsv
    constants: {floor_us: 2.15, row_floor_us: 4.02, reduction_share: 0.572, indexed_per_ns: 3.05, overlap: 1.62,
      cache_gain: 0.246, reread: 1.14, watts_per_tflops: 13.5, waves: 0.249, vector_ramp: 3.81, vector_share: 0.885,
      stream_share: 0.995, norm_share: 0.992, softmax_share: 0.755, padding: 0.571}
  CDNA 3:
    source: kineto/diffusion-compiled-mi300.json.gz, kineto/norms-mi300.json.gz, kineto/qwen-mi300.json.gz, kineto/resnet18-train-mi300.json.gz,
      kineto/triton-mi300.json.gz, pairs/bert-mi300.json.gz, pairs/vit-mi300.json.gz, serving/sglang-prefill.json.gz
    constants: {floor_us: 3.64, row_floor_us: 4.26, reduction_share: 0.657, indexed_per_ns: 3.08, overlap: 1.11,
      cache_gain: 0.205, reread: 0.841, watts_per_tflops: 15.1, matrix_power: 0.0858, sustained_power: 1.48, sustained_share: 0.986,
      depth_us: 3.03, depth_growth: 0.388, depth_crowding: 0.0983, matrix_floor_us: 2.73, matrix_padding: 0.389,
      matrix_waves: 0.368, matrix_overlap: 1.21, matrix_operand_share: 0.547, matrix_cache_gain: 0.0672, attention_floor_us: 20.7,
      attention_share: 0.579, attention_operand_share: 0.942, attention_cache_gain: 0.418, attention_ramp: 189.0,
      softmax_width: 30.3, attention_depth_us: 40.9, attention_depth_growth: 0.693, attention_block_us: 2.44, attention_overlap: 0.606,
      stream_share: 0.75, softmax_share: 0.802}
  Hopper:
    source: kineto/bert-h100.json.gz, kineto/qwen-h100.json.gz, pairs/vit-h100.json.gz, runs/decode-attention.tsv.gz,
      runs/experts.tsv.gz, runs/llama-torchtitan.tsv, runs/mpt-fsdp.tsv, runs/prefill-attention.tsv.gz, runs/products.tsv.gz,
      runs/resnet50.tsv
    constants: {floor_us: 1.61, row_floor_us: 3.21, reduction_share: 0.742, indexed_per_ns: 2.79, normalised_per_ns: 1.51,
      overlap: 1.47, reread: 0.893, watts_per_tflops: 11.5, matrix_power: 0.0654, sustained_power: 1.48, sustained_share: 0.963,
      depth_us: 2.36, depth_growth: 0.487, depth_crowding: 0.0969, matrix_floor_us: 2.22, matrix_padding: 0.445,
      matrix_waves: 0.198, matrix_ramp: 137.0, matrix_overlap: 1.66, matrix_operand_share: 0.85, matrix_cache_gain: 0.061,
      float8_floor_us: 4.94, float8_padding: 1.22, float8_waves: 0.745, float8_ramp: 852.0, float8_overlap: 4.4,
      float8_operand_share: 0.77, float8_cache_gain: 0.119, float8_share: 0.892, float8_depth_us: 0.752, float8_scaling_bytes: 1.68,
      experts_floor_us: 15.1, experts_share: 0.484, experts_operand_share: 0.865, attention_floor_us: 12.2, attention_share: 0.771,
      script_backward_share: 0.641, attention_operand_share: 1.0, attention_cache_gain: 0.363, attention_ramp: 315.0,
      softmax_width: 37.4, attention_depth_us: 21.4, attention_depth_growth: 0.658, attention_block_us: 2.38, attention_overlap: 0.768,
      decode_floor_us: 10.4, decode_share: 1.0, decode_depth_us: 5.28, decode_depth_growth: 0.272, decode_block_us: 3.58,
      decode_keys_us: 10.3, decode_overlap: 0.904, float8_passes: 4.36, cache_passes: 6.4, query_passes: 1.45, own_attention_excess: 1.33,
      stream_share: 0.876, norm_share: 0.655, softmax_share: 0.809}
  Pascal:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {row_floor_us: 4.0, indexed_per_ns: 2.69, overlap: 1.65, reread: 1.01, watts_per_tflops: 12.8, waves: 0.266,
      vector_ramp: 3.54, vector_share: 0.79, stream_share: 0.755, norm_share: 0.789, softmax_share: 0.781, padding: 0.865}
  RTX Blackwell:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz
    constants: {floor_us: 2.1, row_floor_us: 4.03, reduction_share: 0.579, overlap: 1.44, watts_per_tflops: 14.7,
      matrix_power: 0.0836, depth_us: 2.66, depth_growth: 0.341, depth_crowding: 0.101, matrix_floor_us: 1.33, matrix_padding: 0.471,
      matrix_waves: 0.257, matrix_ramp: 127.0, matrix_overlap: 2.07, matrix_operand_share: 0.921, matrix_cache_gain: 0.0745,
      float8_floor_us: 4.56, float8_padding: 0.954, float8_waves: 0.518, float8_ramp: 300.0, float8_overlap: 4.2,
      float8_operand_share: 0.917, float8_cache_gain: 0.149, float8_share: 1.01, float8_depth_us: 1.32, float8_scaling_bytes: 0.917,
      float4_floor_us: 6.4, float4_padding: 1.01, float4_waves: 0.482, float4_ramp: 211.0, float4_overlap: 4.28,
      float4_operand_share: 0.987, float4_cache_gain: 0.514, float4_share: 0.807, float4_depth_us: 3.43, float4_scaling_bytes: 0.36,
      experts_floor_us: 13.0, experts_share: 0.486, experts_operand_share: 0.957, attention_floor_us: 8.16, attention_share: 0.682,
      attention_operand_share: 1.0, attention_cache_gain: 0.56, attention_ramp: 103.0, softmax_width: 30.0, attention_depth_us: 41.1,
      attention_depth_growth: 1.08, attention_block_us: 2.01, attention_overlap: 0.718, decode_floor_us: 10.4, decode_share: 0.951,
      decode_depth_us: 3.74, decode_depth_growth: 0.401, decode_block_us: 2.51, decode_keys_us: 3.93, decode_overlap: 1.18,
      float8_passes: 2.09, float4_passes: 0.453, cache_passes: 2.05, query_passes: 0.34}
  Turing:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {row_floor_us: 3.9, indexed_per_ns: 2.77, overlap: 1.28, reread: 0.873, watts_per_tflops: 15.4, waves: 0.229,
      vector_ramp: 4.1, vector_share: 0.707, stream_share: 0.756, softmax_share: 0.955, padding: 0.639}
  Volta:
    source: kineto/resnet50-workers4-v100.json.gz, nvprof/language-model.sql, op-latencies.tsv.gz, runs/resnet50.tsv
    constants: {floor_us: 1.57, row_floor_us: 4.51, reduction_share: 0.378, normalised_per_ns: 1.1, overlap: 1.47,
      reread: 0.678, watts_per_tflops: 13.5, matrix_power: 0.0784, sustained_power: 1.36, waves: 0.232, vector_ramp: 4.16,
      depth_us: 2.62, depth_growth: 0.401, matrix_padding: 0.465, matrix_ramp: 151.0, vector_share: 0.878, stream_share: 0.913,
      norm_share: 0.906, softmax_share: 0.974, padding: 0.381}
devices:
  A10:
    source: runs/resnet50.tsv
    constants: {stream_share: 0.8}
  L4:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {vector_share: 1.0, stream_share: 0.799, padding: 0.807}
  L40S:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz
    constants: {}
  RTX 4090:
    source: runs/resnet50.tsv
    constants: {stream_share: 0.937}
  RTX A6000:
    source: runs/resnet50.tsv
    constants: {stream_share: 0.861}
  A100 PCIe 40GB:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {vector_share: 0.92, stream_share: 0.892, norm_share: 0.947, softmax_share: 1.0, padding: 0.901}
  A100 PCIe 80GB:
    source: runs/resnet50.tsv
    constants: {stream_share: 0.888}
  A100 SXM4 40GB:
    source: nsys/transformer-train-a100.sqlite, nsys/unet-pyprof-markers.sqlite
    constants: {vector_share: 0.946, padding: 1.02}
  A100 SXM4 80GB:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/llama-torchtitan.tsv, runs/mpt-fsdp.tsv, runs/prefill-attention.tsv.gz,
      runs/products.tsv.gz, runs/resnet50.tsv
    constants: {stream_share: 0.852, norm_share: 0.92, softmax_share: 0.918}
  B200:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz,
      runs/resnet50.tsv
    constants: {stream_share: 0.963}
  B300:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz
    constants: {}
  GB200:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz
    constants: {}
  MI100:
    source: latencies.tsv
    constants: {vector_share: 0.9, softmax_share: 0.728, padding: 0.582}
  MI210:
    source: latencies.tsv
    constants: {vector_share: 0.848, stream_share: 1.0, norm_share: 1.0, softmax_share: 0.76, padding: 0.559}
  MI250:
    source: latencies.tsv
    constants: {vector_share: 0.911, stream_share: 1.0, norm_share: 1.0, softmax_share: 0.767, padding: 0.564}
  MI300X:
    source: kineto/diffusion-compiled-mi300.json.gz, kineto/norms-mi300.json.gz, kineto/qwen-mi300.json.gz, kineto/resnet18-train-mi300.json.gz,
      kineto/triton-mi300.json.gz, pairs/bert-mi300.json.gz, pairs/vit-mi300.json.gz, serving/sglang-prefill.json.gz
    constants: {stream_share: 0.741, softmax_share: 0.796}
  H100 96GB HBM2e 2.4TB/s 500W:
    source: runs/llama-torchtitan.tsv
    constants: {stream_share: 0.906}
  H100 SXM:
    source: kineto/bert-h100.json.gz, kineto/qwen-h100.json.gz, pairs/vit-h100.json.gz, runs/decode-attention.tsv.gz,
      runs/experts.tsv.gz, runs/mpt-fsdp.tsv, runs/prefill-attention.tsv.gz, runs/products.tsv.gz, runs/resnet50.tsv
    constants: {stream_share: 0.849, norm_share: 0.639, softmax_share: 0.803}
  H200 SXM:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz
    constants: {}
  P100 PCIe 16GB:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {vector_share: 0.759, stream_share: 0.746, norm_share: 0.781, softmax_share: 0.723, padding: 0.811}
  P4:
    source: op-latencies.tsv.gz
    constants: {vector_share: 0.814, softmax_share: 0.837, padding: 0.946}
  RTX PRO 6000 Server:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz
    constants: {}
  T4:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {vector_share: 0.694, stream_share: 0.747, softmax_share: 0.965}
  V100 PCIe:
    source: op-latencies.tsv.gz
    constants: {vector_share: 0.97, stream_share: 0.92, norm_share: 0.913, softmax_share: 0.983, padding: 0.36}
  V100 SXM2:
    source: kineto/resnet50-workers4-v100.json.gz, nvprof/language-model.sql, runs/resnet50.tsv
    constants: {vector_share: 0.796}
