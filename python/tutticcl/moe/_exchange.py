"""The buffers of one layer of experts, and the calls that move tokens through them."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np

from .. import _core
from .._arrays.arguments import whole_number
from .._arrays.element_types import element_named
from .._arrays.frameworks import READ, WRITE, Array
from .._arrays.lookup import framework_of, locate_unfilled
from .._comm.call_group import RECORDINGS
from .._comm.communicator import Communicator
from .._comm.requests import hold_arrays, release
from .._core import Buffer
from .._errors import InvalidArgumentError
from ._batch import Batch, Form
from ._pending import Pending, PendingQueue
from ._place import place_for

if TYPE_CHECKING:
    from typing_extensions import Unpack


Layout = Literal["packed", "batched", "deduplicated"]

# Both in the order of the C enumerations.
_LAYOUTS = ["packed", "batched", "deduplicated"]
_QUANTIZATIONS = [None, "int8", "fp8"]
_SIZES = {"float32": 4, "bfloat16": 2, "float16": 2}
_FP8_GROUP = 128


class DispatchOptions(TypedDict, total=False):
    active: Array | None
    """[tokens] or [tokens, top_k], bool. What is False is not sent, whatever its id."""
    quantize: Literal["int8", "fp8"] | None
    """Sends int8 with a scale for each token, or fp8 with one for each 128 columns. Equal on all ranks."""
    power_of_two_scales: bool
    """Rounds each scale up to a power of two."""
    scales: Array | None
    """[tokens, scales per row], float32, if `x` is quantized already."""
    like: Batch | None
    """In place of `expert_ids`: sends the tokens where those of this batch went."""
    max_tokens: int | None
    """Lowers the exchange's for this dispatch, and so the rows of a batched expert. Equal on all ranks."""


class CombineOptions(TypedDict, total=False):
    shared: Array | tuple[Array, Array] | None
    """[tokens, hidden], or a pair: the output of a shared expert that ran on this rank. It is added last."""
    presum: bool
    """Sums on the experts' ranks first, so the bits depend on the ranks. Equal on all ranks."""
    out: Array | None
    """[tokens, hidden], to write the result into."""


