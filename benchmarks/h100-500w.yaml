version: 3
devices:
  - name: H100 96GB HBM2e 2.4TB/s 500W
    compute_capability: "9.0"
    sm_count: 132
    memory_gb: 96
    watts: 500
    gb_per_s: 2400
    vector_tflops: {float64: 33.5, float32: 66.9}
    matrix_tflops: {float64: 66.9, tf32: 494.7, float16: 989.4, bfloat16: 989.4, float8: 1978.9, int8: 1978.9}
    links: {host_gb_per_s: 64, peer_gb_per_s: 450, gpus_per_node: 8, network_gbit_per_s: 3200}
    source: torchtitan's benchmark pages, for memory, power and network; the peak rates are the H100 SXM's
