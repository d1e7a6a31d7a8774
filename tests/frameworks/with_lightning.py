"""Lightning's Trainer."""

import os

import lightning
import torch
from lightning.pytorch.strategies import DDPStrategy
from tiny_job import BATCH, RANKS, RATE, make_model, report, samples


class Module(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.model = make_model()

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        loss = self.model(**batch).loss
        self.log("loss", loss, sync_dist=True)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=RATE)


devices = int(os.environ["LOCAL_WORLD_SIZE"])
strategy = DDPStrategy(process_group_backend="tutti")
trainer = lightning.Trainer(
    accelerator="cpu",
    strategy=strategy,
    devices=devices,
    num_nodes=RANKS // devices,
    max_epochs=1,
    logger=False,
    enable_progress_bar=False,
)
module = Module()
trainer.fit(module, torch.utils.data.DataLoader(samples(), BATCH))
report(module.model)