class Exchange:
    """Collective. Moves tokens to their experts and back, as NumPy arrays, tensors or CUDA arrays.

    Args:
        max_tokens: The most that one rank dispatches at once.
        dtype: float32, bfloat16 or float16, by name or as a type of NumPy or torch.
        layout: "packed" has a row for each choice, ordered by local expert, source rank, token and k.
            "batched" gives each expert `max_rows` rows. "deduplicated" has one row for each token.
        alignment: In the packed layout, each expert begins at a multiple of this many rows.
        max_rows: The most that a rank, or in the batched layout an expert, may receive.
        shared_experts: Every token visits these too. They live on the first `shared_ranks` ranks.
        placement: For each rank, the experts that it has copies of. By default each has a run of them.
        device: The GPU on which the rows lie: its number, a name such as "cuda:0", or a framework's device.
    """

    def __init__(
        self,
        comm: Communicator,
        experts: int,
        top_k: int,
        hidden: int,
        max_tokens: int,
        dtype: Any = "float32",
        *,
        layout: Layout = "packed",
        alignment: int = 1,
        max_rows: int | None = None,
        shared_experts: int = 0,
        shared_ranks: int = 0,
        placement: Sequence[Sequence[int]] | None = None,
        device: Any = None,
    ) -> None:
        self.comm, self.experts, self.top_k, self.hidden = comm, experts, top_k, hidden
        self.max_tokens, self.layout, self.dtype = max_tokens, layout, _name_of(dtype)
        self._choices = top_k + shared_experts
        self._max_rows = comm.size * max_tokens if max_rows is None else max_rows
        if placement is not None and len(placement) != comm.size:
            raise InvalidArgumentError(f"the placement has {len(placement)} lists for {comm.size} ranks")
        self._dispatches, self._combines = PendingQueue("dispatch"), PendingQueue("combine")
        self._place = place_for(device)
        self.device = self._place.device
        self._native: _core.Exchange | None = _core.create_exchange(
            comm._handle,
            whole_number(experts, "experts", 1),
            whole_number(top_k, "top_k", 1),
            whole_number(hidden, "hidden", 1),
            whole_number(max_tokens, "max_tokens"),
            element_named(self.dtype, _SIZES[self.dtype]).type,
            _index_in(_LAYOUTS, layout, "layout"),
            whole_number(alignment, "alignment", 1),
            0 if max_rows is None else whole_number(max_rows, "max_rows", 1),
            whole_number(shared_experts, "shared_experts"),
            whole_number(shared_ranks, "shared_ranks"),
            [] if placement is None else [[whole_number(id, "an expert") for id in ids] for ids in placement],
            self._place.stream,
        )
        # An open group fills it in when it ends.
        RECORDINGS.get(threading.get_ident(), []).append(((self._native, self._place), None))

    @cached_property
    def local_experts(self) -> tuple[int, ...]:
        """The ids of this rank's experts, in their local order. Shared expert j has the id `experts + j`."""
        return self.experts_on(self.comm.rank)

    def experts_on(self, rank: int) -> tuple[int, ...]:
        """The `local_experts` of any rank."""
        return tuple(self._open().local_experts(whole_number(rank, "the rank")))

    def load(self, reset: bool = False) -> Array:
        """How often the tokens of all ranks have chosen each expert, in NumPy. It waits for no peer."""
        return np.array(self._open().load(reset), np.int64)

    def dispatch(
        self,
        x: Array,
        expert_ids: Array | None = None,
        weights: Array | None = None,
        **options: Unpack[DispatchOptions],
    ) -> Batch:
        """Collective. Sends `x` [tokens, hidden] to the experts in `expert_ids` [tokens, top_k]; -1 is none.

        An id out of range, or too many tokens, raises on every rank and leaves the exchange usable.
        """
        return self._dispatch(True, x, expert_ids, weights, **options)

    def dispatch_send(
        self,
        x: Array,
        expert_ids: Array | None = None,
        weights: Array | None = None,
        **options: Unpack[DispatchOptions],
    ) -> Pending[Batch]:
        """The first half of `dispatch`. The arrays may be changed at once. Two may be pending."""
        native, batch = self._open(), self._dispatch(False, x, expert_ids, weights, **options)

        def finish() -> Batch:
            native.dispatch_receive(batch._native)
            return batch

        return Pending(self._dispatches, finish)

    def outputs(self, batch: Batch) -> Array:
        """Lends room for the experts' outputs, from where the next combine takes them without a copy."""
        if (room := _require_batch(batch)._room_of_its_own()) is not None:
            return room
        self._combines.finish_dropped()
        batch._has_borrowed = True
        return batch._rows_in(self._open().outputs(batch._native), self.dtype, self.hidden)

    def combine(
        self, outputs: Array, batch: Batch, weights: Array | None = None, **options: Unpack[CombineOptions]
    ) -> Array:
        """Collective. Gives each token the weighted sum of its experts' `outputs`, shaped like the rows.

        Without `weights` [tokens, top_k] it takes those of the dispatch, or else ones.
        """
        return self._combine(True, outputs, batch, weights, **options)()

    def combine_send(
        self, outputs: Array, batch: Batch, weights: Array | None = None, **options: Unpack[CombineOptions]
    ) -> Pending[Array]:
        """The first half of `combine`. The inputs may be changed at once. Two may be pending."""
        return Pending(self._combines, self._combine(False, outputs, batch, weights, **options))

    def close(self) -> None:
        """Frees the window, once no batch is left. It waits for no peer."""
        self._native = None
        self._dispatches, self._combines = PendingQueue("dispatch"), PendingQueue("combine")

    def __enter__(self) -> Exchange:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def _open(self) -> _core.Exchange:
        if self._native is None:
            raise InvalidArgumentError("the exchange is closed")
        return self._native

    def _dispatch(
        self,
        whole: bool,
        x: Array,
        expert_ids: Array | None,
        weights: Array | None,
        *,
        active: Array | None = None,
        quantize: str | None = None,
        power_of_two_scales: bool = False,
        scales: Array | None = None,
        like: Batch | None = None,
        max_tokens: int | None = None,
    ) -> Batch:
        if (like is None) == (expert_ids is None) or (like is not None and active is not None):
            raise InvalidArgumentError("give either `expert_ids`, with `active` if need be, or `like`")
        quantization = _index_in(_QUANTIZATIONS, quantize, "quantize")
        row_type = [self.dtype, "int8", "float8_e4m3fn"][quantization]
        scales_per_row = [0, 1, -(-self.hidden // _FP8_GROUP)][quantization]
        framework = framework_of(x)
        tokens = next(iter(framework.shape_of(x)), 0)
        choices = (tokens, self.top_k)
        masks_tokens = active is not None and len(framework_of(active).shape_of(active)) == 1
        mask = _optional(active, "active", (tokens,) if masks_tokens else choices, ["bool", "uint8"])
        rows = _checked(x, "x", (tokens, self.hidden), [self.dtype if scales is None else row_type])
        ids = _optional(expert_ids, "expert_ids", choices, ["int32", "int64"])
        factors = _weights(weights, choices)
        given_scales = _optional(scales, "scales", (tokens, scales_per_row), ["float32"])
        self._dispatches.finish_dropped()
        kept = self._place.prepare({"x": rows, "scales": given_scales}, [ids, factors, mask])
        native = self._place.run(
            kept,
            self._open().dispatch,
            whole,
            rows,
            ids,
            factors,
            mask if masks_tokens else None,
            None if masks_tokens else mask,
            quantization,
            power_of_two_scales,
            given_scales,
            None if like is None else _require_batch(like)._native,
            0 if max_tokens is None else whole_number(max_tokens, "max_tokens", 1),
        )
        limit = max_tokens or (self.max_tokens if like is None else like._form.max_tokens)
        most_rows = (
            self._max_rows if limit == self.max_tokens else min(self._max_rows, self.comm.size * limit)
        )
        rows_per_expert = most_rows if self.layout == "batched" else None
        choices_per_row = self._choices if self.layout == "deduplicated" else None
        form = Form(
            framework,
            tokens,
            limit,
            self.hidden,
            row_type,
            scales_per_row,
            rows_per_expert,
            choices_per_row,
            self.device,
        )
        return Batch(native, form)

    def _combine(
        self,
        whole: bool,
        outputs: Array,
        batch: Batch,
        weights: Array | None,
        *,
        shared: Array | None = None,
        presum: bool = False,
        out: Array | None = None,
    ) -> Callable[[], Array]:
        native, shape = self._open(), (_require_batch(batch)._form.tokens, self.hidden)
        source = _checked(outputs, "outputs", batch._shape(self.hidden), [self.dtype])
        if out is None:
            out = framework_of(outputs).empty(outputs, shape)
        target = _checked(out, "out", shape, [self.dtype], WRITE)
        factors = _weights(weights, (shape[0], self.top_k))
        pair = shared if isinstance(shared, tuple) else (shared, None)
        first, second = (_optional(addend, "shared", shape, [self.dtype]) for addend in pair)
        self._combines.finish_dropped()
        place = self._place
        rows = {"outputs": source, "out": target, "shared": first, "shared[1]": second}
        kept = place.prepare(rows, [factors])
        place.run(kept, native.combine, whole, batch._native, source, target, factors, first, second, presum)

        def finish() -> Array:
            if not whole:
                place.run(kept, native.combine_receive, batch._native)
            if target.write_back is not None:
                place.write_back(target.write_back)
            release(holds)
            return out

        holds = [] if whole else hold_arrays((target,))
        if holds:
            # The exchange may be closed with the combine never received.
            weakref.finalize(finish, release, holds)
        return finish


def _require_batch(batch: object) -> Batch:
    if not isinstance(batch, Batch):
        raise TypeError(f"a batch is what dispatch returns, not {type(batch).__name__}")
    return batch


def _name_of(dtype: Any) -> str:
    name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    _index_in(list(_SIZES), name, "dtype")
    return name


def _index_in(known: Sequence[str | None], value: str | None, name: str) -> int:
    if value not in known:
        raise InvalidArgumentError(f"{name} is {value!r}; use one of {', '.join(map(repr, known))}")
    return known.index(value)


def _checked(array: Array, name: str, shape: tuple[int, ...], types: list[str], access: int = READ) -> Buffer:
    buffer, found = locate_unfilled(array, access), tuple(framework_of(array).shape_of(array))
    if found != shape:
        raise InvalidArgumentError(f"`{name}` has the shape {found}, but the call needs {shape}")
    if buffer.element.name not in types:
        raise InvalidArgumentError(
            f"`{name}` holds {buffer.element.name}; convert it to {' or '.join(types)}"
        )
    return buffer


def _optional(array: Array | None, name: str, shape: tuple[int, ...], types: list[str]) -> Buffer | None:
    return None if array is None else _checked(array, name, shape, types)


def _weights(weights: Array | None, shape: tuple[int, ...]) -> Buffer | None:
    if weights is None:
        return None
    return _checked(framework_of(weights).as_float32(weights), "weights", shape, ["float32"])
