# Constants of a model of time (docs/accuracy.md). tools/fit_attainable.py writes this file.
# A family lists what differs from the common constants, and a device what differs from its family's.
# Sources are files of the corpus.
common:
  source: all those below
  constants: {throttling: 0.609, reread_from: 0.068, other_share: 0.404, conv_share: 0.822, vector_conv_share: 0.789,
    few_channels: 0.659, converted_per_ns: 1.18, batch_norm_share: 0.653, pooled_per_ns: 1.38, unpooled_per_ns: 0.484,
    portable_flops_per_ns: 2840.0, winograd_gain: 2.86, native_per_ns: 1.88, native_few_channels: 0.289, timer_us: 24.0,
    linear_timer_us: 5.76, floor_us: 2.08, row_floor_us: 3.96, reduction_share: 0.595, indexed_per_ns: 3.17, normalised_per_ns: 1.28,
    overlap: 1.37, cache_gain: 0.255, reread: 0.857, watts_per_tflops: 13.3, matrix_power: 0.0793, sustained_power: 1.46,
    waves: 0.244, vector_ramp: 3.96, depth_us: 2.62, depth_growth: 0.401, depth_crowding: 0.0857, matrix_floor_us: 1.83,
    matrix_padding: 0.416, matrix_waves: 0.231, matrix_ramp: 130.0, matrix_overlap: 1.57, matrix_operand_share: 0.758,
    matrix_cache_gain: 0.0687, float8_floor_us: 4.68, float8_padding: 1.04, float8_waves: 0.61, float8_ramp: 670.0,
    float8_overlap: 3.91, float8_operand_share: 0.775, float8_cache_gain: 0.134, float8_share: 0.971, float8_depth_us: 0.922,
    float8_scaling_bytes: 1.77, float4_floor_us: 6.48, float4_padding: 1.04, float4_waves: 0.403, float4_ramp: 295.0,
    float4_overlap: 2.89, float4_operand_share: 0.785, float4_cache_gain: 0.466, float4_share: 0.693, float4_depth_us: 1.34,
    float4_scaling_bytes: 0.513, experts_floor_us: 11.6, experts_share: 0.54, experts_operand_share: 0.884, attention_floor_us: 11.0,
    attention_share: 0.7, script_backward_share: 0.8, attention_operand_share: 0.965, attention_cache_gain: 0.424,
    attention_ramp: 157.0, softmax_width: 44.9, attention_depth_us: 32.2, attention_depth_growth: 0.931, attention_block_us: 2.39,
    attention_overlap: 0.658, decode_floor_us: 11.0, decode_share: 0.858, decode_depth_us: 3.32, decode_depth_growth: 0.426,
    decode_block_us: 2.46, decode_keys_us: 4.24, decode_overlap: 1.09, float8_passes: 3.47, float4_passes: 0.865,
    cache_passes: 4.07, query_passes: 0.696, vector_share: 0.859, stream_share: 0.853, norm_share: 0.844, softmax_share: 0.855,
    padding: 0.675, product_floor_us: 3.0, matrix_share: 0.92, backward_share: 0.8}
