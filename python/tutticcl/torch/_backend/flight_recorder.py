"""Keeps the groups' latest collectives, and adds them to the dumps of torch's flight recorder.

Writing to torch's own recorder would take longer than a small collective.
"""

from __future__ import annotations

import functools
import itertools
import math
import os
import sys
import threading
import time
import weakref
from collections.abc import Sequence
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple, cast

import torch
from tutticcl_entry.flight_recorder import SOURCES, DumpRequest

from ..._arrays.lookup import framework_for
from ..._arrays.tensors import Torch
from ..._comm.requests import Request
from ..._core import CallLog, GroupLog, version
from ..._elements import Element
from ..._errors import Error, InvalidArgumentError, UnsupportedError
from .timeouts import as_timedelta
from .work import Work

_DEFAULT_CAPACITY = 2000
_SIZE_VARIABLES = "TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE"
_PREFIX = "gloo"
"""torch's analysis script refuses a call whose backend it has not heard of."""
_FIRST_GROUP_ID = 1_000_000
"""Beyond those of torch's own backends."""
_COALESCED = {
    "all_reduce": "allreduce_coalesced",
    "all_gather": "all_gather_into_tensor_coalesced",
    "reduce_scatter": "reduce_scatter_tensor_coalesced",
}

_Stack = list[tuple[CodeType, int]]
"""From the innermost frame: its code, and the offset of its instruction."""
_Tensors = list[tuple[torch.dtype | Element, list[int]]]


class _Unfinished:
    """The outcome of a call that had not succeeded when it returned. It keeps no tensor alive."""

    def __init__(self, requests: Sequence[Request], *, has_failed: bool = False) -> None:
        self.stack = _stack_from(sys._getframe())
        self.has_failed = has_failed or any(request._error for request in requests)
        self._requests = [weakref.ref(request) for request in requests]
        for request in requests:
            request._on_failure = self._fail

    def _fail(self) -> None:
        self.has_failed = True

    def has_ended(self) -> bool:
        """A queue keeps its requests until they end."""
        return all((request := each()) is None or request._has_ended() for each in self._requests)


class GroupRecord:
    """What a dump says of a group. It outlives the group for as long as the log has its calls."""

    _ids = itertools.count(_FIRST_GROUP_ID)

    def __init__(self, world_ranks: Sequence[int], timeout: float) -> None:
        self.id = next(self._ids)
        self.name = self.description = ""
        self.is_closed = False
        self.world_ranks, self.timeout = world_ranks, timeout

    def open_log(self) -> GroupLog:
        return GroupLog(_log(), self)

    # The native code asks these two for outcomes.

    def follow(self, work: Work) -> _Unfinished:
        return _Unfinished(work.requests())

    def failure(self) -> _Unfinished:
        return _Unfinished((), has_failed=True)


class LoggedCall:
    """Around the issuing of a collective. It gives a list for the requests that the call leaves under way."""

    def __init__(self, log: GroupLog, name: str, inputs: object, outputs: object) -> None:
        self._log, self._id = log, log.begin(name, inputs, outputs)
        self._requests: list[Request] = []

    def __enter__(self) -> list[Request]:
        return self._requests

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        outcome: _Unfinished | bool | None = True
        if isinstance(error, InvalidArgumentError | UnsupportedError) or (
            isinstance(error, Exception) and not isinstance(error, Error)
        ):
            outcome = None
        elif error is not None or self._requests:
            outcome = _Unfinished(self._requests, has_failed=error is not None)
        self._log.end(self._id, outcome)


class _Entry(NamedTuple):
    group: GroupRecord
    number: int
    name: str
    nanoseconds: int
    thread: int
    inputs: _Tensors
    outputs: _Tensors
    outcome: _Unfinished | bool | None
    """True if it has succeeded, and None while its caller is in it."""


@functools.cache
def _log() -> CallLog:
    name = next((name for name in _SIZE_VARIABLES if name in os.environ), "")
    try:
        capacity = max(0, int(os.environ.get(name, _DEFAULT_CAPACITY)))
    except ValueError:
        raise InvalidArgumentError(f"{name} is {os.environ[name]!r}; it must be a number of calls") from None
    log = CallLog(capacity, torch.Tensor, cast(Torch, framework_for(torch.Tensor)).reader)
    SOURCES.append(functools.partial(_add_calls, log))
    return log


def _add_calls(log: CallLog, dump: dict[str, Any], request: DumpRequest) -> None:
    overwritten, calls = log.read()
    entries = [_Entry(*call) for call in calls]
    names = _distinct_names({entry.group for entry in entries})
    entries = [entry for entry in entries if entry.group in names]
    described = [_describe(entry, names[entry.group], request) for entry in entries]
    for group, name in names.items():
        ranks = str(list(group.world_ranks))
        dump["pg_config"][name] = {"name": name, "desc": group.description, "ranks": ranks}
        own = [each for each in described if each["pg_id"] == group.id]
        dump["pg_status"][str(group.id)] = _status(own, as_text=request.is_json)
    if entries:
        dump["comm_lib_version"] = dump.get("comm_lib_version") or f"tutti {version()}"
    if entries and request.has_collectives:
        theirs = dump.get("entries", [])
        merged = sorted([*theirs, *described], key=lambda each: each["time_created_ns"])
        # The script begins where all ranks still have the call, and tells that by this number.
        for number, each in enumerate(merged, overwritten + (theirs[0]["record_id"] if theirs else 0)):
            each["record_id"] = number
        dump["entries"] = [each for each in merged if not request.only_active or each["state"] != "completed"]


