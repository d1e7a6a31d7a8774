"""Hugging Face's Trainer."""

import torch
from tiny_job import BATCH, RATE, STEPS, make_model, report, samples
from transformers import Trainer, TrainingArguments

torch.distributed.init_process_group("tutti")
arguments = TrainingArguments(
    "output",
    use_cpu=True,
    max_steps=STEPS,
    per_device_train_batch_size=BATCH,
    optim="sgd",
    learning_rate=RATE,
    save_strategy="no",
    report_to="none",
    disable_tqdm=True,
)
model = make_model()
Trainer(model, arguments, train_dataset=samples()).train()
report(model)
torch.distributed.destroy_process_group()
