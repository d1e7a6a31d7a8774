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
    """Holds the rows that one dispatch has brought to this rank's experts.

    Its arrays are of the kind that was dispatched, such as NumPy arrays or tensors. They are views of the
    batch's own memory, and stay valid for as long as you refer to them. A batch can be combined at any later
    time, and more than once.

    In the batched layout, the two axes `[local experts, max_rows]` replace the axis `rows` in all shapes
    below, and zeros pad each expert's rows. Anything that you write into the padding may reappear in a later
    batch.

    On a GPU, only `rows` and `scales` are device memory. They are arrays of torch, CuPy or Numba if the
    tokens were, and otherwise objects with `__cuda_array_interface__`. A later dispatch reuses the memory of
    a batch that you have dropped, so work on a batch belongs on the stream of that dispatch's tokens.
    """

    def __init__(self, native: _core.Batch, form: Form) -> None:
        self._native, self._form = native, form
        self._has_borrowed = False

    @cached_property
    def rows(self) -> Array:
        """The received tokens have the shape `[rows, hidden]`.

        Quantized rows are `int8` or `float8_e4m3fn`. NumPy shows fp8 as bytes unless it has `ml_dtypes`.
        """
        return self._rows_in(self._native.rows(), self._form.row_type, self._form.hidden)

    @cached_property
    def counts(self) -> Array:
        """This `int64` array has the number of rows of each local expert."""
        return self._form.framework.view(self._native.counts(), "int64", (-1,))

    @cached_property
    def offsets(self) -> Array:
        """This `int64` array has the first row of each local expert, and one more entry for the end.

        Without padding, these are the running sums of `counts`. They do not locate rows in the deduplicated
        layout.
        """
        return self._form.framework.view(self._native.offsets(), "int64", (-1,))

    @cached_property
    def origins(self) -> Array:
        """This `int32` array has the shape `[rows, 3]`, and gives each row's source rank, token and k.

        All three are -1 in a padding row.
        """
        return self._by_row(self._native.origins(), "int32", 3)

    @cached_property
    def local_ids(self) -> Array:
        """This `int32` array has the local expert of each row, or -1 for padding.

        In the deduplicated layout it has the shape `[rows, top_k + shared_experts]`, and is -1 for the
        experts of other ranks.
        """
        return self._by_row(self._native.local_ids(), "int32", self._form.choices_per_row)

    @cached_property
    def weights(self) -> Array:
        """This `float32` array has the weight for each entry of `local_ids`.

        The weights are those that were given to dispatch, or else 1. They are 0 wherever the local id is -1.
        """
        return self._by_row(self._native.weights(), "float32", self._form.choices_per_row)

    @cached_property
    def scales(self) -> Array | None:
        """This `float32` array has the shape `[rows, scales per row]`, or is `None` without quantization.

        The value of an element is its code times its scale.
        """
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
