"""Random models that are small enough for tests. As a program, it saves one: KIND FOLDER."""

import sys

import tokenizers
import torch
import transformers

SMALL = {
    "vocab_size": 259,
    "hidden_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "initializer_range": 0.2,
}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
GROUPED = {**SMALL, "num_key_value_heads": 2, "intermediate_size": 37}
CONFIGS = {
    "gpt2": {**SMALL, "bos_token_id": 0, "eos_token_id": 0},
    "llama": {**GROUPED, "rope_parameters": LLAMA3, "attention_bias": True, "mlp_bias": True},
    "qwen2": {**GROUPED, "tie_word_embeddings": True},
    "qwen3_moe": {
        **GROUPED,
        "head_dim": 16,
        "num_experts": 7,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 20,
        "norm_topk_prob": True,
        "num_hidden_layers": 3,
        "mlp_only_layers": [1],
    },
}


def save_tiny_model(kind, folder="model"):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(kind, **CONFIGS[kind])
    )
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({letter: id for id, letter in enumerate(letters)}, [])
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel()
    tokenizer.save(f"{folder}/tokenizer.json")
    return model.eval(), tokenizer


if __name__ == "__main__":
    save_tiny_model(*sys.argv[1:])
