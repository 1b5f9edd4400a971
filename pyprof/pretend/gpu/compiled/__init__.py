"""torch.compile and CUDA graphs on the pretend GPU. Nothing is compiled: the ops run, and are fused in the log."""
