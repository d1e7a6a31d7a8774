"""Arrays that reach the library through a copy."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._core import Buffer
from .._errors import InvalidArgumentError

Footprint = np.ndarray[Any, Any]
"""Says which bytes an array takes up. It is never read."""


@dataclass(frozen=True, slots=True)
class Staging:
    """The owner of a buffer that stands in for `array`."""

    array: object
    copy: object
    footprint: Footprint | None


def footprint(address: int, shape: Sequence[int], byte_strides: Sequence[int], size: int) -> Footprint:
    interface = {
        "version": 3,
        "data": (address or 1, True),
        "typestr": f"|V{size}",
        "shape": tuple(shape),
        "strides": tuple(byte_strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def footprint_of(buffer: Buffer) -> Footprint | None:
    if isinstance(buffer.owner, Staging):
        return buffer.owner.footprint
    size = buffer.element.lane_bytes
    return footprint(buffer.address, [buffer.count], [size], size)


def arrays_of(buffer: Buffer) -> Iterator[object]:
    """Those of the caller."""
    owner = buffer.owner
    array = owner.array if isinstance(owner, Staging) else owner
    if isinstance(array, list):
        for part in array:
            yield from arrays_of(part) if isinstance(part, Buffer) else (part,)
    else:
        yield array


def fill_of(arguments: tuple[Any, ...]) -> Callable[[], object] | None:
    """What copies a call's input into its stand-in. It runs once earlier calls have written that input."""
    return getattr(arguments[0], "fill", None) if arguments else None


def require_distinct_elements(shape: Sequence[int], strides: Sequence[int], size: int) -> None:
    """`size` is that of an element, in the unit of the strides."""
    axes = sorted((abs(stride), length) for length, stride in zip(shape, strides, strict=True) if length > 1)
    if not axes or 0 in shape:
        return
    if axes[0][0] == 0:
        raise InvalidArgumentError("the output is expanded, so its elements share memory; copy it")
    reaches = itertools.accumulate((stride * (length - 1) for stride, length in axes), initial=size)
    if all(stride >= reach for (stride, _), reach in zip(axes, reaches, strict=False)):
        return
    places = np.zeros(1, np.int64)
    for stride, length in axes:
        places = np.sort(np.add.outer(places, stride * np.arange(length)), axis=None)
        if np.diff(places).min() < size:
            raise InvalidArgumentError("the elements of the output share memory; copy it")


def require_distinct_blocks(blocks: Sequence[Buffer]) -> None:
    """The library checks this too, but sees only the copies."""
    known = [(rank, place) for rank, block in enumerate(blocks) if (place := footprint_of(block)) is not None]
    for (first, one), (second, other) in itertools.combinations(known, 2):
        if np.shares_memory(one, other):
            raise InvalidArgumentError(
                f"output blocks {first} and {second} overlap; give each its own memory"
            )


def with_input_apart(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The library allows only one overlap for each collective, so for any other the input is copied."""
    source: Buffer = arguments[0]
    copy = source.packed_like()
    apart = _standing_in(source, copy)
    steps = [step for step in (source.fill, lambda: copy.copy_from(source)) if step]
    apart.fill = lambda: [step() for step in steps]
    return (apart, *arguments[1:])


def output_apart(target: Buffer) -> Buffer:
    copy = target.packed_like()
    apart = _standing_in(target, copy)
    apart.write_back = lambda: target.copy_from(copy)
    return apart


def _standing_in(buffer: Buffer, copy: Buffer) -> Buffer:
    owner = Staging([buffer], copy, footprint_of(buffer))
    apart = Buffer(copy.address, copy.count, buffer.element.type, buffer.element, owner)
    apart.counts = buffer.counts
    return apart
