"""What a dispatch has brought."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .. import _core
from .._arrays.frameworks import Array, Framework


@dataclass(frozen=True)
class Form:
    """What gives a batch's bytes their types and shapes."""

    framework: Framework
    tokens: int
    max_tokens: int
    hidden: int
    row_type: str
    scales_per_row: int
    rows_per_expert: int | None
    """Set in the batched layout."""
    choices_per_row: int | None
    """Set in the deduplicated layout."""
    device: int | None
    """The GPU that has the rows and their scales. The other arrays lie on the host."""


class Batch:
    """The rows that this rank's experts have to work on, as arrays of the kind that was dispatched.

    The arrays are views of the batch's own memory, and stay valid for as long as they are referred to. In
    the batched layout, the first axis of `rows` and its companions is two: [local experts, max_rows].
    What lies beyond an expert's count is zeros. On a GPU, only `rows` and `scales` lie there.
    """

    def __init__(self, native: _core.Batch, form: Form) -> None:
        self._native, self._form = native, form
        self._has_borrowed = False

    @cached_property
    def rows(self) -> Array:
        """[rows, hidden]. Quantized rows are int8 or float8_e4m3fn; in NumPy without ml_dtypes, bytes."""
        return self._rows_in(self._native.rows(), self._form.row_type, self._form.hidden)

    @cached_property
    def counts(self) -> Array:
        """[local experts], int64: how many rows each has."""
        return self._form.framework.view(self._native.counts(), "int64", (-1,))

    @cached_property
    def offsets(self) -> Array:
        """[local experts + 1], int64: each expert's first row. Without gaps, the running sums of `counts`."""
        return self._form.framework.view(self._native.offsets(), "int64", (-1,))

    @cached_property
    def origins(self) -> Array:
        """[rows, 3], int32: the rank, token and k that each row comes from."""
        return self._by_row(self._native.origins(), "int32", 3)

    @cached_property
    def local_ids(self) -> Array:
        """[rows], int32: each row's local expert. Deduplicated: [rows, choices], with -1 for other ranks'."""
        return self._by_row(self._native.local_ids(), "int32", self._form.choices_per_row)

    @cached_property
    def weights(self) -> Array:
        """Like `local_ids`, in float32: the weights that were given to dispatch, or ones."""
        return self._by_row(self._native.weights(), "float32", self._form.choices_per_row)

    @cached_property
    def scales(self) -> Array | None:
        """[rows, scales per row], float32, if the rows are quantized. A value is its code times its scale."""
        count = self._form.scales_per_row
        return self._rows_in(self._native.scales(), "float32", count) if count else None

    def _room_of_its_own(self) -> Array | None:
        """Memory for the outputs, if the window will not do."""
        return None

    def _shape(self, width: int | None) -> tuple[int, ...]:
        rows, per_expert = self._native.row_count(), self._form.rows_per_expert
        first = (rows,) if per_expert is None else (len(self._native.counts()) // 8, per_expert)
        return first if width is None else (*first, width)

    def _by_row(self, memory: Any, type_name: str, width: int | None) -> Array:
        return self._form.framework.view(memory, type_name, self._shape(width))

    def _rows_in(self, memory: Any, type_name: str, width: int) -> Array:
        if self._form.device is None:
            return self._by_row(memory, type_name, width)
        return self._form.framework.view_on_device(self._form.device, memory, type_name, self._shape(width))
