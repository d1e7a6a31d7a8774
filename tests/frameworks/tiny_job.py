"""The model and the data that every framework trains on, and the report that each rank leaves."""

import json
import os
from pathlib import Path

import torch
from transformers import LlamaConfig, LlamaForCausalLM

STEPS = 6
BATCH = 2
RATE = 0.5
RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
TOKENS = torch.randint(16, (STEPS * BATCH * RANKS, 12), generator=torch.Generator().manual_seed(1))


def make_model() -> LlamaForCausalLM:
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=96, hidden_size=24, intermediate_size=48, num_hidden_layers=2, num_attention_heads=6
    )
    return LlamaForCausalLM(config)


def samples() -> list[dict[str, torch.Tensor]]:
    return [{"input_ids": row, "labels": row} for row in TOKENS]


def own_batch(step: int) -> dict[str, torch.Tensor]:
    rows = TOKENS.view(STEPS, RANKS, BATCH, -1)[step, RANK]
    return {"input_ids": rows, "labels": rows}


def has_gloo_threads() -> bool:
    """Every group of the real Gloo keeps some."""
    return any("gloo" in path.read_text() for path in Path("/proc/self/task").glob("*/comm"))


def report(model: torch.nn.Module) -> None:
    with torch.no_grad():
        before, after = (each(input_ids=TOKENS, labels=TOKENS).loss.item() for each in (make_model(), model))
    facts = {"first_loss": before, "loss": after, "has_gloo_threads": has_gloo_threads()}
    Path(f"rank{RANK}.json").write_text(json.dumps(facts))
