"""Finds the transformers models in a model, without importing transformers."""

import sys
from typing import Any

from torch.nn import Module


def pretrained_in(model: Module) -> list[Any]:
    """The outermost ones, which may be the model itself."""
    if not (library := sys.modules.get("transformers.modeling_utils")):
        return []
    if isinstance(model, library.PreTrainedModel):
        return [model]
    return [found for child in model.children() for found in pretrained_in(child)]
