"""Rolls each line up, out of the libraries that it ran in, to the user's own code."""

import re
from dataclasses import replace

import polars as pl

from pyprof.model.tables import Capture, decode_list, map_distinct

# A library outside `site-packages` is known only by its name. That holds for a clone and an editable install,
# and for every library in a torch.profiler trace, which cuts `site-packages/` off its paths.
_LIBRARIES = """
    accelerate aiter apex axolotl bitsandbytes causal_conv1d colossalai composer deep_ep deep_gemm deepspeed
    detectron2 dgl diffusers einops fairscale fairseq fastai fbgemm_gpu fla flash_attn flashinfer ignite keras kornia
    liger_kernel lightning lightning_fabric lightning_utilities litgpt llamafactory llmfoundry lmdeploy mamba_ssm
    megatron mmcv mmdet mmengine monai nemo nemo_automodel open_clip optimum peft pytorch_lightning sageattention
    sentence_transformers sgl_kernel sglang speechbrain tensordict tensorrt_llm timm torch torch_geometric torchao
    torchaudio torchmetrics torchrec torchrl torchtitan torchtune torchvision transformer_engine transformers triton
    triton_kernels trl ultralytics unsloth unsloth_zoo verl vllm xformers
    IPython _pytest absl click debugpy fire hydra ipykernel numpy pluggy pytest ray tornado tqdm traitlets typer
    wandb wrapt
"""
_NAME = f"(?:{'|'.join(_LIBRARIES.split())})"
_SURELY_A_LIBRARY = re.compile(
    rf"""-packages/ | \.egg/ | /transformers_modules/ | /bin/[^/.]+:\d+$
    | ^(ipykernel_launcher|cProfile)\.py: | ^(importlib|unittest)/
    | (^|/(src|python)/){_NAME}/(?!(examples?|benchmarks?|scripts|tests?|recipes)/)
    """,
    re.VERBOSE,
)
_NAMED_FOLDER = re.compile(rf"(.*(?:^|/))({_NAME}/)(.*)")  # the innermost one
# A project's `models/transformers/` is its own, and so is the script that is run from a clone's `examples/`.
_PART_OF_A_PROJECT = re.compile(r"(^|/)(models?|modules|layers|networks|nn|backbones|home|Users)/$")
_BESIDE_THE_PACKAGE = re.compile(r"(examples?|benchmarks?|scripts|tests?|recipes)/")


class _Frames:
    """Tells the user's frames from those of libraries. `folders` are further ones that are not the user's."""

    def __init__(self, folders: tuple[str, ...]) -> None:
        names = (re.escape(folder.replace("\\", "/").strip("/")) for folder in folders)
        self._given = [re.compile(f"(^|/){name}(/|:)") for name in names]
        self._known: dict[tuple[str, str], bool] = {}  # `functools.cache` would make a reference cycle

    def is_own(self, frame: str, script: str) -> bool:
        if (frame, script) not in self._known:
            self._known[frame, script] = self._is_own(frame, script)
        return self._known[frame, script]

    def _is_own(self, frame: str, script: str) -> bool:
        """`script` is the outermost frame. Its folder is the user's, even if it is named after a library."""
        frame, script = frame.replace("\\", "/"), script.replace("\\", "/")
        if _SURELY_A_LIBRARY.search(frame) or any(folder.search(frame) for folder in self._given):
            return False
        if not (named := _NAMED_FOLDER.fullmatch(frame)):
            return True
        above, name, within = named.groups()
        is_the_package = above.lower().endswith(f"/{name}".lower())  # as in `DeepSpeed/deepspeed/`
        holds_the_script = script.rpartition("/")[0] + "/" == above + name and not is_the_package
        return bool(holds_the_script or _PART_OF_A_PROJECT.search(above) or _BESIDE_THE_PACKAGE.match(within))

    def own_line(self, stack: list[str]) -> str | None:
        return next((frame for frame in reversed(stack) if self.is_own(frame, stack[0])), None)


def with_own_lines(capture: Capture, folders: tuple[str, ...]) -> Capture:
    """Moves each line that is in a library to the user's innermost frame, where the stack has one."""
    frames = _Frames(folders)
    stacks = {cell: decode_list(cell) for cell in capture.work["trace"].unique().drop_nulls()}
    callers = _callers(frames, list(stacks.values()))

    def by_stack(table: pl.DataFrame) -> pl.DataFrame:
        if not table["trace"].count():
            return table
        own = map_distinct(
            table["trace"], lambda cell: frames.own_line(stacks.get(cell) or decode_list(cell))
        )
        # A compiled kernel's line is more exact than its stack, so a line that is the user's already stays.
        stays = map_distinct(table["line"], lambda line: not line or frames.is_own(line, ""), pl.Boolean)
        return table.with_columns(line=pl.when(stays | own.is_null()).then("line").otherwise(own))

    def by_caller(table: pl.DataFrame) -> pl.DataFrame:
        if not (callers and table["line"].count()):
            return table
        return table.with_columns(line=map_distinct(table["line"], lambda line: callers.get(line, line)))

    return replace(
        capture,
        work=by_stack(capture.work),
        allocations=by_stack(capture.allocations),
        host=by_caller(capture.host),
        spells=by_caller(capture.spells),
    )


def _callers(frames: _Frames, stacks: list[list[str]]) -> dict[str, str]:
    """The libraries' lines that only one line of the user's leads to. The host's waits have no stack but this."""
    callers: dict[str, set[str]] = {}
    for stack in stacks:
        caller = None
        for frame in stack:
            if frames.is_own(frame, stack[0]):
                caller = frame
            elif caller:
                callers.setdefault(frame, set()).add(caller)
    return {line: own.pop() for line, own in callers.items() if len(own) == 1}
