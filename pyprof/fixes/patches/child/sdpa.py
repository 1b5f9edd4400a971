"""`sdpa`: a transformers model computes its attention with `scaled_dot_product_attention`."""

from typing import Any

from pyprof.fixes.patches.changes import Change, SetArguments
from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.models import ModelCall
from pyprof.fixes.patches.child.hooks.pretrained import pretrained_in

_ARGUMENT = "attn_implementation"


def install(attempt: Attempt) -> None:
    def first_call(call: ModelCall) -> None:
        models = pretrained_in(call.model)
        if not models:
            attempt.cannot("the model is not one of transformers")
        for model in models:
            name, present = type(model).__name__, model.config._attn_implementation
            if present != "eager":
                attempt.already_on(f'{name} has {_ARGUMENT}="{present}"')
            elif not (model._supports_sdpa and hasattr(model, "set_attn_implementation")):
                attempt.cannot(f"{name} can't be switched to SDPA")
            elif call.kwargs.get("output_attentions") or model.config.output_attentions:
                attempt.cannot("the script asks for the attention weights, which SDPA does not give")
            elif change := edit(model):
                attempt.applied(f"{name} computed its attention op by op", change)
                if attempt.acts:
                    model.set_attn_implementation("sdpa")

    def edit(model: Any) -> Change | None:
        site = origins.site_of(model)
        if site and site.call and any(keyword.arg == _ARGUMENT for keyword in site.call.keywords):
            return SetArguments(site, f'Give {_ARGUMENT}="sdpa".', {_ARGUMENT: '"sdpa"'})
        return origins.follow_with(model, '{0}.set_attn_implementation("sdpa")')

    attempt.models.on_first_call(first_call)
    origins = attempt.models.origins
