# GPUs that share their constants in attainable.yaml, by maker and compute capability.
# `cache_mb` is the last-level cache of the family's usual member. These sizes have no cited source.
- {name: Pascal, maker: NVIDIA, capabilities: ["5.0", "5.2", "6.0", "6.1"], cache_mb: 4}
- {name: Volta, maker: NVIDIA, capabilities: ["7.0"], cache_mb: 6}
- {name: Turing, maker: NVIDIA, capabilities: ["7.5"], cache_mb: 4}
- {name: Ampere, maker: NVIDIA, capabilities: ["8.0"], cache_mb: 40}
- {name: Ada, maker: NVIDIA, capabilities: ["8.6", "8.7"], cache_mb: 6}  # Ampere by name, but with Ada's SM and memory
- {name: Ada, maker: NVIDIA, capabilities: ["8.9"], cache_mb: 48}
- {name: RTX Blackwell, maker: NVIDIA, capabilities: ["12.0", "12.1"], cache_mb: 48}
- {name: Hopper, maker: NVIDIA, capabilities: ["9.0"], cache_mb: 50}
- {name: Blackwell, maker: NVIDIA, capabilities: ["10.0", "10.3"], cache_mb: 126}
- {name: CDNA, maker: AMD, capabilities: ["9.0"], cache_mb: 8}
- {name: CDNA 3, maker: AMD, capabilities: ["9.4", "9.5"], cache_mb: 256}
