"""Element types and operators."""

from dataclasses import dataclass
from typing import Literal, TypeAlias


@dataclass(frozen=True)
class PremulSum:
    """An operator: each rank's input is multiplied by that rank's `scalar`, and then summed."""

    scalar: float


Operator: TypeAlias = Literal["sum", "prod", "min", "max", "avg", "and", "or", "xor"] | PremulSum


@dataclass(frozen=True, eq=False, slots=True)
class Element:
    """An element travels as `lanes` values of the library's `type`, each of `lane_bytes`."""

    name: str
    type: int
    lanes: int
    lane_bytes: int
    operators: dict[object, int]
    can_premultiply: bool = False
    device: int | None = None
    """The GPU of an array that has these elements, or None for the host."""