def _distinct_names(groups: set[GroupRecord]) -> dict[GroupRecord, str]:
    """The script takes a name for one group. One that is closed gives way to a later one of its name."""
    namesakes: dict[str, list[GroupRecord]] = {}
    for group in sorted(groups, key=lambda each: each.id):
        namesakes[group.name] = [
            *(each for each in namesakes.get(group.name, ()) if not each.is_closed),
            group,
        ]
    return {
        group: f"{name} ({number})" if number > 1 else name
        for name, some in namesakes.items()
        for number, group in enumerate(some, 1)
    }


def _status(entries: list[dict[str, Any]], *, as_text: bool) -> dict[str, object]:
    completed = [each["collective_seq_id"] for each in entries if each["state"] == "completed"]
    numbers = {
        "enqueued": entries[-1]["collective_seq_id"],
        "started": -1,
        "completed": max(completed, default=-1),
    }
    return {f"last_{name}_collective": str(number) if as_text else number for name, number in numbers.items()}


def _describe(entry: _Entry, group_name: str, request: DumpRequest) -> dict[str, Any]:
    outcome, group = entry.outcome, entry.group
    if isinstance(outcome, _Unfinished):
        has_ended, stack = outcome.has_ended(), outcome.stack
        is_completed = has_ended and not outcome.has_failed
    else:
        has_ended = is_completed = outcome is True
        stack = [] if has_ended else _stack_from(sys._current_frames().get(entry.thread))
    name, inputs, outputs = _as_the_script_expects(entry)
    never = 0 if request.is_json else None
    described = {
        "pg_id": group.id,
        "process_group": (group_name, group.description),
        "thread_name": next((each.name for each in threading.enumerate() if each.ident == entry.thread), ""),
        "thread_id": str(entry.thread),
        "collective_seq_id": entry.number,
        "p2p_seq_id": 0,
        "op_id": entry.number,
        "profiling_name": f"{_PREFIX}:{name}",
        "time_created_ns": entry.nanoseconds,
        "input_sizes": [shape for _, shape in inputs],
        "input_dtypes": [_type_name(dtype) for dtype, _ in inputs],
        "output_sizes": [shape for _, shape in outputs],
        "output_dtypes": [_type_name(dtype) for dtype, _ in outputs],
        "state": "completed" if is_completed else "scheduled",
        "time_discovered_started_ns": never,
        "time_discovered_completed_ns": time.time_ns() if is_completed else never,
        "retired": has_ended,
        "timeout_ms": round(1000 * as_timedelta(group.timeout).total_seconds()),
        "is_p2p": False,
    }
    return {**described, "frames": _frames(stack)} if request.has_stacks else described


def _as_the_script_expects(entry: _Entry) -> tuple[str, _Tensors, _Tensors]:
    """It compares the first input and the first output, so a list of blocks becomes one tensor."""
    name, inputs, outputs = entry.name.removeprefix("sparse_"), entry.inputs, entry.outputs
    if name in ("all_reduce", "reduce", "broadcast"):
        inputs = outputs = inputs or outputs
    if name in _COALESCED and len(outputs if name == "reduce_scatter" else inputs) > 1:
        is_into_lists = name == "all_gather" and len(outputs) != len(inputs)
        return "ALLGATHER_coalesced" if is_into_lists else _COALESCED[name], inputs, outputs
    blocks = outputs if name == "all_gather" else inputs
    if name in ("all_gather", "reduce_scatter") and any(block != blocks[0] for block in blocks):
        return f"{name}_v", blocks, blocks
    return name, _joined(inputs), _joined(outputs)


def _joined(blocks: _Tensors) -> _Tensors:
    if len(blocks) < 2:
        return blocks
    dtype, shape = blocks[0]
    if all(other == shape for _, other in blocks):
        return [(dtype, [len(blocks), *shape])]
    return [(dtype, [sum(math.prod(other) for _, other in blocks)])]


def _type_name(kind: torch.dtype | Element) -> str:
    dtype = kind if isinstance(kind, torch.dtype) else getattr(torch, kind.name)
    return torch.empty(0, dtype=dtype, device="cpu").type().removeprefix("torch.").removesuffix("Tensor")


def _stack_from(frame: FrameType | None) -> _Stack:
    """Finding the lines takes longer, and is left to a dump."""
    stack = []
    while frame is not None:
        stack.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return stack


def _frames(stack: _Stack) -> list[dict[str, object]]:
    """From the first that is not of this package or its entry points."""
    folder = Path(__file__).parents[2]
    package = f"{folder}{os.sep}", f"{folder}_entry{os.sep}"
    return [
        {"name": code.co_name, "filename": code.co_filename, "line": _line_at(code, offset)}
        for code, offset in itertools.dropwhile(lambda each: each[0].co_filename.startswith(package), stack)
    ]


def _line_at(code: CodeType, offset: int) -> int:
    return next((line or 0 for start, end, line in code.co_lines() if start <= offset < end), 0)
