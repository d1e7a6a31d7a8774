"""Reads figures from the stored run."""

import json
from statistics import median

from . import SOURCE

RUN = json.loads((SOURCE / "bench/run.json").read_text())


def below(prefix: str) -> list[str]:
    """The next parts of the names that begin so, in the order of the run."""
    names = (name.removeprefix(f"{prefix}/") for name in RUN if name.startswith(f"{prefix}/"))
    return list(dict.fromkeys(name.split("/")[0] for name in names))


def figure(name: str) -> float:
    return float(median(RUN[name]))


def ratio(prefix: str, over: str, under: str) -> float:
    """Within each repeat, since the machine's speed changes between them."""
    return float(
        median(a / b for a, b in zip(RUN[f"{prefix}/{over}"], RUN[f"{prefix}/{under}"], strict=True))
    )


def over_best(setting: str) -> dict[tuple[str, int], float]:
    cells = {}
    for operation in below(f"mpi/{setting}"):
        for size in below(f"mpi/{setting}/{operation}"):
            cell = f"mpi/{setting}/{operation}/{size}"
            if not setting.startswith("shareable") or int(size) >= 1 << 20:
                cells[operation, int(size)] = min(figure(f"{cell}/{library}") for library in below(cell))
    return cells


def spell(size: int | str) -> str:
    power = (int(size).bit_length() - 1) // 10
    return f"{int(size) >> 10 * power} {('B', 'KiB', 'MiB', 'GiB')[power]}"