families:
  Ada:
    source: latencies.tsv, op-latencies.tsv.gz, runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz,
      runs/products.tsv.gz, runs/resnet50.tsv
    constants: {floor_us: 2.0, row_floor_us: 3.83, reduction_share: 0.732, indexed_per_ns: 3.19, normalised_per_ns: 1.42,
      overlap: 1.34, cache_gain: 0.288, reread: 0.638, watts_per_tflops: 15.2, matrix_power: 0.106, sustained_power: 1.58,
      waves: 0.185, vector_ramp: 3.99, depth_us: 3.07, depth_growth: 0.295, depth_crowding: 0.0721, matrix_floor_us: 0.998,
      matrix_padding: 0.424, matrix_waves: 0.207, matrix_ramp: 108.0, matrix_overlap: 2.49, matrix_operand_share: 0.798,
      matrix_cache_gain: 0.104, float8_floor_us: 3.86, float8_padding: 0.917, float8_waves: 0.629, float8_ramp: 1080.0,
      float8_overlap: 4.94, float8_operand_share: 0.7, float8_cache_gain: 0.166, float8_share: 1.0, float8_depth_us: 1.19,
      float8_scaling_bytes: 1.83, experts_floor_us: 10.1, experts_share: 0.739, experts_operand_share: 0.84, attention_floor_us: 7.45,
      attention_share: 0.737, attention_operand_share: 1.0, attention_cache_gain: 1.03, attention_ramp: 95.9, softmax_width: 36.2,
      attention_depth_us: 35.5, attention_depth_growth: 1.08, attention_block_us: 2.24, attention_overlap: 0.857,
      decode_floor_us: 9.87, decode_share: 0.771, decode_depth_us: 3.29, decode_depth_growth: 0.406, decode_block_us: 2.27,
      decode_keys_us: 3.99, decode_overlap: 1.23, float8_passes: 1.83, cache_passes: 2.09, query_passes: 0.337,
      vector_share: 1.0, stream_share: 0.845, norm_share: 0.832, softmax_share: 0.888, padding: 0.824}
  Ampere:
    source: latencies.tsv, nsys/transformer-train-a100.sqlite, nsys/unet-pyprof-markers.sqlite, op-latencies.tsv.gz,
      runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/llama-torchtitan.tsv, runs/mpt-fsdp.tsv, runs/prefill-attention.tsv.gz,
      runs/products.tsv.gz, runs/resnet50.tsv
    constants: {row_floor_us: 4.41, reduction_share: 0.57, indexed_per_ns: 3.64, normalised_per_ns: 1.17, cache_gain: 0.277,
      reread: 0.959, watts_per_tflops: 15.2, matrix_power: 0.0859, sustained_power: 1.39, waves: 0.318, vector_ramp: 3.84,
      depth_us: 3.28, depth_growth: 0.354, depth_crowding: 0.088, matrix_floor_us: 2.79, matrix_padding: 0.408,
      matrix_ramp: 145.0, matrix_overlap: 1.13, matrix_operand_share: 0.725, matrix_cache_gain: 0.0601, experts_floor_us: 12.1,
      experts_share: 0.413, experts_operand_share: 0.862, attention_floor_us: 10.9, attention_share: 0.674, script_backward_share: 0.873,
      attention_operand_share: 1.0, attention_cache_gain: 0.274, attention_ramp: 139.0, softmax_width: 49.7, attention_depth_us: 48.2,
      attention_depth_growth: 1.24, attention_block_us: 2.17, attention_overlap: 0.507, decode_floor_us: 17.4, decode_share: 0.737,
      decode_depth_us: 3.44, decode_depth_growth: 0.632, decode_block_us: 3.82, decode_keys_us: 4.11, decode_overlap: 0.814,
      cache_passes: 4.51, vector_share: 0.925, stream_share: 0.911, norm_share: 0.923, softmax_share: 0.95, padding: 0.943}
  Blackwell:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz,
      runs/resnet50.tsv
    constants: {floor_us: 2.02, row_floor_us: 3.77, normalised_per_ns: 1.11, overlap: 1.28, cache_gain: 0.251, watts_per_tflops: 9.86,
      matrix_power: 0.0589, sustained_power: 1.39, depth_us: 1.69, depth_growth: 0.615, depth_crowding: 0.0694,
      matrix_floor_us: 1.73, matrix_padding: 0.436, matrix_waves: 0.184, matrix_ramp: 120.0, matrix_overlap: 1.35,
      matrix_cache_gain: 0.0513, float8_floor_us: 5.48, float8_padding: 1.11, float8_ramp: 839.0, float8_overlap: 2.87,
      float8_operand_share: 0.727, float8_cache_gain: 0.116, float8_share: 1.0, float8_depth_us: 0.636, float8_scaling_bytes: 3.4,
      float4_floor_us: 6.65, float4_padding: 1.07, float4_waves: 0.354, float4_ramp: 392.0, float4_overlap: 2.08,
      float4_operand_share: 0.63, float4_cache_gain: 0.433, float4_share: 0.594, float4_depth_us: 0.585, float4_scaling_bytes: 0.738,
      experts_floor_us: 9.08, experts_share: 0.596, experts_operand_share: 0.912, attention_share: 0.747, attention_operand_share: 0.936,
      attention_cache_gain: 0.309, attention_ramp: 179.0, softmax_width: 81.8, attention_depth_us: 21.1, attention_depth_growth: 0.997,
      attention_block_us: 3.1, attention_overlap: 0.553, decode_floor_us: 9.12, decode_depth_us: 1.69, decode_depth_growth: 0.508,
      decode_block_us: 1.24, decode_keys_us: 2.02, decode_overlap: 1.46, float8_passes: 8.92, float4_passes: 1.51,
      cache_passes: 9.48, query_passes: 1.28, stream_share: 0.953}
  CDNA:
    source: latencies.tsv
    constants: {floor_us: 2.15, row_floor_us: 4.03, reduction_share: 0.573, indexed_per_ns: 3.38, overlap: 1.57,
      cache_gain: 0.248, reread: 1.14, watts_per_tflops: 13.1, waves: 0.247, vector_ramp: 3.76, vector_share: 0.883,
      stream_share: 0.995, norm_share: 0.993, softmax_share: 0.753, padding: 0.574}
  CDNA 3:
    source: kineto/diffusion-compiled-mi300.json.gz, kineto/norms-mi300.json.gz, kineto/qwen-mi300.json.gz, kineto/resnet18-train-mi300.json.gz,
      kineto/triton-mi300.json.gz, pairs/bert-mi300.json.gz, pairs/vit-mi300.json.gz, serving/sglang-prefill.json.gz
    constants: {floor_us: 3.64, row_floor_us: 4.26, reduction_share: 0.657, overlap: 1.05, cache_gain: 0.206, reread: 0.844,
      watts_per_tflops: 14.2, matrix_power: 0.0849, sustained_power: 1.57, depth_us: 3.08, depth_growth: 0.385,
      depth_crowding: 0.0974, matrix_floor_us: 2.69, matrix_padding: 0.369, matrix_waves: 0.367, matrix_overlap: 1.19,
      matrix_operand_share: 0.547, matrix_cache_gain: 0.0674, attention_floor_us: 21.0, attention_share: 0.603,
      attention_operand_share: 0.933, attention_cache_gain: 0.421, attention_ramp: 200.0, softmax_width: 37.4, attention_depth_us: 40.3,
      attention_depth_growth: 0.711, attention_block_us: 2.45, attention_overlap: 0.595, stream_share: 0.749, softmax_share: 0.799}
  Hopper:
    source: kineto/bert-h100.json.gz, kineto/qwen-h100.json.gz, pairs/vit-h100.json.gz, runs/decode-attention.tsv.gz,
      runs/experts.tsv.gz, runs/llama-torchtitan.tsv, runs/mpt-fsdp.tsv, runs/prefill-attention.tsv.gz, runs/products.tsv.gz,
      runs/resnet50.tsv
    constants: {floor_us: 1.61, row_floor_us: 3.22, reduction_share: 0.742, indexed_per_ns: 2.83, normalised_per_ns: 1.53,
      overlap: 1.39, cache_gain: 0.257, reread: 0.894, watts_per_tflops: 11.1, matrix_power: 0.0665, sustained_power: 1.42,
      depth_us: 2.38, depth_growth: 0.482, depth_crowding: 0.0959, matrix_floor_us: 2.2, matrix_padding: 0.413,
      matrix_waves: 0.197, matrix_ramp: 142.0, matrix_overlap: 1.63, matrix_operand_share: 0.85, matrix_cache_gain: 0.0613,
      float8_floor_us: 4.94, float8_padding: 1.22, float8_waves: 0.745, float8_ramp: 852.0, float8_overlap: 4.4,
      float8_operand_share: 0.77, float8_cache_gain: 0.119, float8_share: 0.888, float8_depth_us: 0.752, float8_scaling_bytes: 1.69,
      experts_floor_us: 15.1, experts_share: 0.486, experts_operand_share: 0.866, attention_floor_us: 12.2, attention_share: 0.769,
      script_backward_share: 0.579, attention_operand_share: 1.0, attention_cache_gain: 0.365, attention_ramp: 305.0,
      softmax_width: 41.2, attention_depth_us: 21.3, attention_depth_growth: 0.66, attention_block_us: 2.37, attention_overlap: 0.75,
      decode_floor_us: 10.4, decode_share: 1.0, decode_depth_us: 5.28, decode_depth_growth: 0.272, decode_block_us: 3.58,
      decode_keys_us: 10.3, decode_overlap: 0.9, float8_passes: 4.36, cache_passes: 6.46, query_passes: 1.48, stream_share: 0.848,
      norm_share: 0.691, softmax_share: 0.795}
  Pascal:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {row_floor_us: 4.0, indexed_per_ns: 3.07, overlap: 1.63, reread: 1.01, watts_per_tflops: 12.5, waves: 0.264,
      vector_ramp: 3.49, vector_share: 0.788, stream_share: 0.755, norm_share: 0.79, softmax_share: 0.782, padding: 0.865}
  RTX Blackwell:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz
    constants: {floor_us: 2.1, row_floor_us: 4.04, reduction_share: 0.58, overlap: 1.4, watts_per_tflops: 14.3,
      matrix_power: 0.0854, depth_us: 2.66, depth_growth: 0.339, depth_crowding: 0.0997, matrix_floor_us: 1.32,
      matrix_padding: 0.44, matrix_waves: 0.258, matrix_ramp: 126.0, matrix_overlap: 2.02, matrix_operand_share: 0.921,
      matrix_cache_gain: 0.0748, float8_floor_us: 4.56, float8_padding: 0.953, float8_waves: 0.518, float8_ramp: 300.0,
      float8_overlap: 4.2, float8_operand_share: 0.917, float8_cache_gain: 0.149, float8_share: 1.01, float8_depth_us: 1.32,
      float8_scaling_bytes: 0.918, float4_floor_us: 6.4, float4_padding: 1.01, float4_waves: 0.482, float4_ramp: 210.0,
      float4_overlap: 4.27, float4_operand_share: 0.988, float4_cache_gain: 0.514, float4_share: 0.807, float4_depth_us: 3.43,
      float4_scaling_bytes: 0.363, experts_floor_us: 13.0, experts_share: 0.487, experts_operand_share: 0.958, attention_floor_us: 8.16,
      attention_share: 0.685, attention_operand_share: 1.0, attention_cache_gain: 0.569, attention_ramp: 105.0,
      softmax_width: 35.6, attention_depth_us: 40.9, attention_depth_growth: 1.09, attention_block_us: 2.03, attention_overlap: 0.7,
      decode_floor_us: 10.4, decode_share: 0.951, decode_depth_us: 3.74, decode_depth_growth: 0.401, decode_block_us: 2.51,
      decode_keys_us: 3.92, decode_overlap: 1.17, float8_passes: 2.09, float4_passes: 0.453, cache_passes: 2.04,
      query_passes: 0.346}
  Turing:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {row_floor_us: 3.9, indexed_per_ns: 3.12, overlap: 1.25, reread: 0.876, watts_per_tflops: 15.0, waves: 0.227,
      vector_ramp: 4.04, vector_share: 0.705, stream_share: 0.756, norm_share: 0.836, softmax_share: 0.955, padding: 0.642}
  Volta:
    source: kineto/resnet50-workers4-v100.json.gz, nvprof/language-model.sql, op-latencies.tsv.gz, runs/resnet50.tsv
    constants: {floor_us: 1.57, row_floor_us: 4.51, reduction_share: 0.378, indexed_per_ns: 3.13, normalised_per_ns: 1.12,
      overlap: 1.43, reread: 0.68, watts_per_tflops: 13.1, matrix_power: 0.0801, sustained_power: 1.48, waves: 0.231,
      vector_ramp: 4.08, depth_us: 2.64, depth_growth: 0.398, matrix_padding: 0.427, matrix_ramp: 151.0, vector_share: 0.878,
      stream_share: 0.913, norm_share: 0.908, softmax_share: 0.974, padding: 0.381}
