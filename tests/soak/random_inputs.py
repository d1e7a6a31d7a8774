"""The inputs of the torch and JAX programs. All ranks draw those of all."""

import numpy as np
from numpy.typing import NDArray


def draw_count(random: np.random.Generator) -> int:
    return int(random.integers(random.choice([3, 40, 3000, 3000, 30_000]))) | 1


def draw_type(random: np.random.Generator) -> str:
    return str(random.choice(["float32", "int32"]))


def draw_rows(random: np.random.Generator, ranks: int, length: int, dtype: str) -> NDArray[np.number]:
    """Whole numbers, whose sums are exact."""
    return random.integers(-(2**20), 2**20, (ranks, length), np.int32).astype(dtype)
