"""Reads the JSON traces of torch.profiler, whose library is called Kineto."""
