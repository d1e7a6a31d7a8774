"""Hugging Face's accelerate."""

import torch
from accelerate import Accelerator
from tiny_job import BATCH, RATE, make_model, report, samples

torch.distributed.init_process_group("tutti")
accelerator = Accelerator(cpu=True)
network = make_model()
model, optimizer, batches = accelerator.prepare(
    network, torch.optim.SGD(network.parameters(), lr=RATE), torch.utils.data.DataLoader(samples(), BATCH)
)
for batch in batches:
    optimizer.zero_grad()
    accelerator.backward(model(**batch).loss)
    optimizer.step()
report(network)
accelerator.end_training()
