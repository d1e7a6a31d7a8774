"""The tensor-parallel language model that decode.py imports. Run decode.py to try it.

Each rank loads its share of the attention heads, the hidden units and the vocabulary. In every layer, the
attention and the feed-forward block each give a partial result, which an all-reduce completes.
"""

import json
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional
from tutticcl.moe import Exchange
from tutticcl.torch.moe import communicator

MODEL_TYPES = ["gpt2", "llama", "qwen2", "qwen3", "qwen3_moe"]
ALL = slice(None)
Block = Callable[[Tensor], Tensor]


class UnusableModelError(Exception):
    pass


def share_of(count: int) -> slice:
    """This rank's, which may be empty."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    return slice(count * rank // ranks, count * (rank + 1) // ranks)


def scaled(part: slice, factor: int, offset: int = 0) -> slice:
    return slice(offset + part.start * factor, offset + part.stop * factor)


class Checkpoint:
    def __init__(self, folder: Path, dtype: torch.dtype) -> None:
        files: list[Any] = [safe_open(path, "pt") for path in sorted(folder.glob("*.safetensors"))]
        if not files or not (folder / "config.json").is_file():
            raise UnusableModelError(f"{folder} needs a config.json and weights in .safetensors files")
        self.config, self.dtype = json.loads((folder / "config.json").read_text()), dtype
        self.is_gpt2 = self.config.get("model_type") == "gpt2"
        if self.config.get("model_type") not in MODEL_TYPES:
            raise UnusableModelError(
                f"the model's type is {self.config.get('model_type')}; use one of {', '.join(MODEL_TYPES)}"
            )
        for key in ("quantization_config", "use_sliding_window", "scale_attn_by_inverse_layer_idx"):
            if self.config.get(key):
                raise UnusableModelError(f"models with {key} are not supported")
        self._tensors = {
            name.removeprefix("transformer.").removeprefix("model."): (file, name)
            for file in files
            for name in file.keys()  # noqa: SIM118
        }

    def has(self, name: str) -> bool:
        return name in self._tensors

    def shape(self, name: str) -> torch.Size:
        return self.mapped(name).shape

    def mapped(self, name: str) -> Tensor:
        """Only the pages that are used get read."""
        if name not in self._tensors:
            raise UnusableModelError(f"the weights lack {name}")
        file, stored_name = self._tensors[name]
        tensor: Tensor = file.get_tensor(stored_name)
        return tensor

    def linear(self, name: str, outputs: slice = ALL, inputs: slice = ALL) -> Block:
        weight = self.mapped(f"{name}.weight")
        weight = weight.T if self.is_gpt2 and name.startswith("h.") else weight
        # Where the ranks' results are summed, one of them adds the bias.
        has_bias = self.has(f"{name}.bias") and (inputs is ALL or dist.get_rank() == 0)
        bias = self.mapped(f"{name}.bias")[outputs].to(self.dtype) if has_bias else None
        return partial(
            functional.linear, weight=weight[outputs, inputs].to(self.dtype).contiguous(), bias=bias
        )

    def norm(self, name: str) -> Block:
        weight = self.mapped(f"{name}.weight").to(self.dtype)
        if not self.is_gpt2:
            return lambda x: functional.rms_norm(x, weight.shape, weight, self.config["rms_norm_eps"])
        bias = self.mapped(f"{name}.bias").to(self.dtype)
        return lambda x: functional.layer_norm(
            x, weight.shape, weight, bias, self.config["layer_norm_epsilon"]
        )


def rotation_angles(config: dict[str, Any], width: int, positions: int) -> Tensor:
    rope = {
        "rope_theta": 10000,
        **config,
        **(config.get("rope_scaling") or config.get("rope_parameters") or {}),
    }
    frequencies = 1 / rope["rope_theta"] ** (torch.arange(0, width, 2) / width)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind == "llama3":
        turns = frequencies * rope["original_max_position_embeddings"] / (2 * math.pi)
        kept = (
            (turns - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"])
        ).clamp(0, 1)
        frequencies = frequencies * (kept + (1 - kept) / rope["factor"])
    elif kind != "default":
        raise UnusableModelError(f"rotary embeddings of the type {kind} are not supported")
    return torch.outer(torch.arange(positions).float(), frequencies).repeat(1, 2)


class Attention:
    """Ranks whose query heads share a key head each keep a copy of it."""

    def __init__(self, checkpoint: Checkpoint, layer: str, positions: int) -> None:
        config, linear = checkpoint.config, checkpoint.linear
        heads, hidden = (
            config.get("num_attention_heads") or config["n_head"],
            config.get("hidden_size") or config["n_embd"],
        )
        self.width = width = config.get("head_dim") or hidden // heads
        own, group = share_of(heads), heads // (config.get("num_key_value_heads") or heads)
        keys = slice(own.start // group, -(-own.stop // group))
        self.key_of_head = torch.arange(own.start, own.stop) // group - keys.start
        self.norms: list[Block] = []
        if checkpoint.is_gpt2:
            self.projections = [
                linear(f"{layer}.attn.c_attn", scaled(own, width, part * hidden)) for part in range(3)
            ]
            self.output, self.rotation = linear(f"{layer}.attn.c_proj", inputs=scaled(own, width)), None
        else:
            name = f"{layer}.self_attn"
            parts = zip("qkv", (own, keys, keys), strict=True)
            self.projections = [
                linear(f"{name}.{letter}_proj", scaled(part, width)) for letter, part in parts
            ]
            self.output = linear(f"{name}.o_proj", inputs=scaled(own, width))
            if checkpoint.has(f"{name}.q_norm.weight"):
                self.norms = [checkpoint.norm(f"{name}.{letter}_norm") for letter in "qk"]
            angles = rotation_angles(config, width, positions)
            self.rotation = torch.stack([angles.cos(), angles.sin()]).to(checkpoint.dtype)
        self.cache = torch.empty(2, 1, own.stop - own.start, positions, width, dtype=checkpoint.dtype)
        self.seen = 0

    def __call__(self, x: Tensor) -> Tensor:
        first, self.seen = self.seen, self.seen + len(x)
        if len(self.key_of_head) == 0:
            return self.output(x[:, :0])
        q, k, v = (
            projection(x).view(len(x), -1, self.width).transpose(0, 1) for projection in self.projections
        )
        if self.norms:
            q, k = self.norms[0](q), self.norms[1](k)
        if self.rotation is not None:
            cos, sin = self.rotation[:, first : self.seen]
            half = self.width // 2
            q, k = (
                part * cos + torch.cat([-part[..., half:], part[..., :half]], -1) * sin for part in (q, k)
            )
        self.cache[:, 0, :, first : self.seen] = torch.stack([k, v])[:, self.key_of_head]
        k, v = self.cache[..., : self.seen, :]
        mixed = functional.scaled_dot_product_attention(q[None], k, v, is_causal=len(x) > 1)
        return self.output(mixed[0].transpose(0, 1).flatten(1))


def feed_forward(checkpoint: Checkpoint, name: str, is_sliced: bool = True) -> Block:
    activation = checkpoint.config.get("activation_function" if checkpoint.is_gpt2 else "hidden_act")
    if activation not in (None, "gelu_new" if checkpoint.is_gpt2 else "silu"):
        raise UnusableModelError(f"the activation {activation} is not supported")
    if checkpoint.is_gpt2:
        units = share_of(checkpoint.shape(f"{name}.c_fc.bias")[0])
        up, down = checkpoint.linear(f"{name}.c_fc", units), checkpoint.linear(f"{name}.c_proj", inputs=units)
        return lambda x: down(functional.gelu(up(x), approximate="tanh"))
    units = share_of(checkpoint.shape(f"{name}.up_proj.weight")[0]) if is_sliced else ALL
    gate, up = checkpoint.linear(f"{name}.gate_proj", units), checkpoint.linear(f"{name}.up_proj", units)
    down = checkpoint.linear(f"{name}.down_proj", inputs=units)
    return lambda x: down(functional.silu(gate(x)) * up(x))


class Mixture:
    """Tensor-parallel, each rank has a slice of every expert. With an exchange it has whole ones."""

    def __init__(self, checkpoint: Checkpoint, name: str, exchange: Exchange | None) -> None:
        self.config, self.exchange = checkpoint.config, exchange
        self.router = checkpoint.linear(f"{name}.gate")
        ids = exchange.local_experts if exchange else range(checkpoint.shape(f"{name}.gate.weight")[0])
        self.experts = [feed_forward(checkpoint, f"{name}.experts.{id}", not exchange) for id in ids]

    def route(self, x: Tensor) -> tuple[Tensor, Tensor]:
        weights, ids = self.router(x).float().softmax(-1).topk(self.config["num_experts_per_tok"])
        return weights / weights.sum(-1, keepdim=True) if self.config.get("norm_topk_prob") else weights, ids

    def __call__(self, x: Tensor) -> Tensor:
        total = torch.zeros_like(x)
        if not self.exchange:
            weights, ids = self.route(x)
            for id in ids.unique().tolist():
                tokens, k = (ids == id).nonzero(as_tuple=True)
                total.index_add_(
                    0, tokens, self.experts[id](x[tokens]) * weights[tokens, k, None].to(x.dtype)
                )
            return total
        own = share_of(len(x))
        weights, ids = self.route(x[own])
        batch = self.exchange.dispatch(x[own], ids)
        outputs, offsets = self.exchange.outputs(batch), batch.offsets.tolist()
        for expert, first, end in zip(self.experts, offsets, offsets[1:], strict=False):
            if end > first:
                outputs[first:end] = expert(batch.rows[first:end])
        self.exchange.combine(outputs, batch, weights, out=total[own])
        return total


def open_exchange(checkpoint: Checkpoint, most_tokens: int) -> Exchange:
    config = checkpoint.config
    if config["model_type"] != "qwen3_moe":
        raise UnusableModelError("the model has no experts; leave --expert-parallel out")
    experts = config.get("num_experts") or config["num_local_experts"]
    tokens = -(-most_tokens // dist.get_world_size())
    return Exchange(
        communicator(),
        experts,
        config["num_experts_per_tok"],
        config["hidden_size"],
        tokens,
        checkpoint.dtype,
    )


class ShardedModel:
    def __init__(
        self, checkpoint: Checkpoint, prompt_tokens: int, new_tokens: int, is_expert_parallel: bool
    ) -> None:
        config, is_gpt2, positions = checkpoint.config, checkpoint.is_gpt2, prompt_tokens + new_tokens - 1
        if positions > (most := config.get("n_positions") or config["max_position_embeddings"]):
            raise UnusableModelError(
                f"the model takes {most} tokens; shorten the prompt or lower --n-predict"
            )
        exchange = open_exchange(checkpoint, prompt_tokens) if is_expert_parallel else None
        embedding = "wte" if is_gpt2 else "embed_tokens"
        self.dtype, self.embedding = checkpoint.dtype, checkpoint.mapped(f"{embedding}.weight")
        self.positions = checkpoint.mapped("wpe.weight") if is_gpt2 else None
        self.blocks: list[tuple[Block, Block]] = []
        for index in range(config.get("num_hidden_layers") or config["n_layer"]):
            layer = f"h.{index}" if is_gpt2 else f"layers.{index}"
            norms = ("ln_1", "ln_2") if is_gpt2 else ("input_layernorm", "post_attention_layernorm")
            is_sparse = checkpoint.has(f"{layer}.mlp.gate.weight")
            rest: Block = (
                Mixture(checkpoint, f"{layer}.mlp", exchange)
                if is_sparse
                else feed_forward(checkpoint, f"{layer}.mlp")
            )
            attention: Block = Attention(checkpoint, layer, positions)
            for norm, block in zip(norms, (attention, rest), strict=True):
                self.blocks.append((checkpoint.norm(f"{layer}.{norm}"), block))
        self.last_norm = checkpoint.norm("ln_f" if is_gpt2 else "norm")
        self.words = share_of(len(self.embedding))
        self.head = checkpoint.linear(
            "lm_head" if checkpoint.has("lm_head.weight") else embedding, self.words
        )
        self.seen = 0

    def step(self, tokens: list[int]) -> Tensor:
        """Takes the prompt, or one more token, and gives the logits of the next."""
        x = self.embedding[tokens].to(self.dtype)
        if self.positions is not None:
            x += self.positions[self.seen : self.seen + len(tokens)]
        self.seen += len(tokens)
        for norm, block in self.blocks:
            part = block(norm(x))
            dist.all_reduce(part)
            x += part
        logits = torch.zeros(len(self.embedding))
        logits[self.words] = self.head(self.last_norm(x[-1:]))[0]
        dist.all_reduce(logits)
        return logits
