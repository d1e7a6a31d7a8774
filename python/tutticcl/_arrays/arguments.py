"""Turns the arguments of a call into buffers and operators."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._core import Buffer
from .._elements import Element, Operator, PremulSum
from .._errors import InvalidArgumentError
from .frameworks import READ, Array
from .lookup import framework_of, locate_unfilled
from .staging import require_distinct_blocks


def nothing_like(buffer: Buffer) -> Buffer:
    """Stands for a buffer that only the root has."""
    return type(buffer)(0, 0, buffer.element.type, buffer.element, ())


def require_one_type(source: Buffer, target: Buffer) -> None:
    if source.element is not target.element:
        if source.element.device != target.element.device:
            raise InvalidArgumentError(
                f"the call has arrays on {place_of(source)} and on {place_of(target)}; move them to one side"
            )
        raise InvalidArgumentError(
            f"the arrays hold {source.element.name} and {target.element.name}; give them one type"
        )


def place_of(buffer: Buffer) -> str:
    return "the CPU" if buffer.element.device is None else f"cuda:{buffer.element.device}"


def whole_number(value: int, name: str, lowest: int = 0, highest: int = 2**31 - 1) -> int:
    number = operator.index(value)
    if not lowest <= number <= highest:
        raise InvalidArgumentError(f"{name} is {number}; it must be {lowest} to {highest}")
    return number


def operator_for(op: Operator, element: Element) -> int | Buffer | tuple[float, int]:
    if isinstance(op, PremulSum):
        if element.can_premultiply:
            return _premultiplier(op.scalar, element)
    elif op in element.operators:
        return element.operators[op]
    choices = f"use one of {', '.join(map(str, element.operators))}" if element.operators else "convert it"
    raise InvalidArgumentError(f"the operator {op!r} does not apply to {element.name}; {choices}")


def _premultiplier(given: Any, element: Element) -> Buffer | tuple[float, int]:
    """A float would lose the last bits of a long integer, so those go as an element."""
    scalar = given.item() if hasattr(given, "item") else given
    if scalar.imag:
        raise InvalidArgumentError(f"the scalar {scalar} is complex; multiply the array by it first")
    scalar = scalar.real
    if "int" not in element.name:
        return float(scalar), element.type
    limits = np.iinfo(element.name)
    if not limits.min <= scalar <= limits.max or scalar != int(scalar):
        raise InvalidArgumentError(
            f"the scalar {scalar} is no value of {element.name}; convert the array to a type that holds it"
        )
    return locate_unfilled(np.array([int(scalar)], element.name), READ)


def is_list(array: Array) -> bool:
    return isinstance(array, list | tuple)


def rows_of(array: Array) -> int:
    shape = framework_of(array).shape_of(array)
    return shape[0] if shape else 1


def row_length(array: Array, element: Element) -> int:
    return math.prod(framework_of(array).shape_of(array)[1:]) * element.lanes


def empty_rows(like: Array, rows: int) -> Array:
    framework = framework_of(like)
    return framework.empty(like, (rows, *framework.shape_of(like)[1:]))


def equal_counts(array: Array, ranks: int) -> list[int]:
    if rows_of(array) % ranks != 0:
        raise InvalidArgumentError(
            f"{rows_of(array)} rows do not make {ranks} equal blocks; pad them, or give the blocks' sizes"
        )
    return [rows_of(array) // ranks] * ranks


def checked_counts(counts: Iterable[int], ranks: int) -> list[int]:
    numbers = [whole_number(count, "a count", 0, 2**47) for count in counts]
    if len(numbers) != ranks:
        raise InvalidArgumentError(f"there are {len(numbers)} counts; give one for each of {ranks} ranks")
    return numbers


def locate_blocks(array: Array, access: int, ranks: int, counts: Sequence[int] | None) -> Buffer:
    """One block for each rank: a list of arrays, `counts` rows of one array, or its equal parts."""
    if is_list(array):
        if counts is not None:
            raise InvalidArgumentError("a list of arrays needs no counts; leave them out")
        return _locate_list(array, access, ranks)
    buffer = locate_unfilled(array, access)
    if counts is not None:
        counts = checked_counts(counts, ranks)
        if sum(counts) != rows_of(array):
            raise InvalidArgumentError(
                f"the counts add up to {sum(counts)}, but the array has {rows_of(array)} rows"
            )
        length = row_length(array, buffer.element)
        buffer.counts = [count * length for count in counts]
    elif buffer.count % (ranks * buffer.element.lanes) != 0:
        elements = buffer.count // buffer.element.lanes
        raise InvalidArgumentError(
            f"{elements} elements do not make {ranks} equal blocks; pad them, or give the blocks' sizes"
        )
    return buffer


def with_counts(blocks: Buffer, ranks: int) -> Buffer:
    if not blocks.counts:
        blocks.counts = [blocks.count // ranks] * ranks
    return blocks


def _locate_list(arrays: Sequence[Array], access: int, ranks: int) -> Buffer:
    """The arrays stay where they are, as blocks of a buffer that spans them all."""
    if len(arrays) != ranks:
        raise InvalidArgumentError(f"the list has {len(arrays)} arrays; give one for each of {ranks} ranks")
    parts = [locate_unfilled(array, access) for array in arrays]
    element = parts[0].element
    places = [(part.address, part.count) for part in parts]
    base = min((address for address, count in places if count), default=0)
    offsets = []
    for part, (address, count) in zip(parts, places, strict=True):
        require_one_type(parts[0], part)
        offset, excess = divmod(address - base if count else 0, element.lane_bytes)
        if excess:
            raise InvalidArgumentError("an array of the list is not aligned to its elements; clone it")
        offsets.append(offset)

    counts = [count for _, count in places]
    buffer = type(parts[0])(base, max(map(operator.add, offsets, counts)), element.type, element, parts)
    buffer.counts, buffer.offsets = counts, offsets
    if pending := [part.write_back for part in parts if part.write_back]:
        require_distinct_blocks(parts)
        buffer.write_back = lambda: [write_back() for write_back in pending]
    elif access == READ and (fills := [part.fill for part in parts if part.fill]):
        buffer.fill = lambda: [fill() for fill in fills]
    return buffer
