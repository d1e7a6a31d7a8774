"""A model that transformers splits over the ranks as it loads it."""

import torch
from tiny_job import RANK, RANKS, RATE, STEPS, TOKENS, make_model, report
from transformers import AutoModelForCausalLM
from transformers.distributed import DistributedConfig

folder = f"model{RANK}"
make_model().save_pretrained(folder)

torch.distributed.init_process_group("tutti")
model = AutoModelForCausalLM.from_pretrained(folder, distributed_config=DistributedConfig(tp_size=RANKS))
optimizer = torch.optim.SGD(model.parameters(), lr=RATE, foreach=False)
for rows in TOKENS.chunk(STEPS):
    optimizer.zero_grad()
    model(input_ids=rows, labels=rows).loss.backward()
    optimizer.step()
report(model)
torch.distributed.destroy_process_group()
