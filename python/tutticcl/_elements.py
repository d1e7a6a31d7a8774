"""Element types and operators."""

from dataclasses import dataclass
from typing import Literal, TypeAlias


@dataclass(frozen=True)
class PremulSum:
    """This operator multiplies each rank's input by that rank's `scalar`, and sums the products.

    It applies to integer, floating-point and complex arrays.
    """

    scalar: float
    """The factor must be a real number.

    It keeps at least the precision of float32. For an integer array, it must be a value of the array's type.
    """


Operator: TypeAlias = Literal["sum", "prod", "min", "max", "avg", "and", "or", "xor"] | PremulSum
"""A reduction takes one of these operators as `op`.

Integers of 8 to 64 bits take all of them, and their average is computed without overflow. The types float16,
bfloat16, float32, float64, float8_e4m3fn and float8_e5m2 take all but `"and"`, `"or"` and `"xor"`. These
types may come from NumPy, ml_dtypes or torch. Sums of the types narrower than float32 accumulate in float32.
`"min"` and `"max"` return NaN if any input is NaN.

Complex numbers take `"sum"`, `"avg"` and `PremulSum`. Booleans take `"and"`, `"or"` and `"xor"`. For
booleans, `"sum"` and `"max"` mean `"or"`, and `"prod"` and `"min"` mean `"and"`.

Any other type that holds no Python objects can be moved, but not reduced.
"""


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
