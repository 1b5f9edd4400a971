# Constants of a model of time (docs/accuracy.md). tools/fit_attainable.py writes this file.
# A family lists what differs from the common constants, and a device what differs from its family's.
# Sources are files of the corpus.
common:
  source: all those below
  constants: {matrix_share: 1.0, throttling: 0.704, sustained_power: 1.22, reread_from: 0.066, other_share: 0.43,
    conv_share: 0.816, vector_conv_share: 0.79, few_channels: 0.285, converted_per_ns: 1.16, batch_norm_share: 0.566,
    pooled_per_ns: 1.37, unpooled_per_ns: 0.482, portable_flops_per_ns: 2790.0, winograd_gain: 2.86, timer_us: 24.1,
    linear_timer_us: 5.84, floor_us: 2.08, row_floor_us: 3.97, reduction_share: 0.597, indexed_per_ns: 2.87, normalised_per_ns: 1.39,
    overlap: 1.35, cache_gain: 0.255, reread: 0.835, matrix_power: 0.102, waves: 0.243, vector_ramp: 3.98, depth_us: 2.56,
    depth_growth: 0.405, depth_crowding: 0.085, matrix_floor_us: 1.87, matrix_padding: 0.431, matrix_waves: 0.237,
    matrix_ramp: 130.0, matrix_overlap: 1.6, matrix_operand_share: 0.759, matrix_cache_gain: 0.0683, float8_floor_us: 4.68,
    float8_padding: 1.03, float8_waves: 0.616, float8_ramp: 693.0, float8_overlap: 3.8, float8_operand_share: 0.774,
    float8_cache_gain: 0.135, float8_share: 0.971, float8_depth_us: 0.921, float8_scaling_bytes: 1.69, float4_floor_us: 6.49,
    float4_padding: 1.02, float4_waves: 0.385, float4_ramp: 227.0, float4_overlap: 2.87, float4_operand_share: 0.79,
    float4_cache_gain: 0.464, float4_share: 0.672, float4_depth_us: 1.34, float4_scaling_bytes: 0.615, experts_floor_us: 11.5,
    experts_share: 0.54, experts_operand_share: 0.885, attention_floor_us: 11.0, attention_share: 0.717, backward_share: 0.8,
    attention_operand_share: 0.979, attention_cache_gain: 0.42, attention_ramp: 182.0, softmax_width: 47.6, attention_depth_us: 32.4,
    attention_depth_growth: 0.939, attention_block_us: 2.33, attention_overlap: 0.698, decode_floor_us: 11.0, decode_share: 0.859,
    decode_depth_us: 3.32, decode_depth_growth: 0.426, decode_block_us: 2.45, decode_keys_us: 4.24, decode_overlap: 1.09,
    float8_passes: 3.47, float4_passes: 0.873, cache_passes: 4.12, query_passes: 0.7, vector_share: 0.861, stream_share: 0.847,
    norm_share: 0.857, softmax_share: 0.875, padding: 0.689, watts_per_tflops: 12.3, product_floor_us: 3.0}
