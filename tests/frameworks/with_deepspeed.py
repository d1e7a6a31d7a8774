"""DeepSpeed, at the stage of ZeRO that the argument gives."""

import sys

import deepspeed
import torch
from tiny_job import BATCH, RATE, STEPS, make_model, own_batch, report

deepspeed.init_distributed(dist_backend="tutti")
model = make_model()
config = {
    "train_micro_batch_size_per_gpu": BATCH,
    "zero_optimization": {"stage": int(sys.argv[1]), "reduce_bucket_size": 2**16},
    "zero_allow_untested_optimizer": True,
}
engine, *_ = deepspeed.initialize(
    model=model, optimizer=torch.optim.SGD(model.parameters(), lr=RATE), config=config
)
for step in range(STEPS):
    engine.backward(engine(**own_batch(step)).loss)
    engine.step()
report(engine)
torch.distributed.destroy_process_group()
