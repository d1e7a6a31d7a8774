"""Seeded random programs of torch.distributed calls, with the results that the model expects.

Each rank has a few arrays, and calls work on overlapping views of them. The collectives of one group follow
each other without waiting, since they keep their order. They end before anything else uses their arrays.
"""

import random
from dataclasses import dataclass, field

import numpy as np
import random_model as model

FORMS = {
    "all_reduce": ["single", "single", "coalesced", "functional", "sparse"],
    "reduce": ["single"],
    "broadcast": ["single", "object"],
    "all_gather": ["single", "list", "coalesced", "functional", "object"],
    "gather": ["list", "object"],
    "scatter": ["list", "object"],
    "reduce_scatter": ["single", "list", "coalesced", "functional"],
    "all_to_all": ["single", "list", "functional"],
    "message": ["single", "any_source", "batched"],
}
ENDINGS = ["wait", "future", "poll", "drop"]


@dataclass(frozen=True)
class View:
    """Rows and columns of one of a rank's arrays."""

    array: int
    offset: int
    shape: tuple[int, int]
    strides: tuple[int, int]
    is_negated: bool

    def indices(self):
        rows, columns = (np.arange(n) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        return self.offset + np.add.outer(rows, columns)

    def signed(self, values):
        return -values if self.is_negated else values


@dataclass
class Call:
    kind: str
    form: str
    group: int
    dtype: str
    op: str
    root: int
    peer: int
    rows: list[list[int]]
    """How many go from the group's rank i to its rank j. Only an all-to-all has different lines."""
    timing: str
    """"blocking", "callback" of the call before it, or else how the asynchronous call will be ended."""
    late_rank: int | None
    sources: list[View] = field(default_factory=list, repr=False)
    targets: list[View] = field(default_factory=list, repr=False)
    inputs: list = field(default_factory=list, repr=False)
    outputs: list = field(default_factory=list, repr=False)


@dataclass
class Wait:
    """Ends the pending calls of a group: its messages, or its collectives."""

    group: int
    for_messages: bool


@dataclass
class Compare:
    array: int
    expected: list


@dataclass
class Fill:
    array: int
    values: list


class Program:
    def __init__(self, seed, length=60):
        self._random = choose = random.Random(seed)
        self._generator = np.random.default_rng(seed)
        self.ranks = ranks = choose.choice([2, 3, 3, 3, 4, 5])
        self.transport = choose.choice(["auto", "tcp"])
        self.hosts = [choose.choice("ab") for _ in range(ranks)] if choose.random() < 0.3 else ["a"] * ranks
        self.backend = choose.choice(["tutti", "tutti", "cpu:tutti,cuda:gloo"])
        self.groups = [list(range(ranks))]
        self.groups += [sorted(choose.sample(range(ranks), choose.randint(1, ranks))) for _ in range(2)]
        self.types = choose.sample(model.TYPES, 3) * 2
        self._most_columns = choose.choice([3, 3, 3, 3, 1501])
        self.array_length = 4 * 3 * ranks * self._most_columns
        self.steps = []
        self._arrays, self._users = {}, {}
        for array in range(len(self.types)):
            self._fill(array)
        for _ in range(length):
            self._add_step()
        for array in range(len(self.types)):
            self._compare(array)

    def __str__(self):
        return f"{self.ranks} ranks on {''.join(self.hosts)}, {self.backend}, transport {self.transport}"

    def _add_step(self):
        choose = self._random
        array = choose.randrange(len(self.types))
        if choose.random() < 0.3:
            self._compare(array)
            return self._fill(array)
        group = choose.choice([0, 0, 1, 2])
        # Runs of calls on the same arrays are what tests their order.
        for _ in range(choose.choice([1, 1, 2, 4])):
            self._add_call(group, array)
        return None

    def _take(self, array, user=None):
        earlier = self._users.get(array)
        if earlier is not None and (earlier != user or earlier.for_messages):
            self.steps.append(earlier)
            self._users = {other: each for other, each in self._users.items() if each != earlier}

    def _fill(self, array):
        values = [
            model.random_values(self._generator, self.types[array], self.array_length)
            for _ in range(self.ranks)
        ]
        self._arrays[array] = [each.copy() for each in values]
        self.steps.append(Fill(array, values))

    def _compare(self, array):
        self._take(array)
        self.steps.append(Compare(array, [each.copy() for each in self._arrays[array]]))

    def _view(self, array, rows, columns, may_negate):
        choose = self._random
        strides = choose.choice(
            [(columns, 1), (columns, 1), (2 * columns, 2), (columns + 1, 1), (1, max(rows, 1))]
        )
        reach = max(rows - 1, 0) * strides[0] + (columns - 1) * strides[1] + 1
        offset = choose.choice([0, choose.randint(0, min(4 * columns, self.array_length - reach))])
        return View(array, offset, (rows, columns), strides, may_negate and choose.random() < 0.1)

    def _choose_call(self, group, dtype):
        choose, size = self._random, len(self.groups[group])
        kind = choose.choice(["all_reduce", *(kind for kind in FORMS if size > 1 or kind != "message")])
        form, op = choose.choice(FORMS[kind]), choose.choice(model.operators_for(dtype))
        # torch itself has no such calls.
        if (form == "sparse" and (dtype not in ("int32", "int64") or op != "SUM")) or (
            form == "functional" and (op == "PREMUL_SUM" or dtype.startswith("complex"))
        ):
            form = "single"
        is_even = kind not in ("all_to_all", "gather", "scatter") and form not in ("list", "object")
        rows = [[choose.randint(0 if form == "single" else 1, 3)] * size] * size
        if not is_even and choose.random() < 0.6:
            rows = [[choose.randint(0, 3) for _ in range(size)] for _ in range(size)]
        timing = choose.choice(["blocking", *ENDINGS])
        before = self.steps[-1]
        if form in ("functional", "object", "sparse") or (kind == "message" and timing == "drop"):
            timing = "blocking"
        elif (
            kind != "message"
            and isinstance(before, Call)
            and (before.group, before.dtype) == (group, dtype)
            and before.kind != "message"
            and before.timing in ENDINGS
            and choose.random() < 0.3
        ):
            timing = "callback"
        root, peer = choose.sample(range(size), 2) if size > 1 else (0, 0)
        late_rank = choose.randrange(size) if choose.random() < 0.3 else None
        return Call(kind, form, group, dtype, op, root, peer, rows, timing, late_rank)

    def _add_call(self, group, array):
        choose, members, dtype = self._random, self.groups[group], self.types[array]
        call = self._choose_call(group, dtype)
        is_in_place = call.kind in ("all_reduce", "reduce", "broadcast")
        other = array if is_in_place or choose.random() < 0.3 else (array + 3) % 6
        user = Wait(group, call.kind == "message")
        # These forms use the arrays through torch's own operators.
        is_indirect = call.form in ("functional", "object", "sparse")
        for each in (array, other):
            self._take(each, None if is_indirect else user)
        if call.timing == "callback" and not isinstance(self.steps[-1], Call):
            call.timing = "blocking"
        if call.timing != "blocking":
            self._users[array] = self._users[other] = user
        columns = choose.randint(1, self._most_columns)
        may_negate = dtype in ("float16", "bfloat16", "float32", "float64")
        for index, rank in enumerate(members):
            sent, received = _rows_of(call, index)
            source = self._view(array, sent, columns, may_negate)
            call.sources.append(source)
            call.targets.append(source if is_in_place else self._view(other, received, columns, may_negate))
            call.inputs.append(source.signed(self._arrays[array][rank][source.indices()]))
        call.outputs = model.results(call, call.inputs, [self.hosts[rank] for rank in members])
        for rank, target, output in zip(members, call.targets, call.outputs, strict=True):
            if output is not None:
                self._arrays[other][rank][target.indices()] = target.signed(output)
        self.steps.append(call)


def _rows_of(call, rank):
    """Those of its input and of its output."""
    blocks = call.rows[0]
    if call.kind in ("all_gather", "gather"):
        return blocks[rank], sum(blocks)
    if call.kind in ("scatter", "reduce_scatter"):
        return sum(blocks), blocks[rank]
    if call.kind == "all_to_all":
        return sum(call.rows[rank]), sum(line[rank] for line in call.rows)
    return blocks[0], blocks[0]