families:
  Ada:
    source: latencies.tsv, op-latencies.tsv.gz, runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz,
      runs/products.tsv.gz, runs/resnet50.tsv
    constants: {floor_us: 2.0, row_floor_us: 3.84, reduction_share: 0.733, indexed_per_ns: 2.91, normalised_per_ns: 1.46,
      overlap: 1.22, cache_gain: 0.296, reread: 0.628, matrix_power: 0.137, waves: 0.183, vector_ramp: 4.02, depth_us: 3.06,
      depth_growth: 0.296, depth_crowding: 0.0717, matrix_floor_us: 1.01, matrix_padding: 0.441, matrix_waves: 0.212,
      matrix_ramp: 109.0, matrix_overlap: 2.51, matrix_operand_share: 0.798, matrix_cache_gain: 0.103, float8_floor_us: 3.88,
      float8_padding: 0.913, float8_waves: 0.634, float8_ramp: 1090.0, float8_overlap: 4.85, float8_operand_share: 0.699,
      float8_cache_gain: 0.168, float8_share: 1.0, float8_depth_us: 1.19, float8_scaling_bytes: 1.75, experts_floor_us: 10.1,
      experts_share: 0.737, experts_operand_share: 0.842, attention_floor_us: 7.44, attention_share: 0.745, attention_operand_share: 1.0,
      attention_cache_gain: 0.982, attention_ramp: 110.0, softmax_width: 39.3, attention_depth_us: 35.8, attention_depth_growth: 1.09,
      attention_block_us: 2.29, attention_overlap: 0.878, decode_floor_us: 9.87, decode_share: 0.772, decode_depth_us: 3.29,
      decode_depth_growth: 0.405, decode_block_us: 2.27, decode_keys_us: 3.99, decode_overlap: 1.23, float8_passes: 1.82,
      cache_passes: 2.06, query_passes: 0.346, vector_share: 1.01, stream_share: 0.84, norm_share: 0.834, softmax_share: 0.891,
      padding: 0.887, watts_per_tflops: 12.6}
  Ampere:
    source: latencies.tsv, nsys/transformer-train-a100.sqlite, nsys/unet-pyprof-markers.sqlite, op-latencies.tsv.gz,
      runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz, runs/resnet50.tsv
    constants: {row_floor_us: 4.42, reduction_share: 0.58, indexed_per_ns: 2.71, normalised_per_ns: 1.22, overlap: 1.32,
      cache_gain: 0.279, reread: 0.909, matrix_power: 0.108, waves: 0.318, vector_ramp: 3.85, depth_us: 3.13, depth_growth: 0.362,
      depth_crowding: 0.0882, matrix_floor_us: 2.94, matrix_padding: 0.442, matrix_waves: 0.235, matrix_ramp: 137.0,
      matrix_overlap: 1.21, matrix_operand_share: 0.724, matrix_cache_gain: 0.0598, experts_floor_us: 12.1, experts_share: 0.406,
      experts_operand_share: 0.863, attention_floor_us: 10.9, attention_share: 0.683, attention_operand_share: 1.0,
      attention_cache_gain: 0.272, attention_ramp: 142.0, attention_depth_us: 48.8, attention_depth_growth: 1.25,
      attention_block_us: 2.14, attention_overlap: 0.537, decode_floor_us: 17.4, decode_share: 0.737, decode_depth_us: 3.44,
      decode_depth_growth: 0.632, decode_block_us: 3.82, decode_keys_us: 4.11, decode_overlap: 0.811, cache_passes: 4.64,
      vector_share: 0.918, stream_share: 0.893, norm_share: 0.93, softmax_share: 0.99, padding: 0.944, watts_per_tflops: 14.1}
  Blackwell:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz,
      runs/resnet50.tsv
    constants: {floor_us: 2.02, row_floor_us: 3.77, reduction_share: 0.59, normalised_per_ns: 1.08, overlap: 1.26,
      cache_gain: 0.252, matrix_power: 0.0765, depth_us: 1.68, depth_growth: 0.618, depth_crowding: 0.0692, matrix_floor_us: 1.73,
      matrix_padding: 0.453, matrix_waves: 0.189, matrix_ramp: 120.0, matrix_overlap: 1.35, matrix_cache_gain: 0.0511,
      float8_floor_us: 5.47, float8_padding: 1.09, float8_waves: 0.608, float8_ramp: 920.0, float8_overlap: 2.75,
      float8_operand_share: 0.725, float8_cache_gain: 0.118, float8_share: 1.0, float8_depth_us: 0.637, float8_scaling_bytes: 3.1,
      float4_floor_us: 6.66, float4_padding: 1.03, float4_waves: 0.328, float4_ramp: 263.0, float4_overlap: 2.11,
      float4_operand_share: 0.631, float4_cache_gain: 0.432, float4_share: 0.561, float4_depth_us: 0.585, float4_scaling_bytes: 0.972,
      experts_floor_us: 9.01, experts_share: 0.599, experts_operand_share: 0.914, attention_share: 0.8, attention_operand_share: 1.0,
      attention_cache_gain: 0.313, attention_ramp: 279.0, softmax_width: 92.9, attention_depth_us: 21.0, attention_depth_growth: 0.999,
      attention_block_us: 2.8, attention_overlap: 0.633, decode_floor_us: 9.12, decode_depth_us: 1.69, decode_depth_growth: 0.508,
      decode_block_us: 1.24, decode_keys_us: 2.02, decode_overlap: 1.45, float8_passes: 8.91, float4_passes: 1.51,
      cache_passes: 9.6, query_passes: 1.18, stream_share: 0.917, watts_per_tflops: 9.21}
  CDNA:
    source: latencies.tsv
    constants: {floor_us: 2.15, row_floor_us: 4.04, reduction_share: 0.575, indexed_per_ns: 3.11, overlap: 1.55,
      cache_gain: 0.248, reread: 1.11, waves: 0.246, vector_ramp: 3.77, vector_share: 0.888, stream_share: 0.994,
      norm_share: 0.993, softmax_share: 0.766, padding: 0.586, watts_per_tflops: 12.0}
  CDNA 3:
    source: kineto/diffusion-compiled-mi300.json.gz, kineto/norms-mi300.json.gz, kineto/qwen-mi300.json.gz, kineto/resnet18-train-mi300.json.gz,
      kineto/triton-mi300.json.gz, pairs/bert-mi300.json.gz, pairs/vit-mi300.json.gz, serving/sglang-prefill.json.gz
    constants: {floor_us: 3.64, row_floor_us: 4.27, reduction_share: 0.66, indexed_per_ns: 3.09, normalised_per_ns: 1.78,
      overlap: 1.1, cache_gain: 0.203, reread: 0.823, matrix_power: 0.111, depth_us: 2.96, depth_growth: 0.389,
      depth_crowding: 0.095, matrix_floor_us: 2.78, matrix_padding: 0.373, matrix_waves: 0.38, matrix_ramp: 128.0,
      matrix_overlap: 1.23, matrix_operand_share: 0.549, matrix_cache_gain: 0.0671, attention_floor_us: 21.2, attention_share: 0.614,
      attention_operand_share: 0.955, attention_cache_gain: 0.418, attention_ramp: 223.0, softmax_width: 40.3, attention_depth_us: 40.4,
      attention_depth_growth: 0.722, attention_block_us: 2.38, attention_overlap: 0.639, stream_share: 0.752, norm_share: 0.845,
      softmax_share: 0.819, watts_per_tflops: 13.4}
  Hopper:
    source: kineto/bert-h100.json.gz, kineto/qwen-h100.json.gz, pairs/vit-h100.json.gz, runs/decode-attention.tsv.gz,
      runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz, runs/resnet50.tsv
    constants: {floor_us: 1.61, row_floor_us: 3.24, reduction_share: 0.754, indexed_per_ns: 2.82, normalised_per_ns: 1.53,
      overlap: 1.39, reread: 0.839, matrix_power: 0.0871, depth_us: 2.36, depth_growth: 0.486, depth_crowding: 0.0951,
      matrix_floor_us: 2.21, matrix_padding: 0.425, matrix_waves: 0.204, matrix_ramp: 150.0, matrix_overlap: 1.62,
      matrix_operand_share: 0.851, matrix_cache_gain: 0.0613, float8_floor_us: 4.94, float8_padding: 1.2, float8_waves: 0.755,
      float8_ramp: 880.0, float8_overlap: 4.28, float8_operand_share: 0.769, float8_cache_gain: 0.12, float8_share: 0.886,
      float8_depth_us: 0.752, float8_scaling_bytes: 1.61, experts_floor_us: 15.2, experts_share: 0.497, experts_operand_share: 0.867,
      attention_floor_us: 12.3, attention_share: 0.795, attention_operand_share: 1.0, attention_cache_gain: 0.361,
      attention_ramp: 317.0, softmax_width: 42.3, attention_depth_us: 21.5, attention_depth_growth: 0.671, attention_block_us: 2.27,
      attention_overlap: 0.785, decode_floor_us: 10.4, decode_share: 1.0, decode_depth_us: 5.28, decode_depth_growth: 0.272,
      decode_block_us: 3.57, decode_keys_us: 10.3, decode_overlap: 0.898, float8_passes: 4.35, cache_passes: 6.67,
      query_passes: 1.54, norm_share: 0.768, watts_per_tflops: 10.5}
  Pascal:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {row_floor_us: 4.01, indexed_per_ns: 2.76, overlap: 1.61, reread: 1.01, waves: 0.263, vector_ramp: 3.5,
      vector_share: 0.786, stream_share: 0.755, norm_share: 0.793, softmax_share: 0.785, padding: 0.872, watts_per_tflops: 11.8}
  RTX Blackwell:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz
    constants: {floor_us: 2.1, row_floor_us: 4.05, reduction_share: 0.58, overlap: 1.38, matrix_power: 0.11, depth_us: 2.62,
      depth_growth: 0.342, depth_crowding: 0.0983, matrix_floor_us: 1.34, matrix_padding: 0.45, matrix_waves: 0.264,
      matrix_ramp: 129.0, matrix_overlap: 2.04, matrix_operand_share: 0.92, matrix_cache_gain: 0.0742, float8_floor_us: 4.55,
      float8_padding: 0.944, float8_waves: 0.533, float8_ramp: 303.0, float8_overlap: 4.07, float8_operand_share: 0.917,
      float8_cache_gain: 0.15, float8_share: 1.01, float8_depth_us: 1.32, float8_scaling_bytes: 0.905, float4_floor_us: 6.42,
      float4_padding: 1.01, float4_waves: 0.47, float4_ramp: 176.0, float4_overlap: 4.16, float4_operand_share: 1.0,
      float4_cache_gain: 0.51, float4_share: 0.797, float4_depth_us: 3.43, float4_scaling_bytes: 0.409, experts_floor_us: 13.0,
      experts_share: 0.486, experts_operand_share: 0.957, attention_floor_us: 8.14, attention_share: 0.687, attention_operand_share: 1.0,
      attention_cache_gain: 0.568, attention_ramp: 120.0, softmax_width: 39.1, attention_depth_us: 40.9, attention_depth_growth: 1.1,
      attention_block_us: 2.08, attention_overlap: 0.725, decode_floor_us: 10.4, decode_share: 0.951, decode_depth_us: 3.74,
      decode_depth_growth: 0.401, decode_block_us: 2.51, decode_keys_us: 3.92, decode_overlap: 1.17, float8_passes: 2.1,
      float4_passes: 0.461, cache_passes: 2.05, query_passes: 0.36, watts_per_tflops: 13.3}
  Turing:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {row_floor_us: 3.91, indexed_per_ns: 2.83, overlap: 1.23, reread: 0.861, waves: 0.227, vector_ramp: 4.05,
      vector_share: 0.714, stream_share: 0.756, norm_share: 0.836, softmax_share: 0.959, padding: 0.651, watts_per_tflops: 14.0}
  Volta:
    source: kineto/resnet50-workers4-v100.json.gz, nvprof/language-model.sql, op-latencies.tsv.gz, runs/resnet50.tsv
    constants: {floor_us: 1.57, row_floor_us: 4.53, reduction_share: 0.378, normalised_per_ns: 1.3, overlap: 1.45,
      reread: 0.678, matrix_power: 0.103, waves: 0.231, vector_ramp: 4.11, depth_us: 2.59, depth_growth: 0.402,
      matrix_padding: 0.443, matrix_ramp: 151.0, vector_share: 0.876, stream_share: 0.913, norm_share: 0.91, softmax_share: 0.977,
      padding: 0.385}
