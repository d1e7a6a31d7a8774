"""The decoder among the examples, against transformers in one process."""

import contextlib
import importlib
import io
import re
import sys
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from conftest import SOURCE, run
from tiny_models import CONFIGS, save_tiny_model
from torch_jobs import run_job

PROMPTS = ["Tutti sums", "a"]
STEPS = 6


@pytest.fixture(autouse=True)
def _examples(monkeypatch):
    monkeypatch.syspath_prepend(SOURCE / "examples")
    # A process that has started OpenMP's threads cannot be forked.
    torch.set_num_threads(1)


@torch.no_grad()
def unsharded(model, tokenizer, prompt, steps=STEPS):
    tokens = tokenizer.encode(prompt).ids
    for _ in range(steps):
        logits = model(torch.tensor([tokens])).logits[0]
        tokens.append(int(logits[-1].argmax()))
    return tokenizer.decode(tokens), logits[-steps:]


def expect_equal(wanted, ranks, prompt, *flags, folder="model", **variables):
    text, logits = wanted
    decode = importlib.import_module("decode")
    words = ["--model-dir", folder, "--prompt", prompt, "--n-predict", str(len(logits)), "--ignore-eos"]

    def on_rank(rank):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            decode.generate(decode.parse_arguments())
        return printed.getvalue()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["decode.py", *words, "--save-logits", "logits.pt", *flags])
        for name, value in variables.items():
            patch.setenv(name, value)
        first, *others = run_job(on_rank, ranks)
    assert (first[: first.index("\ndecode :")], others) == (text, [""] * (ranks - 1))
    torch.testing.assert_close(torch.load("logits.pt"), logits, rtol=1e-4, atol=1e-3)


def every_setting():
    families = run("tutti", "check", "--list").stdout.split("\n\n")[0].splitlines()[1:]
    assert len(families) > 5
    for family in families:
        for size in ("1M", "64M"):
            yield {"TUTTI_ALGO": family.split()[0], "TUTTI_BUFFSIZE": size}
    for algorithm in ("ring", "fullmesh"):
        yield {"HCCL_ALGO": f"level0:{algorithm}", "HCCL_BUFFSIZE": "200", "HCCL_OP_EXPANSION_MODE": "AIV"}


@pytest.mark.parametrize("kind", CONFIGS)
def test_tensor_parallel_logits_match(kind):
    model = save_tiny_model(kind)
    for ranks, prompt in zip((4, 1), PROMPTS, strict=True):
        expect_equal(unsharded(*model, prompt), ranks, prompt)


@pytest.mark.parametrize(
    ("ranks", "flags"), [(16, []), (3, ["--expert-parallel"]), (8, ["--expert-parallel"])]
)
def test_a_mixture_matches(ranks, flags):
    expect_equal(unsharded(*save_tiny_model("qwen3_moe"), PROMPTS[0]), ranks, PROMPTS[0], *flags)


def test_no_setting_changes_the_tokens():
    wanted = unsharded(*save_tiny_model("qwen2"), PROMPTS[0])
    for variables in every_setting():
        expect_equal(wanted, 3, PROMPTS[0], **variables)


def test_the_command_prints_one_line_of_speed():
    text, _ = unsharded(*save_tiny_model("qwen2"), PROMPTS[0])
    command = [
        sys.executable,
        SOURCE / "examples" / "decode.py",
        "--model-dir",
        "model",
        "--prompt",
        PROMPTS[0],
    ]
    printed = run("tutti", "run", "-n", "2", "--", *command, "--n-predict", "6", "--seed", "1").stdout
    assert re.fullmatch(
        re.escape(text) + r"\ndecode : 6 tokens in \d+\.\d s = \d+\.\d t/s \(greedy\)\n", printed
    )
    Path("model/config.json").write_text('{"model_type": "bert"}')
    assert "the model's type is bert; use one of" in run(*command, status=1).stderr


@pytest.mark.slow
@pytest.mark.timeout(1500)
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"])
def test_a_pretrained_model_gives_the_tokens_of_one_process(name):
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    except OSError:
        pytest.skip("the model hub cannot be reached")
    for index, prompt in enumerate(["The capital of France is", "def fibonacci(n):"]):
        wanted = unsharded(model, tokenizers.Tokenizer.from_pretrained(name), prompt, 16)
        for variables in every_setting():
            expect_equal(wanted, 2 + index, prompt, folder=name, **variables)
