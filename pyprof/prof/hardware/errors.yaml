# Spreads (see ranges.py) of times that a fit had not seen. benchmarks/prediction.py writes this file.
step: 0.126
attention_lag: 0.701
training: 0.159
carried: 0.204
kinds:
  float32 products:
    gpus: {A100 PCIe 40GB: 0.093, L4: 0.136, P100 PCIe 16GB: 0.136, P4: 0.136, T4: 0.136, V100 PCIe: 0.136}
    families: [Ada, Ampere, CDNA, Pascal, Turing, Volta]
    sibling: 0.136
    stranger: 0.811
  element-wise kernels:
    gpus: {A100 PCIe 40GB: 0.018, A100 SXM4 40GB: 0.136, H100 SXM: 0.136, L4: 0.028, MI300X: 0.136, P100 PCIe 16GB: 0.031,
      P4: 0.004, T4: 0.029, V100 PCIe: 0.011, V100 SXM2: 0.136}
    families: [Ada, Ampere, Blackwell, CDNA, CDNA 3, Hopper, Pascal, Turing, Volta]
    sibling: 0.136
    stranger: 0.198
  norms, pools and reductions:
    gpus: {A100 PCIe 40GB: 0.136, L4: 0.136, MI300X: 0.136, P100 PCIe 16GB: 0.136, T4: 0.136, V100 PCIe: 0.136,
      V100 SXM2: 0.136}
    families: [Ada, Ampere, Blackwell, CDNA, CDNA 3, Hopper, Pascal, Turing, Volta]
    sibling: 0.136
    stranger: 0.337
  16-bit products:
    gpus: {A100 SXM4 80GB: 0.146, B200: 0.136, B300: 0.12, H100 SXM: 0.096, L40S: 0.164, RTX PRO 6000 Server: 0.086}
    families: [Ada, Ampere, Blackwell, CDNA 3, Hopper, RTX Blackwell]
    sibling: 0.138
    stranger: 0.225
  8-bit products:
    gpus: {B200: 0.245, B300: 0.205, H100 SXM: 0.335, L40S: 0.215, RTX PRO 6000 Server: 0.202}
    families: [Ada, Blackwell, Hopper, RTX Blackwell]
    sibling: 0.236
    stranger: 0.379
  4-bit products:
    gpus: {B200: 0.171, B300: 0.215, RTX PRO 6000 Server: 0.178}
    families: [Blackwell, RTX Blackwell]
    sibling: 0.317
    stranger: 0.567
  attention:
    gpus: {A100 SXM4 80GB: 0.093, B200: 0.266, B300: 0.316, GB200: 0.278, H100 SXM: 0.194, H200 SXM: 0.211, L40S: 0.275,
      RTX PRO 6000 Server: 0.322}
    families: [Ada, Ampere, Blackwell, CDNA 3, Hopper, RTX Blackwell]
    sibling: 0.292
    stranger: 0.413
  experts:
    gpus: {A100 SXM4 80GB: 0.3, B200: 0.515, B300: 0.408, GB200: 0.472, H100 SXM: 1.177, H200 SXM: 1.553, L40S: 0.406,
      RTX PRO 6000 Server: 0.292}
    families: [Ada, Ampere, Blackwell, Hopper, RTX Blackwell]
    sibling: 0.87
    stranger: 0.87
  convolutions:
    gpus: {MI300X: 0.136, V100 SXM2: 0.136}
    families: [Ada, Ampere, Blackwell, CDNA 3, Hopper, Volta]
    sibling: 0.136
    stranger: 0.538
  collectives in a node:
    gpus: {A100 PCIe 80GB: 0.086, A100 SXM4 80GB: 0.195, B200: 0.129, B300: 0.134, GB200: 0.121, GB300: 0.117, H100 NVL: 0.088,
      H100 SXM: 0.192, H200 SXM: 0.101, L40S: 0.142, RTX PRO 6000 Server: 0.183}
    families: [Ada, Ampere, Blackwell, Hopper, RTX Blackwell]
    sibling: 0.133
    stranger: 0.25