devices:
  A10:
    source: runs/resnet50.tsv
    constants: {stream_share: 0.79, watts_per_tflops: 13.1}
  L4:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {stream_share: 0.799, padding: 0.91, watts_per_tflops: 12.3}
  L40S:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz
    constants: {}
  RTX 4090:
    source: runs/resnet50.tsv
    constants: {stream_share: 0.928, watts_per_tflops: 12.5}
  RTX A6000:
    source: runs/resnet50.tsv
    constants: {stream_share: 0.848}
  A100 PCIe 40GB:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {vector_share: 0.901, norm_share: 0.938, softmax_share: 1.0, padding: 0.902, watts_per_tflops: 14.2}
  A100 PCIe 80GB:
    source: runs/resnet50.tsv
    constants: {stream_share: 0.913, watts_per_tflops: 13.7}
  A100 SXM4 40GB:
    source: nsys/transformer-train-a100.sqlite, nsys/unet-pyprof-markers.sqlite
    constants: {vector_share: 0.942, stream_share: 0.878, padding: 1.02}
  A100 SXM4 80GB:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz,
      runs/resnet50.tsv
    constants: {watts_per_tflops: 14.5}
  B200:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz,
      runs/resnet50.tsv
    constants: {stream_share: 0.924, watts_per_tflops: 8.56}
  B300:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz
    constants: {watts_per_tflops: 8.26}
  GB200:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz
    constants: {watts_per_tflops: 10.7}
  MI100:
    source: latencies.tsv
    constants: {vector_share: 0.897, softmax_share: 0.739, padding: 0.597, watts_per_tflops: 11.9}
  MI210:
    source: latencies.tsv
    constants: {vector_share: 0.861, stream_share: 1.0, norm_share: 1.0, softmax_share: 0.772, padding: 0.573, watts_per_tflops: 12.3}
  MI250:
    source: latencies.tsv
    constants: {vector_share: 0.908, stream_share: 1.0, norm_share: 1.0, softmax_share: 0.778, padding: 0.578, watts_per_tflops: 11.8}
  MI300X:
    source: kineto/diffusion-compiled-mi300.json.gz, kineto/norms-mi300.json.gz, kineto/qwen-mi300.json.gz, kineto/resnet18-train-mi300.json.gz,
      kineto/triton-mi300.json.gz, pairs/bert-mi300.json.gz, pairs/vit-mi300.json.gz, serving/sglang-prefill.json.gz
    constants: {stream_share: 0.743, softmax_share: 0.814, watts_per_tflops: 13.5}
  H100 SXM:
    source: kineto/bert-h100.json.gz, kineto/qwen-h100.json.gz, pairs/vit-h100.json.gz, runs/decode-attention.tsv.gz,
      runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz, runs/resnet50.tsv
    constants: {norm_share: 0.76, watts_per_tflops: 9.9}
  H200 SXM:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz
    constants: {watts_per_tflops: 10.9}
  P100 PCIe 16GB:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {vector_share: 0.759, stream_share: 0.746, norm_share: 0.785, softmax_share: 0.725, padding: 0.816}
  P4:
    source: op-latencies.tsv.gz
    constants: {vector_share: 0.805, softmax_share: 0.841, padding: 0.954}
  RTX PRO 6000 Server:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz
    constants: {watts_per_tflops: 13.4}
  T4:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {vector_share: 0.701, stream_share: 0.748, softmax_share: 0.968, padding: 0.648, watts_per_tflops: 14.2}
  V100 PCIe:
    source: op-latencies.tsv.gz
    constants: {vector_share: 0.967, stream_share: 0.921, norm_share: 0.916, softmax_share: 0.986, padding: 0.364}
  V100 SXM2:
    source: kineto/resnet50-workers4-v100.json.gz, nvprof/language-model.sql, runs/resnet50.tsv
    constants: {vector_share: 0.795}
