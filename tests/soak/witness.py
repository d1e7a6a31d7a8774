"""A rank's side of the ledger, as witness.hpp is in C++."""

import os
import time
from pathlib import Path


def write_to_ledger(folder: Path, rank: int, event: str, text: object = "") -> None:
    line = f"{rank} {event} {text}".replace("\n", " ").encode()[:4000]
    (folder / "ledger").write_bytes(line + b"\n")


class Witness:
    def __init__(self) -> None:
        self.folder = Path(os.environ["SOAK_FOLDER"])
        self.rank, self.ranks, self.victim, self.seed = (
            int(os.environ[f"SOAK_{name}"]) for name in ("RANK", "RANKS", "VICTIM", "SEED")
        )
        self._checked = 0
        self.report("started", os.getpid())

    def report(self, event: str, text: object = "") -> None:
        write_to_ledger(self.folder, self.rank, event, text)

    def check(self, is_right: bool, what: str) -> None:
        self._checked += 1
        if not is_right:
            self.report("wrong", what)

    def report_end_of_work(self) -> None:
        self.report("checked", self._checked)

    def stay_away_if_told(self) -> None:
        away = self.folder / "away"
        if self.rank == self.victim and away.exists():
            self.report("away")
            while away.exists():
                time.sleep(0.02)

    def is_over(self) -> bool:
        return (self.folder / "over").exists()

    def wait_until_over(self) -> None:
        while not self.is_over():
            time.sleep(0.02)
