# FLOPs per clock and SM, by NVIDIA compute capability, for a GPU that devices.yaml doesn't list but whose
# trace records its SM count and clock. A test checks them against published peaks. The first match wins.
#
# Products of capability 7.5, 8.6, 8.9, 9.0 and 12.0 differ twofold or more in their tensor cores' rate (L40 and
# L40S, H20 and H100), so only product lines in which all agree get a matrix rate.
- {capabilities: ["5.0", "5.2", "6.1"], vector: {float64: 8, float32: 256}}
- {capabilities: ["6.0"], vector: {float64: 64, float32: 128, float16: 256}}
- {capabilities: ["7.0"], vector: {float64: 64, float32: 128, float16: 256}, matrix: {float16: 1024}}
- capabilities: ["7.5"]
  names: Quadro RTX|\bT4G?\b
  vector: {float64: 4, float32: 128}
  matrix: {float16: 1024, int8: 2048}
- {capabilities: ["7.5"], vector: {float64: 4, float32: 128}}
- capabilities: ["8.0"]
  vector: {float64: 64, float32: 128}
  matrix: {float64: 128, tf32: 1024, float16: 2048, bfloat16: 2048, int8: 4096}
- capabilities: ["8.6"]
  names: GeForce RTX
  vector: {float64: 4, float32: 256}
  matrix: {tf32: 256, float16: 512, bfloat16: 512, int8: 2048}
- capabilities: ["8.6"]
  names: RTX A\d
  vector: {float64: 4, float32: 256}
  matrix: {tf32: 512, float16: 1024, bfloat16: 1024, int8: 2048}
- capabilities: ["12.0"]
  names: GeForce RTX
  vector: {float64: 4, float32: 256}
  matrix: {tf32: 256, float16: 512, bfloat16: 512, float8: 1024, int8: 2048, float4: 4096}
- capabilities: ["12.0"]
  names: RTX PRO \d+ Blackwell
  vector: {float64: 4, float32: 256}
  matrix: {tf32: 512, float16: 1024, bfloat16: 1024, float8: 2048, int8: 2048, float4: 4096}
- capabilities: ["8.9"]
  names: GeForce RTX
  vector: {float64: 4, float32: 256}
  matrix: {tf32: 256, float16: 512, bfloat16: 512, float8: 1024, int8: 2048}
- capabilities: ["8.9"]
  names: Ada Generation
  vector: {float64: 4, float32: 256}
  matrix: {tf32: 512, float16: 1024, bfloat16: 1024, float8: 2048, int8: 2048}
- {capabilities: ["8.6", "8.9", "12.0"], vector: {float64: 4, float32: 256}}
- capabilities: ["9.0"]
  names: H[12]00
  vector: {float64: 128, float32: 256}
  matrix: {float64: 256, tf32: 2048, float16: 4096, bfloat16: 4096, float8: 8192, int8: 8192}
- {capabilities: ["8.7", "9.0", "10.0", "10.3", "11.0", "12.1"], vector: {float32: 256}}
