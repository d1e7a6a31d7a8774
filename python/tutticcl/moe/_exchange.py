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
"""A layout says how the rows of a batch are arranged. `Exchange` describes the three layouts."""

# Both in the order of the C enumerations.
_LAYOUTS = ["packed", "batched", "deduplicated"]
_QUANTIZATIONS = [None, "int8", "fp8"]
_SIZES = {"float32": 4, "bfloat16": 2, "float16": 2}
_FP8_GROUP = 128


class DispatchOptions(TypedDict, total=False):
    """Lists the keyword arguments of `Exchange.dispatch` and `Exchange.dispatch_send`."""

    active: Array | None
    """This boolean mask has the shape `[tokens]` or `[tokens, top_k]`.

    A token or choice whose entry is false is not sent, and may have any id. A token with no active choice
    gets zeros from the combine.
    """
    quantize: Literal["int8", "fp8"] | None
    """The tokens travel and arrive in this format, which must be the same on all ranks.

    With `"int8"`, each token has one scale, which is its largest magnitude divided by 127. With `"fp8"`, the
    format is e4m3 and each group of 128 columns has one scale. That scale is the group's largest magnitude,
    or 1e-4 if that is larger, divided by 448. Columns that share a scale with an infinity or a NaN get the
    scale NaN. The experts' outputs always have the type of the exchange.
    """
    power_of_two_scales: bool
    """If this is true, each scale is rounded up to a power of two."""
    scales: Array | None
    """These `float32` scales say that `x` is already in the format of `quantize`.

    They have the shape `[tokens, scales per row]`.
    """
    like: Batch | None
    """This batch takes the place of `expert_ids`: the tokens go where the tokens of that batch went.

    Such a dispatch does not count towards `Exchange.load`.
    """
    max_tokens: int | None
    """This lowers the exchange's `max_tokens` for this dispatch, and must be the same on all ranks.

    In the batched layout, an expert then has room for at most `ranks * max_tokens` rows.
    """


class CombineOptions(TypedDict, total=False):
    """Lists the keyword arguments of `Exchange.combine` and `Exchange.combine_send`."""

    shared: Array | tuple[Array, Array] | None
    """These rows have the shape `[tokens, hidden]`, and are added last to each active token.

    They are meant for the output of a shared expert that ran on this rank, and give the same bits as a shared
    expert on a rank of its own. The two arrays of a pair are added in turn, with no rounding in between.
    """
    presum: bool
    """If this is true, each rank first sums and rounds its outputs for a token, so that only one row travels.

    The value must be the same on all ranks, and the weights must have been given to dispatch. The bits are
    then the same in every run, but they depend on the placement.
    """
    out: Array | None
    """The result is written into this array of the shape `[tokens, hidden]`, and not into a new array."""


