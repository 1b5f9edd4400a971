"""Every fix. To add one, write a module that defines `FIX`, and give it a line here."""

from importlib import import_module

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.memory.findings.finding import MemoryFix
from pyprof.fixes.patches.listing import PATCHES

# They are asked in this order. Specific fixes come before general ones, which skip the rows that those explain.
_MODULES = (
    "serving.decode_without_graphs",
    "serving.host_between_steps",
    "serving.generation_without_cache",
    "serving.graph_padding",
    "serving.small_batch",
    "serving.slow_sampling",
    "serving.constant_converted",
    "host.unfinished_primitive",
    "host.input_bound",
    "host.host_sync",
    "host.launch_bound",
    "host.pageable_copy",
    "ranks.exposed_communication",
    "ranks.pipeline_bubble",
    "ranks.straggler",
    "ranks.late_by_turns",
    "kernels.dropout_in_inference",
    "kernels.layout_transposes",
    "kernels.unaligned_gemm",
    "kernels.mixed_precision",
    "kernels.no_tensor_cores",
    "kernels.float32_products",
    "fusion.unfused_attention",
    "fusion.unfused_optimizer",
    "fusion.unfused_elementwise",
    "kernels.far_from_roofline",
    "memory.memory_leak",
    "memory.checkpoint",
    "memory.unused_graph",
    "memory.attention_scores",
    "memory.whole_logits",
    "memory.gradients_kept",
    "memory.optimizer_temporaries",
    "memory.fragmentation",
    "memory.stream_pools",
    "memory.graph_pools",
    "memory.pending_frees",
)
CATALOGUE: tuple[Fix | MemoryFix, ...] = tuple(import_module(f"pyprof.fixes.{name}").FIX for name in _MODULES)


def patches_for(name: str) -> tuple[str, ...]:
    """The patches that a name stands for: itself if it is a patch's, or those of the fix with that id, if any."""
    if name in PATCHES:
        return (name,)
    return next((fix.patches for fix in CATALOGUE if fix.id == name), ())
