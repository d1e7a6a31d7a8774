"""Generates text with a Hugging Face model whose weights are split over the ranks.

    tutti run -n 2 -- python examples/decode.py --model-dir HuggingFaceTB/SmolLM2-135M-Instruct

It needs torch, safetensors and tokenizers, and huggingface_hub for a model that is given by name.
"""

import argparse
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from sharded_model import MODEL_TYPES, Checkpoint, ShardedModel, UnusableModelError
from tokenizers import Tokenizer
from torch._C._distributed_c10d import HashStore


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--model-dir", required=True, help=f"a folder or a name on the hub; one of {', '.join(MODEL_TYPES)}")
    add("--prompt", default="The capital of France is")
    add("--n-predict", type=int, default=200, help="the most tokens to generate (default: 200)")
    add("--seed", type=int, default=0, help="for sampling")
    add("--temperature", type=float, default=0, help="above 0, samples instead of taking the best token")
    add("--ignore-eos", action="store_true", help="go on after the end of the text")
    add("--dtype", choices=["float32", "bfloat16"], default="float32")
    add("--expert-parallel", action="store_true", help="give each rank whole experts, not a slice of all")
    add("--backend", default="tutti", help="of torch.distributed (default: tutti)")
    add("--save-logits", metavar="FILE", help="write each step's logits for torch.load")
    arguments = parser.parse_args()
    if arguments.n_predict < 1 or not arguments.temperature >= 0:
        parser.error("--n-predict must be at least 1, and --temperature at least 0")
    return arguments


def find_folder(name: str) -> Path:
    """Rank 0 alone asks the hub, and ranks on other hosts then fetch their own copy."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    def download() -> str | UnusableModelError:
        try:
            return snapshot_download(
                name, allow_patterns=["config.json", "tokenizer.json", "model*.safetensors"]
            )
        except Exception as error:
            return UnusableModelError(f"{name} is no folder, and the hub says: {error}")

    found = [download() if dist.get_rank() == 0 else ""]
    dist.broadcast_object_list(found)
    folder = download() if isinstance(found[0], str) and not Path(found[0]).is_dir() else found[0]
    if isinstance(folder, UnusableModelError):
        raise folder
    return Path(folder)


@torch.inference_mode()
def generate(arguments: argparse.Namespace) -> None:
    folder = find_folder(arguments.model_dir)
    checkpoint = Checkpoint(folder, getattr(torch, arguments.dtype))
    if not (folder / "tokenizer.json").is_file():
        raise UnusableModelError(f"{folder} has no tokenizer.json; save the model's tokenizer there")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompt = tokenizer.encode(arguments.prompt).ids
    if not prompt:
        raise UnusableModelError("the prompt has no tokens; give some text")
    model = ShardedModel(checkpoint, len(prompt), arguments.n_predict, arguments.expert_parallel)
    ends = checkpoint.config.get("eos_token_id")
    ends = [] if arguments.ignore_eos else ends if isinstance(ends, list) else [ends]

    # All ranks have the same logits and the same seed, and so pick the same token.
    random = torch.Generator().manual_seed(arguments.seed)
    tokens, history = list(prompt), []
    if len(prompt) > 1:
        model.step(prompt[:-1])
    start = time.perf_counter()
    for _ in range(arguments.n_predict):
        logits = model.step(tokens[-1:])
        history += [logits] if arguments.save_logits else []
        if arguments.temperature == 0:
            tokens.append(int(logits.argmax()))
        else:
            tokens.append(int((logits / arguments.temperature).softmax(0).multinomial(1, generator=random)))
        if tokens[-1] in ends:
            break
    seconds, count = time.perf_counter() - start, len(tokens) - len(prompt)

    if dist.get_rank() == 0:
        print(tokenizer.decode(tokens))
        manner = "greedy" if arguments.temperature == 0 else "sampled"
        print(f"decode : {count} tokens in {seconds:.1f} s = {count / seconds:.1f} t/s ({manner})")
        if arguments.save_logits:
            torch.save(torch.stack(history), arguments.save_logits)


def main() -> None:
    arguments = parse_arguments()
    if "RANK" in os.environ:
        dist.init_process_group(arguments.backend)
    else:
        dist.init_process_group(arguments.backend, store=HashStore(), rank=0, world_size=1)
    try:
        generate(arguments)
    except UnusableModelError as error:
        sys.exit(f"decode.py: {error}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