devices:
  A10:
    source: runs/resnet50.tsv
    constants: {stream_share: 0.798}
  L4:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {stream_share: 0.799, padding: 0.841}
  L40S:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz
    constants: {}
  RTX 4090:
    source: runs/resnet50.tsv
    constants: {stream_share: 0.931}
  RTX A6000:
    source: runs/resnet50.tsv
    constants: {stream_share: 0.858}
  A100 PCIe 40GB:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {vector_share: 0.913, stream_share: 0.894, norm_share: 0.947, softmax_share: 1.0, padding: 0.902}
  A100 PCIe 80GB:
    source: runs/resnet50.tsv
    constants: {stream_share: 0.936}
  A100 SXM4 40GB:
    source: nsys/transformer-train-a100.sqlite, nsys/unet-pyprof-markers.sqlite
    constants: {vector_share: 0.944, stream_share: 0.873, padding: 1.02}
  A100 SXM4 80GB:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/llama-torchtitan.tsv, runs/mpt-fsdp.tsv, runs/prefill-attention.tsv.gz,
      runs/products.tsv.gz, runs/resnet50.tsv
    constants: {stream_share: 0.948, norm_share: 0.908, softmax_share: 0.911}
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
    constants: {vector_share: 0.898, softmax_share: 0.727, padding: 0.585}
  MI210:
    source: latencies.tsv
    constants: {vector_share: 0.845, stream_share: 1.0, norm_share: 1.0, softmax_share: 0.758, padding: 0.562}
  MI250:
    source: latencies.tsv
    constants: {vector_share: 0.909, stream_share: 1.0, norm_share: 1.0, softmax_share: 0.766, padding: 0.567}
  MI300X:
    source: kineto/diffusion-compiled-mi300.json.gz, kineto/norms-mi300.json.gz, kineto/qwen-mi300.json.gz, kineto/resnet18-train-mi300.json.gz,
      kineto/triton-mi300.json.gz, pairs/bert-mi300.json.gz, pairs/vit-mi300.json.gz, serving/sglang-prefill.json.gz
    constants: {stream_share: 0.739, softmax_share: 0.794}
  H100 96GB HBM2e 2.4TB/s 500W:
    source: runs/llama-torchtitan.tsv
    constants: {stream_share: 0.853}
  H100 SXM:
    source: kineto/bert-h100.json.gz, kineto/qwen-h100.json.gz, pairs/vit-h100.json.gz, runs/decode-attention.tsv.gz,
      runs/experts.tsv.gz, runs/mpt-fsdp.tsv, runs/prefill-attention.tsv.gz, runs/products.tsv.gz, runs/resnet50.tsv
    constants: {stream_share: 0.843, norm_share: 0.677, softmax_share: 0.789}
  H200 SXM:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz
    constants: {}
  P100 PCIe 16GB:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {vector_share: 0.759, stream_share: 0.746, norm_share: 0.782, softmax_share: 0.724, padding: 0.811}
  P4:
    source: op-latencies.tsv.gz
    constants: {vector_share: 0.811, softmax_share: 0.837, padding: 0.946}
  RTX PRO 6000 Server:
    source: runs/decode-attention.tsv.gz, runs/experts.tsv.gz, runs/prefill-attention.tsv.gz, runs/products.tsv.gz
    constants: {}
  T4:
    source: latencies.tsv, op-latencies.tsv.gz
    constants: {vector_share: 0.691, stream_share: 0.747, softmax_share: 0.966, padding: 0.639}
  V100 PCIe:
    source: op-latencies.tsv.gz
    constants: {vector_share: 0.97, stream_share: 0.92, norm_share: 0.914, softmax_share: 0.984, padding: 0.36}
  V100 SXM2:
    source: kineto/resnet50-workers4-v100.json.gz, nvprof/language-model.sql, runs/resnet50.tsv
    constants: {vector_share: 0.797}
