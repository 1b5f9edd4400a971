"""A model of the kernels and buffers that torch.compile would make of the ops that a script ran one by one."""