class Exchange:
    """Moves tokens to their experts and back, as NumPy arrays, tensors or CUDA arrays.

    Creating an exchange is collective, and all ranks give the same arguments except for the number of their
    GPU. Only one thread at a time may use an exchange. A `with` block closes it.

    There are up to 65,535 `experts`, of which each token chooses `top_k`, which is at most 64. A token has
    `hidden` columns, and one rank dispatches at most `max_tokens` tokens at once. Both must be below `2**24`.
    The `dtype` is `float32`, `bfloat16` or `float16`, given by name or as a type of NumPy or torch.

    The `layout` arranges the rows of a batch. With `"packed"`, there is a row for each choice, ordered by
    local expert, source rank, token and k, and each expert begins at a multiple of `alignment` rows. With
    `"batched"`, the order is the same, but each expert has room for `max_rows` rows. With `"deduplicated"`,
    there is one row for each token that chose any local expert, ordered by source rank and token. In that
    layout you apply `Batch.weights` yourself, and sum the outputs of your experts for each row.

    `max_rows` limits the rows that a rank may receive. The default is the worst case, which needs a window of
    about `2 * ranks * max_tokens * top_k` rows. In the batched layout it limits the rows of each expert
    instead, and defaults to `ranks * max_tokens`, which only repeated ids can exceed.

    `placement` lists the experts that each rank holds. If an expert has several copies, token t of rank r
    goes to copy `r + t` modulo their number. By default each rank gets consecutive experts, and the first
    ranks get one more if the experts do not divide evenly.

    Every active token also visits the `shared_experts` with the weight 1, as its choices from `top_k` on.
    They divide the first `shared_ranks` ranks evenly among themselves, and those ranks hold no other expert.

    With `device`, the rows lie on that GPU. Give its number, a name such as `"cuda:0"`, or a framework's
    device. Ids, masks and weights may still lie on the host.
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
        """This tuple has the ids of this rank's experts, in their local order.

        Shared expert j has the id `experts + j`.
        """
        return self.experts_on(self.comm.rank)

    def experts_on(self, rank: int) -> tuple[int, ...]:
        """Returns the ids of the experts on any rank, in their local order."""
        return tuple(self._open().local_experts(whole_number(rank, "the rank")))

    def load(self, reset: bool = False) -> Array:
        """Returns a NumPy array that says how often the tokens of all ranks have chosen each expert.

        With `reset`, the counts then start again from zero. The call waits for no peer.
        """
        return np.array(self._open().load(reset), np.int64)

    def dispatch(
        self,
        x: Array,
        expert_ids: Array | None = None,
        weights: Array | None = None,
        **options: Unpack[DispatchOptions],
    ) -> Batch:
        """Sends each token to the ranks of its experts, and returns the rows for this rank's experts.

        The call is collective. `x` has the shape `[tokens, hidden]`, and ranks may have different numbers of
        tokens, or none. `expert_ids` has the shape `[tokens, top_k]` in `int32` or `int64`. The id -1 chooses
        nothing, and a token may choose an expert twice. `weights` has the same shape, and serves the combine
        unless that is given others. `DispatchOptions` lists the keyword arguments.

        If any rank has an id out of range or too many tokens, or would get more than `max_rows` rows, all
        ranks raise the same `InvalidArgumentError`, and the exchange stays usable. Any other bad argument
        raises only on the rank that gave it.
        """
        return self._dispatch(True, x, expert_ids, weights, **options)

    def dispatch_send(
        self,
        x: Array,
        expert_ids: Array | None = None,
        weights: Array | None = None,
        **options: Unpack[DispatchOptions],
    ) -> Pending[Batch]:
        """Makes the send half of `dispatch`. You may change the input arrays once it returns.

        All ranks make their sends in the same order. A send waits only until the peers have received the last
        but one dispatch.
        """
        native, batch = self._open(), self._dispatch(False, x, expert_ids, weights, **options)

        def finish() -> Batch:
            native.dispatch_receive(batch._native)
            return batch

        return Pending(self._dispatches, finish)

    def outputs(self, batch: Batch) -> Array:
        """Lends an array for the experts' outputs, from which `combine` takes them fastest.

        The array usually lies in the window, where peers read it without a copy. It serves only one combine,
        which must be the next that is sent, and from then on it belongs to the exchange again. The call waits
        for the peers as `combine_send` would. It raises `UnsupportedError` in the batched layout.

        For a batch from `tutticcl.torch.moe.dispatch`, it returns ordinary memory while gradients are
        enabled, because autograd may keep the outputs beyond the next combine.
        """
        if (room := _require_batch(batch)._room_of_its_own()) is not None:
            return room
        self._combines.finish_dropped()
        batch._has_borrowed = True
        return batch._rows_in(self._open().outputs(batch._native), self.dtype, self.hidden)

    def combine(
        self, outputs: Array, batch: Batch, weights: Array | None = None, **options: Unpack[CombineOptions]
    ) -> Array:
        """Returns the weighted sum of the experts' outputs for each of this rank's tokens.

        The call is collective. `outputs` has the shape of `batch.rows`, and `weights` has the shape
        `[tokens, top_k]`. Without `weights`, it uses the weights of the dispatch, or 1 if that had none. The
        deduplicated layout takes weights only in the dispatch. `CombineOptions` lists the keyword arguments.

        The sum runs in the order of k, in fp32 without fused multiply-adds, and is rounded once. Its bits
        therefore do not depend on the number of ranks or on the placement, except with `presum` or in the
        deduplicated layout.
        """
        return self._combine(True, outputs, batch, weights, **options)()

    def combine_send(
        self, outputs: Array, batch: Batch, weights: Array | None = None, **options: Unpack[CombineOptions]
    ) -> Pending[Array]:
        """Makes the send half of `combine`. You may change the input arrays once it returns.

        The result is written when the combine is received, and a tensor given as `out` keeps its memory until
        then. A send waits only until the peers have received the last but one combine.
        """
        return Pending(self._combines, self._combine(False, outputs, batch, weights, **options))

    def close(self) -> None:
        """Closes the exchange without waiting for any peer. The window is freed once no batch is left."""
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
