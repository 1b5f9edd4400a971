# Spreads (see ranges.py) of times that a fit had not seen. benchmarks/prediction.py writes this file.
step: 0.134
training_lag: -0.02
training: 0.155
carried: 0.243
kinds:
  float32 products:
    gpus: {A100 PCIe 40GB: 0.091, L4: 0.241, P100 PCIe 16GB: 0.241, P4: 0.241, T4: 0.241, V100 PCIe: 0.241}
    families: [Ada, Ampere, CDNA, Pascal, Turing, Volta]
    sibling: 0.241
    stranger: 0.426
  element-wise kernels:
    gpus: {A100 PCIe 40GB: 0.021, H100 SXM: 0.241, L4: 0.033, MI300X: 0.241, P100 PCIe 16GB: 0.028, P4: 0.002, T4: 0.038,
      V100 PCIe: 0.01, V100 SXM2: 0.119}
    families: [Ada, Ampere, Blackwell, CDNA, CDNA 3, Hopper, Pascal, Turing, Volta]
    sibling: 0.241
    stranger: 0.241
  norms, pools and reductions:
    gpus: {MI300X: 0.241, V100 SXM2: 0.241}
    families: [Ada, Ampere, Blackwell, CDNA, CDNA 3, Hopper, Pascal, Turing, Volta]
    sibling: 0.241
    stranger: 0.272
  16-bit products:
    gpus: {A100 SXM4 80GB: 0.158, B200: 0.15, B300: 0.15, H100 SXM: 0.119, L40S: 0.151, RTX PRO 6000 Server: 0.078}
    families: [Ada, Ampere, Blackwell, CDNA 3, Hopper, RTX Blackwell]
    sibling: 0.14
    stranger: 0.231
  8-bit products:
    gpus: {B200: 0.246, B300: 0.212, H100 SXM: 0.153, L40S: 0.223, RTX PRO 6000 Server: 0.349}
    families: [Ada, Blackwell, Hopper, RTX Blackwell]
    sibling: 0.23
    stranger: 0.499
  4-bit products:
    gpus: {B200: 0.167, B300: 0.199, RTX PRO 6000 Server: 0.186}
    families: [Blackwell, RTX Blackwell]
    sibling: 0.308
    stranger: 0.525
  attention:
    gpus: {A100 SXM4 80GB: 0.08, B200: 0.202, B300: 0.341, GB200: 0.304, H100 SXM: 0.191, H200 SXM: 0.18, L40S: 0.253,
      RTX PRO 6000 Server: 0.384}
    families: [Ada, Ampere, Blackwell, CDNA 3, Hopper, RTX Blackwell]
    sibling: 0.299
    stranger: 0.501
  experts:
    gpus: {A100 SXM4 80GB: 0.276, B200: 0.393, B300: 0.374, GB200: 0.446, H100 SXM: 1.116, H200 SXM: 1.534, L40S: 0.306,
      RTX PRO 6000 Server: 0.346}
    families: [Ada, Ampere, Blackwell, Hopper, RTX Blackwell]
    sibling: 1.024
    stranger: 1.024
  convolutions:
    gpus: {V100 SXM2: 0.241}
    families: [Ada, Ampere, Blackwell, CDNA 3, Hopper, Volta]
    sibling: 0.241
    stranger: 0.353
  collectives in a node:
    gpus: {A100 PCIe 80GB: 0.105, A100 SXM4 80GB: 0.169, B200: 0.162, B300: 0.133, GB200: 0.143, GB300: 0.129, H100 NVL: 0.074,
      H100 SXM: 0.187, H200 SXM: 0.082, RTX PRO 6000 Server: 0.124}
    families: [Ada, Ampere, Blackwell, Hopper, RTX Blackwell]
    sibling: 0.124
    stranger: 0.237
