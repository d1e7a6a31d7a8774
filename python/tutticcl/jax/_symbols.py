"""The addresses of what a loaded library does not export, from the symbol table in its file."""

import ctypes
import mmap
import os
import re
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

# ELF with 64 bits, little-endian
_MAGIC = b"\x7fELF\x02\x01"
_HEADER = struct.Struct("<40xQ12xH")
_SECTION = np.dtype(
    {
        "names": ["kind", "offset", "size", "link"],
        "formats": ["<u4", "<u8", "<u8", "<u4"],
        "offsets": [4, 24, 32, 40],
        "itemsize": 64,
    }
)
_SYMBOL = np.dtype([("name", "<u4"), ("details", "<u4"), ("value", "<u8"), ("size", "<u8")])
_SYMBOL_TABLE = 2


class Symbol(NamedTuple):
    address: int
    size: int


def find_symbols(library: Path, patterns: Mapping[str, str]) -> dict[str, Symbol]:
    """For each key, the one symbol whose name matches its regular expression, if there is just one.

    An expression begins with eight plain characters.
    """
    try:
        handle = ctypes.CDLL(str(library), os.RTLD_NOLOAD)._handle
        with library.open("rb") as file:
            image = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError:
        return {}
    if image[: len(_MAGIC)] != _MAGIC:
        return {}
    # A handle points to the loader's `link_map`, which begins with the library's offset in memory.
    base = ctypes.c_size_t.from_address(handle).value
    start, count = _HEADER.unpack_from(image)
    sections = np.frombuffer(image, _SECTION, count, start)
    found = {}
    for _, offset, size, link in sections[sections["kind"] == _SYMBOL_TABLE].tolist():
        symbols = np.frombuffer(image, _SYMBOL, size // _SYMBOL.itemsize, offset)
        names = int(sections[link]["offset"]) + symbols["name"].astype(np.int64)
        # There are half a million names, so their beginnings are compared first.
        beginnings = np.ndarray(len(image) - 7, "S8", image, strides=(1,))[names].view("<u8")
        for key, pattern in patterns.items():
            (near,) = np.nonzero(beginnings == int.from_bytes(pattern[:8].encode(), "little"))
            match = re.compile(pattern.encode() + b"\0").match
            fits = [match(image, start) is not None for start in names[near].tolist()]
            matches = set(symbols[near[fits]][["value", "size"]].tolist())
            if len(matches) == 1:
                ((value, length),) = matches
                found[key] = Symbol(base + value, length)
    return found
