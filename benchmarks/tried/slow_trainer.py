"""A Hugging Face Trainer that reads its texts slowly, and accumulates gradients.

Needs: workers
"""

import time

import torch
from stopwatch import tick
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)


class Texts(torch.utils.data.Dataset):
    def __len__(self):
        return 50_000

    def __getitem__(self, index):
        time.sleep(0.004)
        return {"input_ids": (torch.arange(32) * (index + 3)) % 1000, "labels": index % 2}


class Ticks(TrainerCallback):
    def on_step_end(self, *args, **kwargs):
        tick()


def main():
    sizes = {"hidden_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 256}
    model = BertForSequenceClassification(BertConfig(vocab_size=1000, **sizes))
    arguments = TrainingArguments(
        output_dir="trainer-output",
        per_device_train_batch_size=8,
        gradient_accumulation_steps=2,
        report_to=[],
        save_strategy="no",
    )
    Trainer(model, arguments, train_dataset=Texts(), callbacks=[Ticks()]).train()


if __name__ == "__main__":
    main()
