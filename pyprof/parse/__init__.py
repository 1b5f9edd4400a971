"""The second stage: reads a trace file, and links each kernel to the op, module and line that launched it."""
