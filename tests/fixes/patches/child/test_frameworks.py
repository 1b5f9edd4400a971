"""Patches under transformers, Accelerate and Lightning, which get their own arguments."""

import os
import textwrap
from unittest import mock

import pytest
from accelerate.state import AcceleratorState, GradientState

pytestmark = pytest.mark.filterwarnings("ignore")

LANGUAGE_MODEL = """
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

config = LlamaConfig(
    vocab_size=32, hidden_size=16, intermediate_size=16, num_hidden_layers=2, num_attention_heads=2
)
model = AutoModelForCausalLM.from_config(config, attn_implementation="eager")
tokens = torch.randint(3, 32, (4, 6))
"""


@pytest.fixture
def run(run):
    def run_afresh(*args, **kwargs):
        """These frameworks keep their settings for the life of the process."""
        try:
            with mock.patch.dict(os.environ):
                return run(*args, **kwargs)
        finally:
            AcceleratorState._reset_state(reset_partial_state=True)
            GradientState._reset_state()

    return run_afresh


def new_code(ran):
    return "\n".join(edit.new for edit in ran.edits)


def test_the_trainer_of_transformers(both_ways):
    body = """
        from transformers import Trainer, TrainingArguments
        arguments = TrainingArguments(
            "out",
            max_steps=2,
            per_device_train_batch_size=2,
            optim="adamw_torch",
            use_cpu=True,
            save_strategy="no",
        )
        trainer = Trainer(model, arguments, train_dataset=[{"input_ids": row, "labels": row} for row in tokens])
        result = trainer.train().training_loss
    """
    names = ("workers", 1), "fused-optimizer", "autocast", "checkpoint", "sdpa"
    ran = both_ways(LANGUAGE_MODEL + textwrap.dedent(body), *names)
    for argument in (
        "dataloader_num_workers=1",
        '"adamw_torch_fused"',
        "bf16=True",
        "gradient_checkpointing=True",
    ):
        assert argument in new_code(ran)
    trainer = ran["trainer"]
    assert (
        trainer.optimizer.defaults["fused"] and trainer.args.bf16 and ran["model"].is_gradient_checkpointing
    )


def test_training_arguments_from_the_command_line_are_told_in_words(run):
    source = """
        from transformers import HfArgumentParser, TrainingArguments
        (arguments,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses(["--use_cpu"])
    """
    ran = run(source, "compile")
    assert ran["arguments"].torch_compile
    assert [(edit.line, edit.new, edit.can_paste) for edit in ran.edits] == [
        (3, "Add --torch_compile True to the script's arguments.", False)
    ]


def test_generation(both_ways):
    body = "result = model.eval().generate(tokens, max_new_tokens=3, use_cache=False).tolist()"
    ran = both_ways(LANGUAGE_MODEL + body, "kv-cache", "sdpa", "autocast")
    assert "use_cache=True" in new_code(ran) and ran["model"].config._attn_implementation == "sdpa"


def test_a_model_of_transformers_in_a_plain_loop(both_ways):
    body = """
        outputs = model(tokens, labels=tokens)
        outputs.loss.backward()
        result = outputs.logits.detach().numpy().tolist()
    """
    ran = both_ways(LANGUAGE_MODEL + textwrap.dedent(body), "autocast", "checkpoint")
    assert "model.gradient_checkpointing_enable(" in new_code(ran)


def test_accelerate(both_ways):
    source = """
        from accelerate import Accelerator
        from torch import nn, optim, randn
        from torch.utils.data import DataLoader

        accelerator = Accelerator(cpu=True)
        model = nn.Sequential(nn.Conv2d(2, 2, 3), nn.ReLU())
        loader = DataLoader(randn(4, 2, 5, 5), batch_size=2)
        model, optimizer, loader = accelerator.prepare(model, optim.Adam(model.parameters()), loader)
        for batch in loader:
            optimizer.zero_grad(False)
            loss = model(batch).mean()
            accelerator.backward(loss)
            optimizer.step()
        result = loss.item(), loader.num_workers, optimizer.param_groups[0]["fused"], accelerator.mixed_precision
    """
    ran = both_ways(
        source, ("workers", 1), "fused-optimizer", "autocast", "channels-last", "gradients-to-none"
    )
    assert ran["result"][1:] == (1, True, "bf16") and "import torch\n" in ran.edited


@pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])
def test_lightning(both_ways, package):
    source = f"""
        import torch
        import {package} as L
        from torch import nn
        from torch.utils.data import DataLoader

        result = []

        class Lit(L.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = nn.Sequential(*(nn.Sequential(nn.Conv2d(2, 2, 3), nn.ReLU()) for _ in range(2)))

            def training_step(self, batch):
                loss = self.net(batch).mean()
                result.append((str(loss.dtype), torch.is_anomaly_enabled(), loss.item()))
                return loss

            def predict_step(self, batch):
                result.append(self.trainer.predict_dataloaders.num_workers)

            def train_dataloader(self):
                return DataLoader(torch.randn(4, 2, 7, 7), batch_size=2)

            predict_dataloader = train_dataloader

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.1)

        quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
        trainer = L.Trainer(max_steps=2, accelerator="cpu", detect_anomaly=True, **quiet)
        trainer.fit(Lit())
        trainer.predict(trainer.lightning_module)  # which makes the loader again
    """
    names = (
        ("workers", 1),
        "fused-optimizer",
        "autocast",
        "no-anomaly-detection",
        "channels-last",
        "checkpoint",
    )
    ran = both_ways(source, *names)
    assert ran["result"][0][:2] == ("torch.bfloat16", False) and ran["result"][2:] == [1, 1]
    assert "detect_anomaly=False" in new_code(ran) and '"precision": "bf16-mixed"' in new_code(ran)


@pytest.mark.parametrize(
    ("strategy", "names"),
    [
        ('"ddp_find_unused_parameters_true"', ["no-unused-search"]),
        ("DDPStrategy(find_unused_parameters=True)", ["no-unused-search", "bucket-view"]),
    ],
)
def test_lightnings_ddp(both_ways, strategy, names):
    source = f"""
        import lightning as L
        import torch
        from lightning.pytorch.strategies import DDPStrategy

        strategy = L.Trainer(accelerator="cpu", logger=False, strategy={strategy}).strategy
        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
        try:
            model = strategy._setup_model(torch.nn.Linear(2, 2))
        finally:
            torch.distributed.destroy_process_group()
        result = model.find_unused_parameters, model.gradient_as_bucket_view
    """
    assert both_ways(source, *names)["result"] == (False, "bucket-view" in names)
