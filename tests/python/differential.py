"""Runs random programs on Tutti, and compares each rank's arrays with those of a single-process model.

Gloo gives a second opinion on the model: it repeats each call that it supports, on copies of the inputs.
"""

import argparse
import dataclasses
import itertools
import os
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from datetime import timedelta

import numpy as np
import random_model as model
import torch
import torch._dynamo  # The functional collectives would load it anew in each rank.
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import tutticcl
from random_programs import Call, Compare, Fill, Program, Wait
from torch._C import _distributed_c10d as c10d

TORCH = tuple(int(part) for part in torch.__version__.split(".")[:2])
GLOO_TYPES = {"int8", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64"}
FUNCTIONAL = torch.ops._c10d_functional


class Difference(Exception):
    pass


def operator_of(call):
    if call.op == "PREMUL_SUM":
        return dist._make_nccl_premul_sum(model.FACTOR)
    return getattr(dist.ReduceOp, call.op)


def blocks_of(call, rank):
    """The rows of the blocks of its input and of its output."""
    if call.kind == "all_to_all":
        return call.rows[rank], [line[rank] for line in call.rows]
    return call.rows[0], call.rows[0]


def start_coalesced(call, group, x, out, async_op):
    """Not with torch's manager, which would also take in the calls that a callback makes meanwhile."""
    if call.kind == "all_gather":
        method, options, tensors = (
            group.allgather_into_tensor_coalesced,
            c10d.AllgatherOptions(),
            ([out], [x]),
        )
    elif call.kind == "reduce_scatter":
        method, options, tensors = (
            group.reduce_scatter_tensor_coalesced,
            c10d.ReduceScatterOptions(),
            ([out], [x]),
        )
    else:
        method, options, tensors = (
            group.allreduce_coalesced,
            c10d.AllreduceCoalescedOptions(),
            [list(x.tensor_split(2))],
        )
    if "reduce" in call.kind:
        options.reduceOp = operator_of(call)
    options.asyncOp = async_op
    return method(*tensors, options)


def start_collective(call, group, x, out, async_op):
    rank, op, options = group.rank(), operator_of(call), {"group": group, "async_op": async_op}
    sent, received = blocks_of(call, rank)
    is_root = rank == call.root
    root = dist.get_global_rank(group, call.root)
    match call.kind, call.form:
        case _, "coalesced":
            return start_coalesced(call, group, x, out, async_op)
        case "all_reduce", _:
            return dist.all_reduce(x, op, **options)
        case "reduce", _:
            return dist.reduce(x, root, op, **options)
        case "broadcast", _:
            return dist.broadcast(x, root, **options)
        case "all_gather", "single":
            return dist.all_gather_into_tensor(out, x, **options)
        case "all_gather", _:
            return dist.all_gather(list(out.split(received)), x, **options)
        case "gather", _:
            return dist.gather(x, list(out.split(received)) if is_root else None, root, **options)
        case "scatter", _:
            return dist.scatter(out, list(x.split(sent)) if is_root else None, root, **options)
        case "reduce_scatter", "single":
            return dist.reduce_scatter_tensor(out, x, op, **options)
        case "reduce_scatter", _:
            return dist.reduce_scatter(out, list(x.split(sent)), op, **options)
        case "all_to_all", "single":
            return dist.all_to_all_single(out, x, received, sent, **options)
    return dist.all_to_all(list(out.split(received)), list(x.split(sent)), **options)


def start_message(call, group, x, out):
    sender, receiver = (dist.get_global_rank(group, rank) for rank in (call.root, call.peer))
    # A receive from any source must not take a later sender's message.
    tag = sender
    if group.rank() == call.root:
        op = dist.P2POp(dist.isend, x, receiver, group, tag)
    elif group.rank() != call.peer:
        return None
    elif call.form == "any_source":
        return dist.irecv(out, None, group, tag)
    else:
        op = dist.P2POp(dist.irecv, out, sender, group, tag)
    return (
        dist.batch_isend_irecv([op])[0] if call.form == "batched" else op.op(op.tensor, op.peer, group, tag)
    )


def functional_result(call, group, x):
    op, x = call.op.lower(), x.resolve_neg().contiguous()
    sent, received = blocks_of(call, group.rank())
    if call.kind == "all_reduce":
        return FUNCTIONAL.all_reduce(x, op, group.group_name)
    if call.kind == "all_gather":
        return FUNCTIONAL.all_gather_into_tensor(x, group.size(), group.group_name)
    if call.kind == "reduce_scatter":
        return FUNCTIONAL.reduce_scatter_tensor(x, op, group.size(), group.group_name)
    return FUNCTIONAL.all_to_all_single(x, received, sent, group.group_name)


def object_result(call, group, x):
    root, is_root = dist.get_global_rank(group, call.root), group.rank() == call.root
    own, objects = model.from_tensor(x), [None] * group.size()
    if call.kind == "broadcast":
        dist.broadcast_object_list(objects := [own], root, group)
    elif call.kind == "scatter":
        parts = np.split(own, np.cumsum(call.rows[0])[:-1])
        dist.scatter_object_list(objects := [None], parts if is_root else None, root, group)
    elif call.kind == "all_gather":
        dist.all_gather_object(objects, own, group)
    else:
        dist.gather_object(own, objects if is_root else None, root, group)
    return None if objects[0] is None else model.to_tensor(np.concatenate(objects), call.dtype)


def start(call, group, x, out, async_op):
    """Gives a work, unless the call is over."""
    if call.kind == "message":
        return start_message(call, group, x, out)
    if call.form == "functional":
        out.copy_(functional.wait_tensor(functional_result(call, group, x)))
    elif call.form == "sparse":
        dist.all_reduce(sparse := x.to_sparse(), group=group)
        out.copy_(sparse.to_dense())
    elif call.form != "object":
        return start_collective(call, group, x, out, async_op)
    elif (result := object_result(call, group, x)) is not None:
        out.copy_(result)
    return None


def finish(work):
    if work is not None:
        work.wait()


def require_equal(got, expected, where):
    differs = (got != expected) & ~((got != got) & (expected != expected))
    if differs.any():
        first = np.flatnonzero(differs)[0]
        raise Difference(
            f"{where}: {differs.sum()} elements differ; element {first} is {got.flat[first]}, "
            f"but the model has {expected.flat[first]}"
        )


class Rank:
    def __init__(self, program, rank, is_careful):
        self._program, self._rank, self._is_careful = program, rank, is_careful
        self._groups = [dist.group.WORLD, *(dist.new_group(ranks) for ranks in program.groups[1:])]
        self._arrays = [
            torch.empty(program.array_length, dtype=getattr(torch, name)) for name in program.types
        ]
        self._endings = defaultdict(list)
        self._writers = defaultdict(list)
        self._latest = None

    def run(self):
        for number, step in enumerate(self._program.steps):
            match step:
                case Fill(array, values):
                    self._arrays[array].copy_(model.to_tensor(values[self._rank], self._program.types[array]))
                    self._writers[array].clear()
                case Compare(array, expected):
                    where = f"rank {self._rank}, step {number}, after {', '.join(self._writers[array])}"
                    require_equal(model.from_tensor(self._arrays[array]), expected[self._rank], where)
                case Wait(group, for_messages):
                    for end in reversed(self._endings.pop((group, for_messages), [])):
                        end()
                case Call() if self._rank in self._program.groups[step.group]:
                    self._call(step)

    def _tensor(self, view):
        tensor = self._arrays[view.array].as_strided(view.shape, view.strides, view.offset)
        return torch._neg_view(tensor) if view.is_negated else tensor

    def _call(self, call):
        group = self._groups[call.group]
        source, target = call.sources[group.rank()], call.targets[group.rank()]
        x, out = self._tensor(source), self._tensor(target)
        timing = "blocking" if self._is_careful else call.timing
        layout = "contiguous" if x.is_contiguous() and out.is_contiguous() else "strided"
        op = f" {call.op}" * ("reduce" in call.kind)
        self._writers[target.array].append(f"{call.kind}({call.form} {call.dtype}{op} {layout} {timing})")
        if call.late_rank == group.rank():
            time.sleep(0.002)
        endings = self._endings[call.group, call.kind == "message"]
        if timing == "callback":
            future = self._latest.get_future().then(lambda _: finish(start(call, group, x, out, False)))
            return endings.append(future.wait)
        work = self._latest = start(call, group, x, out, timing != "blocking")
        if timing == "blocking":
            finish(work)
        elif work is not None:
            endings.append(ending_of(work, timing, group))
        return None


def ending_of(work, timing, group):
    def poll():
        deadline = time.monotonic() + 20
        while not work.is_completed():
            if time.monotonic() > deadline:
                raise Difference("a work never says that it is completed")
            time.sleep(0.0002)

    if timing == "drop":
        return lambda: dist.barrier(group)
    return poll if timing == "poll" else work.wait if timing == "wait" else work.get_future().wait


def gloo_supports(call):
    """It drops NaNs from minima and maxima, rounds at every hop, and takes only equal blocks."""
    if call.kind != "all_to_all" and (len(set(call.rows[0])) > 1 or call.rows[0][0] == 0):
        return False
    if "reduce" not in call.kind:
        return True
    # In torch 2.8 its reduce-scatter sums whatever the operator.
    if call.dtype not in GLOO_TYPES or (call.kind == "reduce_scatter" and TORCH < (2, 14)):
        return False
    if call.dtype in model.INTEGERS:
        return call.op != "AVG"
    if call.op in ("MIN", "MAX"):
        return not any(np.isnan(each).any() for each in call.inputs)
    return call.op == "SUM" and len(call.inputs) <= 2


def ask_gloo(program, rank):
    """Gives the number of calls that it has confirmed."""
    groups, confirmed = [dist.new_group(ranks, backend="gloo") for ranks in program.groups], 0
    for number, call in enumerate(program.steps):
        if not isinstance(call, Call) or rank not in program.groups[call.group] or not gloo_supports(call):
            continue
        group = groups[call.group]
        source, target = call.sources[group.rank()], call.targets[group.rank()]
        x = model.to_tensor(call.inputs[group.rank()], call.dtype)
        out = x if target is source else x.new_zeros(target.shape)
        # Calls that only copy can move any type as bytes.
        carried = [
            each
            if call.dtype in GLOO_TYPES
            else each.flatten().view(torch.uint8).view(len(each), each.size(1) * each.itemsize)
            for each in (x, out)
        ]
        plain = dataclasses.replace(call, form="list" if call.kind in ("gather", "scatter") else "single")
        finish(start(plain, group, *carried, False))
        if (expected := call.outputs[group.rank()]) is not None:
            require_equal(model.from_tensor(out), expected, f"Gloo's rank {rank}, step {number}, {call}")
        confirmed += 1
    return confirmed


def run_program(seed, is_careful=False):
    """Raises if there is a difference. Gives the numbers of calls, and of those that Gloo made on rank 0."""
    program = Program(seed)
    backend = program.backend if TORCH >= (2, 14) else "tutti"

    def on_rank(comm, folder):
        warnings.simplefilter("ignore", FutureWarning)
        os.environ.update(TUTTI_TRANSPORT=program.transport, TUTTI_HOST=program.hosts[comm.rank])
        dist.init_process_group(
            backend, f"file://{folder}/store", timedelta(seconds=60), comm.size, comm.rank
        )
        confirmed = ask_gloo(program, comm.rank)
        Rank(program, comm.rank, is_careful).run()
        comm.barrier()
        dist.destroy_process_group()
        return confirmed

    with tempfile.TemporaryDirectory() as folder:
        try:
            confirmed = tutticcl.spawn(on_rank, program.ranks, [folder], timeout=150)[0]
        except Exception as error:
            raise Difference(f"seed {seed} ({program}): {type(error).__name__}: {error}") from error
    return sum(isinstance(step, Call) for step in program.steps), confirmed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="that of the first program")
    parser.add_argument("--seconds", type=float, default=0, help="start further programs for this long")
    parser.add_argument(
        "--blocking", action="store_true", help="wait for each call at once, to tell arithmetic from order"
    )
    arguments = parser.parse_args()
    os.environ.update(TUTTI_SOCKET_IFNAME="=lo", GLOO_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)
    deadline, totals, failures = time.monotonic() + arguments.seconds, np.zeros(2, int), 0
    for seed in itertools.count(arguments.seed):
        try:
            totals += run_program(seed, arguments.blocking)
        except Difference as difference:
            print(difference, flush=True)
            failures += 1
        if time.monotonic() >= deadline:
            break
    print(
        f"seeds {arguments.seed} to {seed}: {failures} failed; the others made {totals[0]} calls, "
        f"of which Gloo repeated {totals[1]} on rank 0"
    )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
