# Dense peak rates, in the format of a --device file (docs/devices.md). Matrix rates are with float32
# accumulation, which is what PyTorch uses; on GeForce cards float16 accumulation doubles them.
# AMD's figures are the vendor's, or PyTorch's copy of its data sheets. NVIDIA's are second-hand.
#
# Sources:
#   ROCm            github.com/ROCm/ROCm, docs/conceptual/gpu-arch/mi100.md, mi250.md and mi300.md
#   PyTorch         torch/_inductor/analysis/device_info.py
#   Lightning       github.com/Lightning-AI/pytorch-lightning@0099032, src/lightning/fabric/utilities/throughput.py
#   gpu-specs       github.com/winston-zhang-orz/gpu-specs@097f0fb, specs.md
#   gpumap          github.com/lamonoai/gpumap@8d5e174, nvidia/GPU.md
#   ml-engineering  github.com/stas00/ml-engineering, compute/accelerator/README.md
#   torchtitan      github.com/pytorch/torchtitan@030cd95, torchtitan/tools/utils.py
#   nsys-ai         github.com/GindaChen/nsys-ai@ab196ea, src/nsys_ai/hardware.py
#   Lockwood        glennklockwood.com/garden/processors
#   RTX whitepaper  NVIDIA's RTX Blackwell whitepaper, table 3, as others quote it
#   RTX PRO whitepaper  its counterpart for the RTX PRO cards, table 4, as others quote it
#   H100 table      NVIDIA's H100 product table, as others quote it; likewise H200 table and A10G sheet
#   gpu-datasheet   github.com/astroC86/gpu-datasheet, README.md
#   KPU tables      github.com/stillwater-sc/KPU-Simulator, docs/external-knowledge/rtx_30_series_specs_table.md and kin
#   CYBIRD          github.com/CYBIRD-D/How-to-Choose-your-LLM-Model-for-translation@5237907, Nvidia_GPU_Specification.md
#   driver list     the names and PCI ids of the GPUs that NVIDIA's Linux driver supports
# Where a source starts with a boost clock, the rates are that times the SMs and architectures.yaml's figures.
# `watts` (the default power limit) and `memory_gb` have no cited source. Cards sold in two sizes have no size.
# Nor have `links`. They are those of the maker's own server, or of a PCIe slot without an NVLink bridge.
version: 3
devices:
  - name: P100 PCIe 12GB
    # No trustworthy bandwidth was found.
    device_names: [Tesla P100-PCIE-12GB]
    compute_capability: "6.0"
    sm_count: 56
    memory_gb: 12
    watts: 250
    vector_tflops: {float64: 4.7, float32: 9.3, float16: 18.7}
    links: {host_gb_per_s: 16}
    source: tech4gamers.com
  - name: P100 PCIe 16GB
    device_names: [Tesla P100-PCIE-16GB]
    compute_capability: "6.0"
    sm_count: 56
    memory_gb: 16
    watts: 250
    gb_per_s: 732
    vector_tflops: {float64: 4.7, float32: 9.3, float16: 18.7}
    links: {host_gb_per_s: 16}
    source: tech4gamers.com, sysrqmts.com
  - name: P100 SXM2
    device_names: [Tesla P100-SXM2-16GB]
    compute_capability: "6.0"
    sm_count: 56
    memory_gb: 16
    watts: 300
    gb_per_s: 732
    vector_tflops: {float64: 5.3, float32: 10.6, float16: 21.2}
    links: {host_gb_per_s: 16, peer_gb_per_s: 80, network_gbit_per_s: 400}
    source: tech4gamers.com, sysrqmts.com
  - name: V100 PCIe
    device_names: [Tesla V100-PCIE-16GB, Tesla V100-PCIE-32GB]
    compute_capability: "7.0"
    sm_count: 80
    watts: 250
    gb_per_s: 900
    vector_tflops: {float64: 7, float32: 14, float16: 28.3}
    matrix_tflops: {float16: 112}
    links: {host_gb_per_s: 16}
    source: Lightning, gpu-specs
  - name: V100 SXM2
    # DGXS is the DGX Station's board, which NVIDIA's white paper describes as the V100 with NVLink.
    device_names: [Tesla V100-SXM2-16GB, Tesla V100-SXM2-32GB, Tesla V100-DGXS-16GB, Tesla V100-DGXS-32GB]
    compute_capability: "7.0"
    sm_count: 80
    watts: 300
    gb_per_s: 900
    vector_tflops: {float64: 7.8, float32: 15.7, float16: 31.3}
    matrix_tflops: {float16: 125}
    links: {host_gb_per_s: 16, peer_gb_per_s: 150, network_gbit_per_s: 400}
    source: Lightning, gpu-specs
  - name: V100S PCIe
    device_names: [Tesla V100S-PCIE-32GB]
    compute_capability: "7.0"
    sm_count: 80
    memory_gb: 32
    watts: 250
    gb_per_s: 1134
    vector_tflops: {float64: 8.2, float32: 16.4, float16: 32.8}
    matrix_tflops: {float16: 130}
    links: {host_gb_per_s: 16}
    source: Lightning, gpu-specs
  - name: T4
    device_names: [Tesla T4]
    compute_capability: "7.5"
    sm_count: 40
    memory_gb: 16
    watts: 70
    gb_per_s: 320
    vector_tflops: {float64: 0.254, float32: 8.1}
    matrix_tflops: {float16: 65, int8: 130}
    links: {host_gb_per_s: 16}
    source: Lightning, gpu-specs, nsys-ai, sysrqmts.com
  - name: A100 PCIe 40GB
    device_names: [NVIDIA A100-PCIE-40GB, A100-PCIE-40GB]
    compute_capability: "8.0"
    sm_count: 108
    memory_gb: 40
    watts: 250
    gb_per_s: 1555
    vector_tflops: {float64: 9.7, float32: 19.5}
    matrix_tflops: {float64: 19.5, tf32: 156, float16: 312, bfloat16: 312, int8: 624}
    links: {host_gb_per_s: 32}
    source: gpu-specs, gpumap
  - name: A100 PCIe 80GB
    device_names: [NVIDIA A100 80GB PCIe, A100 80GB PCIe]
    compute_capability: "8.0"
    sm_count: 108
    memory_gb: 80
    watts: 300
    gb_per_s: 1935
    vector_tflops: {float64: 9.7, float32: 19.5}
    matrix_tflops: {float64: 19.5, tf32: 156, float16: 312, bfloat16: 312, int8: 624}
    links: {host_gb_per_s: 32}
    source: gpu-specs, gpumap, ml-engineering
  - name: A100 SXM4 40GB
    device_names: [NVIDIA A100-SXM4-40GB, A100-SXM4-40GB, NVIDIA A100-PG509-200]
    compute_capability: "8.0"
    sm_count: 108
    memory_gb: 40
    watts: 400
    gb_per_s: 1555
    vector_tflops: {float64: 9.7, float32: 19.5}
    matrix_tflops: {float64: 19.5, tf32: 156, float16: 312, bfloat16: 312, int8: 624}
    links: {host_gb_per_s: 32, peer_gb_per_s: 300, network_gbit_per_s: 1600}
    source: Lightning, gpu-specs, ml-engineering, driver list
  - name: A100 SXM4 80GB
    device_names: [NVIDIA A100-SXM4-80GB, A100-SXM4-80GB, NVIDIA PG509-210, NVIDIA A100-PG509-210]
    compute_capability: "8.0"
    sm_count: 108
    memory_gb: 80
    watts: 400
    gb_per_s: 2039
    vector_tflops: {float64: 9.7, float32: 19.5}
    matrix_tflops: {float64: 19.5, tf32: 156, float16: 312, bfloat16: 312, int8: 624}
    links: {host_gb_per_s: 32, peer_gb_per_s: 300, network_gbit_per_s: 1600}
    source: Lightning, gpu-specs, ml-engineering, PyTorch, driver list
  - name: A800 40GB
    # An A800 is an A100 with slower NVLink; the 80 GB cards have their A100's bandwidth.
    device_names: [NVIDIA A800-SXM4-40GB, NVIDIA A800 40GB Active, NVIDIA A800 40GB PCIe]
    compute_capability: "8.0"
    sm_count: 108
    memory_gb: 40
    watts: 250
    gb_per_s: 1555
    vector_tflops: {float64: 9.7, float32: 19.5}
    matrix_tflops: {float64: 19.5, tf32: 156, float16: 312, bfloat16: 312, int8: 624}
    links: {host_gb_per_s: 32}
    source: gpumap, driver list
  - name: A800 PCIe 80GB
    device_names: [NVIDIA A800 80GB PCIe]
    compute_capability: "8.0"
    sm_count: 108
    memory_gb: 80
    watts: 300
    gb_per_s: 1935
    vector_tflops: {float64: 9.7, float32: 19.5}
    matrix_tflops: {float64: 19.5, tf32: 156, float16: 312, bfloat16: 312, int8: 624}
    links: {host_gb_per_s: 32}
    source: gpumap
  - name: A800 SXM4 80GB
    device_names: [NVIDIA A800-SXM4-80GB]
    compute_capability: "8.0"
    sm_count: 108
    memory_gb: 80
    watts: 400
    gb_per_s: 2039
    vector_tflops: {float64: 9.7, float32: 19.5}
    matrix_tflops: {float64: 19.5, tf32: 156, float16: 312, bfloat16: 312, int8: 624}
    links: {host_gb_per_s: 32, peer_gb_per_s: 200, network_gbit_per_s: 800}
    source: gpumap, driver list
  - name: A30
    device_names: [NVIDIA A30]
    compute_capability: "8.0"
    sm_count: 56
    memory_gb: 24
    watts: 165
    gb_per_s: 933
    vector_tflops: {float64: 5.2, float32: 10.3}
    matrix_tflops: {float64: 10.3, tf32: 82.6, float16: 165, bfloat16: 165, int8: 330}
    links: {host_gb_per_s: 32}
    source: gpumap
  - name: A10
    device_names: [NVIDIA A10]
    compute_capability: "8.6"
    sm_count: 72
    memory_gb: 24
    watts: 150
    gb_per_s: 600
    vector_tflops: {float64: 0.488, float32: 31.2}
    matrix_tflops: {tf32: 62.5, float16: 125, bfloat16: 125, int8: 250}
    links: {host_gb_per_s: 32}
    source: gpu-specs, gpumap
  - name: A40
    device_names: [NVIDIA A40]
    compute_capability: "8.6"
    sm_count: 84
    memory_gb: 48
    watts: 300
    gb_per_s: 696
    vector_tflops: {float64: 0.585, float32: 37.4}
    matrix_tflops: {tf32: 74.8, float16: 149.7, bfloat16: 149.7, int8: 299.3}
    links: {host_gb_per_s: 32}
    source: Lightning, gpumap, hmc-tech.com
  - name: A10G
    # More SMs than the A10, with tensor cores half as fast.
    device_names: [NVIDIA A10G]
    compute_capability: "8.6"
    sm_count: 80
    memory_gb: 24
    watts: 300
    gb_per_s: 600
    vector_tflops: {float32: 35}
    matrix_tflops: {tf32: 35, float16: 70, bfloat16: 70}
    links: {host_gb_per_s: 32}
    source: A10G sheet, baseten.co
  - name: RTX 3050
    device_names: [NVIDIA GeForce RTX 3050]
    compute_capability: "8.6"
    sm_count: 20
    memory_gb: 8
    watts: 130
    gb_per_s: 224
    vector_tflops: {float64: 0.142, float32: 9.1}
    matrix_tflops: {tf32: 9.1, float16: 18.2, bfloat16: 18.2, int8: 72.8}
    links: {host_gb_per_s: 16}
    source: 1,777 MHz; KPU tables, CYBIRD
  - name: RTX 3060
    device_names: [NVIDIA GeForce RTX 3060]
    compute_capability: "8.6"
    sm_count: 28
    memory_gb: 12
    watts: 170
    gb_per_s: 360
    vector_tflops: {float64: 0.199, float32: 12.7}
    matrix_tflops: {tf32: 12.7, float16: 25.5, bfloat16: 25.5, int8: 102}
    links: {host_gb_per_s: 32}
    source: 1,777 MHz; KPU tables, CYBIRD
  - name: RTX 3060 8GB
    device_names: [NVIDIA GeForce RTX 3060]
    compute_capability: "8.6"
    sm_count: 28
    memory_gb: 8
    watts: 170
    gb_per_s: 240
    vector_tflops: {float64: 0.199, float32: 12.7}
    matrix_tflops: {tf32: 12.7, float16: 25.5, bfloat16: 25.5, int8: 102}
    links: {host_gb_per_s: 32}
    source: 1,777 MHz; KPU tables, CYBIRD
  - name: RTX 3060 Ti
    # Cards with GDDR6X have the same name, and 608 GB/s.
    device_names: [NVIDIA GeForce RTX 3060 Ti]
    compute_capability: "8.6"
    sm_count: 38
    memory_gb: 8
    watts: 200
    gb_per_s: 448
    vector_tflops: {float64: 0.253, float32: 16.2}
    matrix_tflops: {tf32: 16.2, float16: 32.4, bfloat16: 32.4, int8: 130}
    links: {host_gb_per_s: 32}
    source: 1,665 MHz; KPU tables, CYBIRD
  - name: RTX 3070
    device_names: [NVIDIA GeForce RTX 3070]
    compute_capability: "8.6"
    sm_count: 46
    memory_gb: 8
    watts: 220
    gb_per_s: 448
    vector_tflops: {float64: 0.317, float32: 20.3}
    matrix_tflops: {tf32: 20.3, float16: 40.6, bfloat16: 40.6, int8: 163}
    links: {host_gb_per_s: 32}
    source: gpumap
  - name: RTX 3070 Ti
    device_names: [NVIDIA GeForce RTX 3070 Ti]
    compute_capability: "8.6"
    sm_count: 48
    memory_gb: 8
    watts: 290
    gb_per_s: 608
    vector_tflops: {float64: 0.34, float32: 21.7}
    matrix_tflops: {tf32: 21.7, float16: 43.5, bfloat16: 43.5, int8: 174}
    links: {host_gb_per_s: 32}
    source: 1,770 MHz; KPU tables, CYBIRD
  - name: RTX 3080 10GB
    device_names: [NVIDIA GeForce RTX 3080]
    compute_capability: "8.6"
    sm_count: 68
    memory_gb: 10
    watts: 320
    gb_per_s: 760
    vector_tflops: {float64: 0.465, float32: 29.8}
    matrix_tflops: {tf32: 29.8, float16: 59.5, bfloat16: 59.5, int8: 238}
    links: {host_gb_per_s: 32}
    source: gpumap
  - name: RTX 3080 12GB
    device_names: [NVIDIA GeForce RTX 3080]
    compute_capability: "8.6"
    sm_count: 70
    memory_gb: 12
    watts: 350
    gb_per_s: 912
    vector_tflops: {float64: 0.479, float32: 30.6}
    matrix_tflops: {tf32: 30.6, float16: 61.3, bfloat16: 61.3, int8: 245}
    links: {host_gb_per_s: 32}
    source: 1,710 MHz; KPU tables, CYBIRD
  - name: RTX 3080 Ti
    device_names: [NVIDIA GeForce RTX 3080 Ti]
    compute_capability: "8.6"
    sm_count: 80
    memory_gb: 12
    watts: 350
    gb_per_s: 912
    vector_tflops: {float64: 0.533, float32: 34.1}
    matrix_tflops: {tf32: 34.1, float16: 68.2, bfloat16: 68.2, int8: 273}
    links: {host_gb_per_s: 32}
    source: 1,665 MHz; KPU tables, CYBIRD
  - name: RTX 3090
    device_names: [NVIDIA GeForce RTX 3090, GeForce RTX 3090]
    compute_capability: "8.6"
    sm_count: 82
    memory_gb: 24
    watts: 350
    gb_per_s: 936
    vector_tflops: {float32: 35.6}
    matrix_tflops: {tf32: 35.6, float16: 71.2, bfloat16: 71.2, int8: 284}
    links: {host_gb_per_s: 32}
    source: Lightning, nsys-ai, RTX whitepaper
  - name: RTX 3090 Ti
    device_names: [NVIDIA GeForce RTX 3090 Ti]
    compute_capability: "8.6"
    sm_count: 84
    memory_gb: 24
    watts: 450
    gb_per_s: 1008
    vector_tflops: {float64: 0.625, float32: 40}
    matrix_tflops: {tf32: 40, float16: 80, bfloat16: 80, int8: 320}
    links: {host_gb_per_s: 32}
    source: gpumap
  - name: RTX A4000
    device_names: [NVIDIA RTX A4000]
    compute_capability: "8.6"
    sm_count: 48
    memory_gb: 16
    watts: 140
    gb_per_s: 448
    vector_tflops: {float64: 0.3, float32: 19.2}
    matrix_tflops: {tf32: 38, float16: 77, bfloat16: 77, int8: 153}
    links: {host_gb_per_s: 32}
    source: gpumap
  - name: RTX A4500
    device_names: [NVIDIA RTX A4500]
    compute_capability: "8.6"
    sm_count: 56
    memory_gb: 20
    watts: 200
    gb_per_s: 640
    vector_tflops: {float64: 0.37, float32: 23.7}
    matrix_tflops: {tf32: 47.3, float16: 94.6, bfloat16: 94.6, int8: 189}
    links: {host_gb_per_s: 32}
    source: gpumap
  - name: RTX A5000
    device_names: [NVIDIA RTX A5000]
    compute_capability: "8.6"
    sm_count: 64
    memory_gb: 24
    watts: 230
    gb_per_s: 768
    vector_tflops: {float64: 0.434, float32: 27.8}
    matrix_tflops: {tf32: 55.5, float16: 111, bfloat16: 111, int8: 222}
    links: {host_gb_per_s: 32}
    source: gpumap
  - name: RTX A6000
    device_names: [NVIDIA RTX A6000]
    compute_capability: "8.6"
    sm_count: 84
    memory_gb: 48
    watts: 300
    gb_per_s: 768
    vector_tflops: {float64: 0.605, float32: 38.7}
    matrix_tflops: {tf32: 77.4, float16: 154.8, bfloat16: 154.8, int8: 309.7}
    links: {host_gb_per_s: 32}
    source: Lightning, gpumap, torchtitan
  - name: L4
    device_names: [NVIDIA L4]
    compute_capability: "8.9"
    sm_count: 58
    memory_gb: 24
    watts: 72
    gb_per_s: 300
    vector_tflops: {float64: 0.473, float32: 30.3}
    matrix_tflops: {tf32: 60, float16: 121, bfloat16: 121, float8: 242, int8: 242}
    links: {host_gb_per_s: 32}
    source: Lightning, gpu-specs, gpumap
  - name: L40
    device_names: [NVIDIA L40]
    compute_capability: "8.9"
    sm_count: 142
    memory_gb: 48
    watts: 300
    gb_per_s: 864
    vector_tflops: {float64: 1.4, float32: 91}
    matrix_tflops: {tf32: 91, float16: 181, bfloat16: 181, float8: 362, int8: 362}
    links: {host_gb_per_s: 32}
    source: gpumap
  - name: L40S
    device_names: [NVIDIA L40S]
    compute_capability: "8.9"
    sm_count: 142
    memory_gb: 48
    watts: 350
    gb_per_s: 864
    vector_tflops: {float64: 1.4, float32: 91.6}
    matrix_tflops: {tf32: 183, float16: 362, bfloat16: 362, float8: 733, int8: 733}
    links: {host_gb_per_s: 32}
    source: gpu-specs, gpumap, ml-engineering, torchtitan
  - name: RTX 4000 Ada
    device_names: [NVIDIA RTX 4000 Ada Generation]
    compute_capability: "8.9"
    sm_count: 48
    memory_gb: 20
    watts: 130
    gb_per_s: 360
    vector_tflops: {float64: 0.418, float32: 27}
    matrix_tflops: {tf32: 53, float16: 107, bfloat16: 107, float8: 214, int8: 214}
    links: {host_gb_per_s: 32}
    source: gpumap
  - name: RTX 4060
    device_names: [NVIDIA GeForce RTX 4060]
    compute_capability: "8.9"
    sm_count: 24
    memory_gb: 8
    watts: 115
    gb_per_s: 272
    vector_tflops: {float64: 0.236, float32: 15.1}
    matrix_tflops: {tf32: 15.1, float16: 30.2, bfloat16: 30.2, float8: 60.5, int8: 121}
    links: {host_gb_per_s: 16}
    source: 2,460 MHz; KPU tables, CYBIRD
  - name: RTX 4060 Ti
    device_names: [NVIDIA GeForce RTX 4060 Ti]
    compute_capability: "8.9"
    sm_count: 34
    watts: 160
    gb_per_s: 288
    vector_tflops: {float64: 0.345, float32: 22.1}
    matrix_tflops: {tf32: 22.1, float16: 44.1, bfloat16: 44.1, float8: 88.3, int8: 177}
    links: {host_gb_per_s: 16}
    source: 2,535 MHz; KPU tables, CYBIRD
  - name: RTX 4070
    device_names: [NVIDIA GeForce RTX 4070]
    compute_capability: "8.9"
    sm_count: 46
    memory_gb: 12
    watts: 200
    gb_per_s: 504
    vector_tflops: {float64: 0.455, float32: 29.1}
    matrix_tflops: {tf32: 29.1, float16: 58, bfloat16: 58, float8: 117, int8: 233}
    links: {host_gb_per_s: 32}
    source: gpumap
  - name: RTX 4070 SUPER
    device_names: [NVIDIA GeForce RTX 4070 SUPER]
    compute_capability: "8.9"
    sm_count: 56
    memory_gb: 12
    watts: 220
    gb_per_s: 504
    vector_tflops: {float64: 0.554, float32: 35.5}
    matrix_tflops: {tf32: 35.5, float16: 71, bfloat16: 71, float8: 142, int8: 284}
    links: {host_gb_per_s: 32}
    source: 2,475 MHz; KPU tables, CYBIRD
  - name: RTX 4070 Ti
    device_names: [NVIDIA GeForce RTX 4070 Ti]
    compute_capability: "8.9"
    sm_count: 60
    memory_gb: 12
    watts: 285
    gb_per_s: 504
    vector_tflops: {float64: 0.626, float32: 40}
    matrix_tflops: {tf32: 40, float16: 80, bfloat16: 80, float8: 160, int8: 321}
    links: {host_gb_per_s: 32}
    source: gpumap
  - name: RTX 4070 Ti SUPER
    device_names: [NVIDIA GeForce RTX 4070 Ti SUPER]
    compute_capability: "8.9"
    sm_count: 66
    memory_gb: 16
    watts: 285
    gb_per_s: 672
    vector_tflops: {float64: 0.689, float32: 44.1}
    matrix_tflops: {tf32: 44.1, float16: 88.2, bfloat16: 88.2, float8: 176, int8: 353}
    links: {host_gb_per_s: 32}
    source: 2,610 MHz; KPU tables, CYBIRD
  - name: RTX 4080
    device_names: [NVIDIA GeForce RTX 4080]
    compute_capability: "8.9"
    sm_count: 76
    memory_gb: 16
    watts: 320
    gb_per_s: 717
    vector_tflops: {float64: 0.762, float32: 49}
    matrix_tflops: {tf32: 49, float16: 97, bfloat16: 97, float8: 195, int8: 390}
    links: {host_gb_per_s: 32}
    source: gpumap
  - name: RTX 4080 SUPER
    device_names: [NVIDIA GeForce RTX 4080 SUPER]
    compute_capability: "8.9"
    sm_count: 80
    memory_gb: 16
    watts: 320
    gb_per_s: 736
    vector_tflops: {float64: 0.816, float32: 52.2}
    matrix_tflops: {tf32: 52.2, float16: 104, bfloat16: 104, float8: 209, int8: 418}
    links: {host_gb_per_s: 32}
    source: 2,550 MHz; KPU tables, CYBIRD
  - name: RTX 4090
    device_names: [NVIDIA GeForce RTX 4090]
    compute_capability: "8.9"
    sm_count: 128
    memory_gb: 24
    watts: 450
    gb_per_s: 1008
    vector_tflops: {float64: 1.29, float32: 82.6}
    matrix_tflops: {tf32: 82.6, float16: 165.2, bfloat16: 165.2, float8: 330.3, int8: 660.6}
    links: {host_gb_per_s: 32}
    source: gpumap, RTX whitepaper, hmc-tech.com
  - name: RTX 4090 D
    device_names: [NVIDIA GeForce RTX 4090 D]
    compute_capability: "8.9"
    sm_count: 114
    memory_gb: 24
    watts: 425
    gb_per_s: 1008
    vector_tflops: {float64: 1.15, float32: 73.5}
    matrix_tflops: {tf32: 73.5, float16: 147, bfloat16: 147, float8: 294, int8: 588}
    links: {host_gb_per_s: 32}
    source: 2,520 MHz; KPU tables, CYBIRD
  - name: RTX 5000 Ada
    device_names: [NVIDIA RTX 5000 Ada Generation]
    compute_capability: "8.9"
    sm_count: 100
    memory_gb: 32
    watts: 250
    gb_per_s: 576
    vector_tflops: {float64: 1.02, float32: 65}
    matrix_tflops: {tf32: 131, float16: 261, bfloat16: 261, float8: 522, int8: 522}
    links: {host_gb_per_s: 32}
    source: gpumap
  - name: RTX 6000 Ada
    device_names: [NVIDIA RTX 6000 Ada Generation]
    compute_capability: "8.9"
    sm_count: 142
    memory_gb: 48
    watts: 300
    gb_per_s: 960
    vector_tflops: {float64: 1.423, float32: 91.1}
    matrix_tflops: {tf32: 182, float16: 364, bfloat16: 364, float8: 728, int8: 728}
    links: {host_gb_per_s: 32}
    source: gpumap
  - name: H100 NVL
    # Matrix rates are half the published sparse ones.
    device_names: [NVIDIA H100 NVL]
    compute_capability: "9.0"
    sm_count: 132
    memory_gb: 94
    watts: 400
    gb_per_s: 3900
    vector_tflops: {float64: 30, float32: 60}
    matrix_tflops: {float64: 60, tf32: 417.5, float16: 835.5, bfloat16: 835.5, float8: 1670.5, int8: 1670.5}
    links: {host_gb_per_s: 64, peer_gb_per_s: 300, peers: 2}
    source: torchtitan, nsys-ai, H100 table
  - name: H100 PCIe
    device_names: [NVIDIA H100 PCIe]
    compute_capability: "9.0"
    sm_count: 114
    memory_gb: 80
    watts: 350
    gb_per_s: 2000
    vector_tflops: {float64: 25.6, float32: 51.2}
    matrix_tflops: {float64: 51, tf32: 378, float16: 756, bfloat16: 756, float8: 1513, int8: 1513}
    links: {host_gb_per_s: 64}
    source: Lightning, gpumap, ml-engineering
  - name: H100 SXM
    device_names: [NVIDIA H100 80GB HBM3]
    compute_capability: "9.0"
    sm_count: 132
    memory_gb: 80
    watts: 700
    gb_per_s: 3350
    vector_tflops: {float64: 33.5, float32: 66.9}
    matrix_tflops: {float64: 66.9, tf32: 494.7, float16: 989.4, bfloat16: 989.4, float8: 1978.9, int8: 1978.9}
    links: {host_gb_per_s: 64, peer_gb_per_s: 450, network_gbit_per_s: 3200}
    source: Lightning, ml-engineering, H100 table, Lockwood
  - name: H200 SXM
    device_names: [NVIDIA H200]
    compute_capability: "9.0"
    sm_count: 132
    memory_gb: 141
    watts: 700
    gb_per_s: 4800
    vector_tflops: {float64: 33.5, float32: 66.9}
    matrix_tflops: {float64: 66.9, tf32: 494.7, float16: 989.4, bfloat16: 989.4, float8: 1978.9, int8: 1978.9}
    links: {host_gb_per_s: 64, peer_gb_per_s: 450, network_gbit_per_s: 3200}
    source: gpumap, ml-engineering, Lockwood
  - name: H200 NVL
    # Matrix rates are half the published sparse ones.
    device_names: [NVIDIA H200 NVL]
    compute_capability: "9.0"
    sm_count: 132
    memory_gb: 141
    watts: 600
    gb_per_s: 4800
    vector_tflops: {float64: 30, float32: 60}
    matrix_tflops: {float64: 60, tf32: 417.5, float16: 835.5, bfloat16: 835.5, float8: 1670.5, int8: 1670.5}
    links: {host_gb_per_s: 64, peer_gb_per_s: 450, peers: 4}
    source: H200 table
  - name: GH200 96GB
    # The driver's name gives the CPU's memory.
    device_names: [NVIDIA GH200 480GB, NVIDIA GH200 120GB]
    compute_capability: "9.0"
    sm_count: 132
    memory_gb: 96
    watts: 700
    gb_per_s: 4000
    vector_tflops: {float64: 33.5, float32: 66.9}
    matrix_tflops: {float64: 66.9, tf32: 494.7, float16: 989.4, bfloat16: 989.4, float8: 1978.9, int8: 1978.9}
    links: {host_gb_per_s: 450, peer_gb_per_s: 450, topology: mesh, gpus_per_node: 4, network_gbit_per_s: 800}
    source: ml-engineering, driver list
  - name: GH200 144GB
    device_names: [NVIDIA GH200 144G HBM3e]
    compute_capability: "9.0"
    sm_count: 132
    memory_gb: 144
    watts: 700
    gb_per_s: 4800
    vector_tflops: {float64: 33.5, float32: 66.9}
    matrix_tflops: {float64: 66.9, tf32: 494.7, float16: 989.4, bfloat16: 989.4, float8: 1978.9, int8: 1978.9}
    links: {host_gb_per_s: 450, peer_gb_per_s: 450, gpus_per_node: 2, network_gbit_per_s: 800}
    source: ml-engineering, driver list
  - name: H800 SXM
    # An H100 with slower NVLink and throttled float64, for which sources disagree.
    device_names: [NVIDIA H800]
    compute_capability: "9.0"
    sm_count: 132
    memory_gb: 80
    watts: 700
    gb_per_s: 3350
    vector_tflops: {float32: 66.9}
    matrix_tflops: {tf32: 494.7, float16: 989.4, bfloat16: 989.4, float8: 1978.9, int8: 1978.9}
    links: {host_gb_per_s: 64, peer_gb_per_s: 200, network_gbit_per_s: 3200}
    source: gpu-datasheet, driver list
  - name: H800 PCIe
    device_names: [NVIDIA H800 PCIe]
    compute_capability: "9.0"
    sm_count: 114
    memory_gb: 80
    watts: 350
    gb_per_s: 2000
    vector_tflops: {float32: 51.2}
    matrix_tflops: {tf32: 378, float16: 756, bfloat16: 756, float8: 1513, int8: 1513}
    links: {host_gb_per_s: 64}
    source: the H100 PCIe's, driver list
  - name: H20
    device_names: [NVIDIA H20]
    compute_capability: "9.0"
    sm_count: 78
    memory_gb: 96
    watts: 500
    gb_per_s: 4000
    vector_tflops: {float64: 1, float32: 44}
    matrix_tflops: {tf32: 74, float16: 148, bfloat16: 148, float8: 296, int8: 296}
    links: {host_gb_per_s: 64, peer_gb_per_s: 450, network_gbit_per_s: 1600}
    source: gpumap, zangshuxian.com
  - name: H20-3e
    device_names: [NVIDIA H20-3e]
    compute_capability: "9.0"
    sm_count: 78
    memory_gb: 141
    watts: 500
    gb_per_s: 4800
    vector_tflops: {float64: 1, float32: 44}
    matrix_tflops: {tf32: 74, float16: 148, bfloat16: 148, float8: 296, int8: 296}
    links: {host_gb_per_s: 64, peer_gb_per_s: 450, network_gbit_per_s: 1600}
    source: the H20's rates and the H200's memory, driver list
  - name: B200
    # Sources differ by up to 7% on float32, float64 and bandwidth.
    device_names: [NVIDIA B200]
    compute_capability: "10.0"
    sm_count: 148
    memory_gb: 180
    watts: 1000
    gb_per_s: 8000
    vector_tflops: {float64: 37.5, float32: 75}
    matrix_tflops: {float64: 37, tf32: 1125, float16: 2250, bfloat16: 2250, float8: 4500, int8: 4500, float4: 9000}
    links: {host_gb_per_s: 64, peer_gb_per_s: 900, network_gbit_per_s: 3200}
    source: ml-engineering, Lockwood, hmc-tech.com, zdszero.github.io
  - name: GB200
    # One of the two GPUs of a superchip.
    device_names: [NVIDIA GB200]
    compute_capability: "10.0"
    memory_gb: 186
    watts: 1200
    gb_per_s: 8000
    vector_tflops: {float64: 40, float32: 80}
    matrix_tflops: {float64: 40, tf32: 1250, float16: 2500, bfloat16: 2500, float8: 5000, int8: 5000, float4: 10000}
    links: {host_gb_per_s: 225, peer_gb_per_s: 900, peers: 72, gpus_per_node: 4, network_gbit_per_s: 1600}
    source: ml-engineering, hmc-tech.com, zdszero.github.io
  - name: B300
    # An eighth of an HGX board. Sources disagree on int8, and later ones give float4 as 13,500.
    device_names: [NVIDIA B300 SXM6 AC]
    compute_capability: "10.3"
    memory_gb: 288
    watts: 1100
    gb_per_s: 8000
    vector_tflops: {float64: 1.25, float32: 75}
    matrix_tflops: {float64: 1.25, tf32: 1125, float16: 2250, bfloat16: 2250, float8: 4500, float4: 13125}
    links: {host_gb_per_s: 64, peer_gb_per_s: 900, network_gbit_per_s: 6400}
    source: Lockwood, fibermall.com, driver list
  - name: GB300
    device_names: [NVIDIA GB300]
    compute_capability: "10.3"
    memory_gb: 288
    watts: 1400
    gb_per_s: 8000
    vector_tflops: {float32: 80}
    matrix_tflops: {tf32: 1250, float16: 2500, bfloat16: 2500, float8: 5000, float4: 15000}
    links: {host_gb_per_s: 225, peer_gb_per_s: 900, peers: 72, gpus_per_node: 4, network_gbit_per_s: 3200}
    source: ml-engineering, driver list
  # The RTX whitepaper gives the 5090 twice its int8 rate in float4. The smaller cards have the same SM.
  - name: RTX 5050
    device_names: [NVIDIA GeForce RTX 5050]
    compute_capability: "12.0"
    sm_count: 20
    memory_gb: 8
    watts: 130
    gb_per_s: 320
    vector_tflops: {float64: 0.206, float32: 13.2}
    matrix_tflops: {tf32: 13.2, float16: 26.3, bfloat16: 26.3, float8: 52.6, int8: 105, float4: 211}
    links: {host_gb_per_s: 32}
    source: 2,570 MHz; KPU tables, CYBIRD
  - name: RTX 5060
    device_names: [NVIDIA GeForce RTX 5060]
    compute_capability: "12.0"
    sm_count: 30
    memory_gb: 8
    watts: 145
    gb_per_s: 448
    vector_tflops: {float64: 0.3, float32: 19.2}
    matrix_tflops: {tf32: 19.2, float16: 38.4, bfloat16: 38.4, float8: 76.7, int8: 153, float4: 307}
    links: {host_gb_per_s: 32}
    source: 2,497 MHz; prepmusiclog.com, CYBIRD
  - name: RTX 5060 Ti
    device_names: [NVIDIA GeForce RTX 5060 Ti]
    compute_capability: "12.0"
    sm_count: 36
    watts: 180
    gb_per_s: 448
    vector_tflops: {float64: 0.37, float32: 23.7}
    matrix_tflops: {tf32: 23.7, float16: 47.4, bfloat16: 47.4, float8: 94.8, int8: 190, float4: 379}
    links: {host_gb_per_s: 32}
    source: 2,572 MHz; cputronic.com, CYBIRD
  - name: RTX 5070
    device_names: [NVIDIA GeForce RTX 5070]
    compute_capability: "12.0"
    sm_count: 48
    memory_gb: 12
    watts: 250
    gb_per_s: 672
    vector_tflops: {float64: 0.482, float32: 31}
    matrix_tflops: {tf32: 31, float16: 62, bfloat16: 62, float8: 123, int8: 247, float4: 494}
    links: {host_gb_per_s: 64}
    source: gpumap
  - name: RTX 5070 Ti
    device_names: [NVIDIA GeForce RTX 5070 Ti]
    compute_capability: "12.0"
    sm_count: 70
    memory_gb: 16
    watts: 300
    gb_per_s: 896
    vector_tflops: {float64: 0.687, float32: 44}
    matrix_tflops: {tf32: 44, float16: 88, bfloat16: 88, float8: 176, int8: 352, float4: 703}
    links: {host_gb_per_s: 64}
    source: gpumap
  - name: RTX 5080
    device_names: [NVIDIA GeForce RTX 5080]
    compute_capability: "12.0"
    sm_count: 84
    memory_gb: 16
    watts: 360
    gb_per_s: 960
    vector_tflops: {float64: 0.879, float32: 56}
    matrix_tflops: {tf32: 56, float16: 113, bfloat16: 113, float8: 225, int8: 450, float4: 900}
    links: {host_gb_per_s: 64}
    source: gpumap
  - name: RTX 5090
    device_names: [NVIDIA GeForce RTX 5090]
    compute_capability: "12.0"
    sm_count: 170
    memory_gb: 32
    watts: 575
    gb_per_s: 1792
    vector_tflops: {float64: 1.64, float32: 104.8}
    matrix_tflops: {tf32: 104.8, float16: 209.5, bfloat16: 209.5, float8: 419, int8: 838, float4: 1676}
    links: {host_gb_per_s: 64}
    source: gpumap, RTX whitepaper
  - name: RTX PRO 6000
    device_names: [NVIDIA RTX PRO 6000 Blackwell Workstation Edition]
    compute_capability: "12.0"
    sm_count: 188
    memory_gb: 96
    watts: 600
    gb_per_s: 1792
    vector_tflops: {float64: 1.97, float32: 126}
    matrix_tflops: {tf32: 251.9, float16: 503.8, bfloat16: 503.8, float8: 1007.6, int8: 1007.6, float4: 2015.2}
    links: {host_gb_per_s: 64}
    source: 2,617 MHz; RTX PRO whitepaper
  - name: RTX PRO 6000 Max-Q
    device_names: [NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition]
    compute_capability: "12.0"
    sm_count: 188
    memory_gb: 96
    watts: 300
    gb_per_s: 1792
    vector_tflops: {float64: 1.71, float32: 109.7}
    matrix_tflops: {tf32: 219.5, float16: 438.9, bfloat16: 438.9, float8: 877.9, int8: 877.9, float4: 1755.7}
    links: {host_gb_per_s: 64}
    source: 2,280 MHz; RTX PRO whitepaper
  - name: RTX PRO 6000 Server
    # Its data sheet has no dense matrix rates. These are the workstation card's, scaled by the float32 rates.
    device_names: [NVIDIA RTX PRO 6000 Blackwell Server Edition]
    compute_capability: "12.0"
    sm_count: 188
    memory_gb: 96
    watts: 600
    gb_per_s: 1597
    vector_tflops: {float64: 1.88, float32: 120}
    matrix_tflops: {tf32: 240, float16: 480, bfloat16: 480, float8: 960, int8: 960, float4: 1920}
    links: {host_gb_per_s: 64}
    source: NVIDIA's data sheet, as others quote it
  - name: MI100
    device_names: [AMD Instinct MI100]
    compute_capability: "9.0"
    sm_count: 120
    memory_gb: 32
    watts: 300
    gb_per_s: 1228
    vector_tflops: {float64: 11.5, float32: 23.1}
    matrix_tflops: {float32: 46.1, float16: 184.6, bfloat16: 92.3}
    links: {host_gb_per_s: 32}
    source: ROCm
  - name: MI210
    # The vector rates are those of one MI250 die, which has the same matrix rates.
    device_names: [AMD Instinct MI210]
    compute_capability: "9.0"
    sm_count: 104
    memory_gb: 64
    watts: 300
    gb_per_s: 1600
    vector_tflops: {float64: 22.6, float32: 45.3}
    matrix_tflops: {float64: 45.3, float32: 45.3, float16: 181, bfloat16: 181, int8: 181}
    links: {host_gb_per_s: 32}
    source: ROCm, PyTorch
  - name: MI250
    # One of two dies. It shares its name with the MI250X; the count of compute units tells them apart.
    device_names: [AMD Instinct MI250X/MI250, AMD Instinct MI250, AMD Instinct MI250X / MI250]
    compute_capability: "9.0"
    sm_count: 104
    memory_gb: 64
    watts: 280
    gb_per_s: 1600
    vector_tflops: {float64: 22.6, float32: 45.3}
    matrix_tflops: {float64: 45.3, float32: 45.3, float16: 181, bfloat16: 181, int8: 181}
    links: {host_gb_per_s: 32, peer_gb_per_s: 150, network_gbit_per_s: 800}
    source: ROCm
  - name: MI250X
    # One of two dies, as ROCm shows it. The vector float32 rate is the packed one.
    device_names: [AMD Instinct MI250X/MI250, AMD Instinct MI250X, AMD Instinct MI250X / MI250]
    compute_capability: "9.0"
    sm_count: 110
    memory_gb: 64
    watts: 280
    gb_per_s: 1600
    vector_tflops: {float64: 23.95, float32: 47.85}
    matrix_tflops: {float64: 47.85, float32: 47.85, float16: 191.5, bfloat16: 191.5, int8: 191.5}
    links: {host_gb_per_s: 36, peer_gb_per_s: 150, network_gbit_per_s: 800}
    source: ml-engineering, torchtitan, ROCm
  - name: MI300A
    device_names: [AMD Instinct MI300A]
    compute_capability: "9.4"
    sm_count: 228
    memory_gb: 128
    watts: 550
    gb_per_s: 5300
    vector_tflops: {float32: 122.6}
    matrix_tflops: {float64: 122.6, float32: 122.6, tf32: 490.3, float16: 980.6, bfloat16: 980.6, float8: 1961.2, int8: 1961.2}
    links: {host_gb_per_s: 64, peer_gb_per_s: 384, topology: mesh, gpus_per_node: 4, network_gbit_per_s: 800}
    source: PyTorch
  - name: MI300X
    device_names: [AMD Instinct MI300X, AMD Instinct MI300X VF]
    compute_capability: "9.4"
    sm_count: 304
    memory_gb: 192
    watts: 750
    gb_per_s: 5300
    vector_tflops: {float64: 81.7, float32: 163.4}
    matrix_tflops: {float64: 163.4, float32: 163.4, tf32: 653.7, float16: 1307.4, bfloat16: 1307.4, float8: 2614.9, int8: 2614.9}
    links: {host_gb_per_s: 64, peer_gb_per_s: 448, topology: mesh, network_gbit_per_s: 3200}
    source: ROCm, PyTorch
  - name: MI325X
    # The MI300X's compute dies with faster memory.
    device_names: [AMD Instinct MI325X, AMD Instinct MI325X VF]
    compute_capability: "9.4"
    sm_count: 304
    memory_gb: 256
    watts: 1000
    gb_per_s: 6000
    vector_tflops: {float64: 81.7, float32: 163.4}
    matrix_tflops: {float64: 163.4, float32: 163.4, tf32: 653.7, float16: 1307.4, bfloat16: 1307.4, float8: 2614.9, int8: 2614.9}
    links: {host_gb_per_s: 64, peer_gb_per_s: 448, topology: mesh, network_gbit_per_s: 3200}
    source: ROCm, docs.vultr.com
  - name: MI350X
    # Its float4 rate is twice that of float8, as the MI355X's is.
    device_names: [AMD Instinct MI350X]
    compute_capability: "9.5"
    sm_count: 256
    memory_gb: 288
    watts: 1000
    gb_per_s: 8000
    vector_tflops: {float32: 144.2}
    matrix_tflops: {float64: 72.1, float32: 144.2, float16: 2309.6, bfloat16: 2309.6, float8: 4614, int8: 4614, float4: 9228}
    links: {host_gb_per_s: 64, peer_gb_per_s: 538, topology: mesh, network_gbit_per_s: 3200}
    source: PyTorch
  - name: MI355X
    # The MI350X at 2.4 GHz for 2.2, which gives the float32 and float64 matrix rates.
    device_names: [AMD Instinct MI355X, AMD Instinct MI355X VF]
    compute_capability: "9.5"
    sm_count: 256
    memory_gb: 288
    watts: 1400
    gb_per_s: 8000
    vector_tflops: {float32: 157.3}
    matrix_tflops: {float64: 78.6, float32: 157.3, float16: 2500, bfloat16: 2500, float8: 5000, int8: 5000, float4: 10100}
    links: {host_gb_per_s: 64, peer_gb_per_s: 538, topology: mesh, network_gbit_per_s: 3200}
    source: ml-engineering
