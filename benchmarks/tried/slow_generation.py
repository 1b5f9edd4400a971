"""A loop of generate() that computes the whole prompt again for every token.

Needs: kv-cache
"""

import torch
from stopwatch import tick
from transformers import LlamaConfig, LlamaForCausalLM, StoppingCriteria

TOKENS = 16


class Ticks(StoppingCriteria):
    def __call__(self, tokens, scores, **kwargs):
        tick(TOKENS)
        return torch.zeros(len(tokens), dtype=torch.bool)


def main():
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 4, "num_attention_heads": 4}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=1000, eos_token_id=None, **sizes)).eval()
    for _ in range(1000):
        prompt = torch.randint(1000, (2, 192))
        model.generate(prompt, max_new_tokens=TOKENS, use_cache=False, stopping_criteria=[Ticks()])


if __name__ == "__main__":
    main()
