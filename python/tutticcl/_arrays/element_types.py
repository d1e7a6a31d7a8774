"""What the library makes of each element type, by the name that NumPy, ml_dtypes and torch all give it."""

from functools import cache
from typing import Any

import numpy as np

from .._core import named_type
from .._elements import Element
from .._errors import UnsupportedError

# Both in the order of the C enumerations.
_OPERATORS = {
    name: code for code, name in enumerate(["sum", "prod", "min", "max", "avg", "and", "or", "xor"])
}
_TYPES = [
    *("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"),
]
_BYTE = _TYPES.index("uint8")
_PARTS_OF_COMPLEX = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}


def _operators(*names: str) -> dict[object, int]:
    return {name: _OPERATORS[name] for name in names}


@cache
def element_named(name: str, size: int) -> Element:
    if name in _TYPES:
        names = _OPERATORS if "int" in name else ("sum", "prod", "min", "max", "avg")
        return Element(name, _TYPES.index(name), 1, size, _operators(*names), can_premultiply=True)
    if name in _PARTS_OF_COMPLEX:
        part = _TYPES.index(_PARTS_OF_COMPLEX[name])
        return Element(
            name, named_type(name, part), 2, size // 2, _operators("sum", "avg"), can_premultiply=True
        )
    if name == "bool":
        logical = _operators("min", "max", "and", "or", "xor")
        operators = {"sum": logical["or"], "prod": logical["and"], **logical}
        return Element(name, named_type(name, _BYTE), 1, 1, operators)
    return Element(name, named_type(name, _BYTE), size, 1, {})


@cache
def element_of_dtype(dtype: np.dtype[Any]) -> Element:
    if dtype.hasobject:
        raise UnsupportedError(f"an array of {dtype} holds pointers, which mean nothing to another rank")
    return element_named(str(dtype), dtype.itemsize)
