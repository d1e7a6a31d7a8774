"""Every method and option of the installed torch does on Tutti what it does on Gloo, or is refused."""

import tempfile
import time
from datetime import timedelta
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist
import tutticcl
from torch_jobs import BACKENDS, needs_torch, on_ranks, run_job, values

pytestmark = needs_torch(2, 14)

c10d = torch._C._distributed_c10d
CPU, RANKS, MINUTE = torch.device("cpu"), 3, timedelta(seconds=61)


def names_in(kind):
    return {name for name in vars(kind) if not name.startswith(("__", "_pybind11"))}


def options(kind, **fields):
    made = getattr(c10d, f"{kind}Options")()
    for name, value in fields.items():
        setattr(made, name, value)
    return made


def block(rank, rows=1):
    return values(rank, 5 * rows)


def blocks(rank, count=RANKS):
    return [block(10 * rank + index) for index in range(count)]


def communication(rank):
    """For each method, what makes its arguments. The first holds the outputs."""
    largest = {"reduceOp": dist.ReduceOp.MAX}

    def at_root(tensors):
        return [tensors] if rank == 1 else []

    makers = {
        "allreduce": lambda: ([block(rank)], options("Allreduce", **largest)),
        "allreduce_sparse": lambda: ([(block(rank) - 1).to_sparse()], options("Allreduce")),
        "allreduce_coalesced": lambda: (blocks(rank, 2), options("AllreduceCoalesced", **largest)),
        "broadcast": lambda: ([block(rank)], options("Broadcast", rootRank=1)),
        "reduce": lambda: ([block(rank)], options("Reduce", rootRank=1, **largest)),
        "allgather": lambda: ([blocks(9)], [block(rank)], options("Allgather")),
        "allgather_coalesced": lambda: ([blocks(9, 2) for _ in range(RANKS)], blocks(rank, 2)),
        "all_gather_single _allgather_base": lambda: (block(9, RANKS), block(rank), options("Allgather")),
        "all_gather_single_coalesced allgather_into_tensor_coalesced": lambda: (
            [block(9, RANKS), block(8, RANKS)],
            blocks(rank, 2),
            options("Allgather"),
        ),
        "gather": lambda: (at_root(blocks(9)), [block(rank)], options("Gather", rootRank=1)),
        "gather_single gather_into_tensor": lambda: (
            block(9, RANKS),
            block(rank),
            options("Gather", rootRank=1),
        ),
        "scatter": lambda: ([block(9)], at_root(blocks(rank)), options("Scatter", rootRank=1)),
        "reduce_scatter": lambda: ([block(9)], [blocks(rank)], options("ReduceScatter", **largest)),
        "reduce_scatter_single _reduce_scatter_base": lambda: (
            block(9),
            block(rank, RANKS),
            options("ReduceScatter", **largest),
        ),
        "reduce_scatter_single_coalesced reduce_scatter_tensor_coalesced": lambda: (
            blocks(9, 2),
            [block(rank, RANKS), block(rank + 3, RANKS)],
            options("ReduceScatter"),
        ),
        "all_to_all_single alltoall_base": lambda: (
            block(9, RANKS),
            block(rank, RANKS),
            [],
            [],
            options("AllToAll"),
        ),
        "alltoall": lambda: (blocks(9), blocks(rank), options("AllToAll")),
        "barrier": lambda: (options("Barrier"),),
    }
    return {name: make for names, make in makers.items() for name in names.split()}


def plain(value):
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value.to_dense().tolist() if isinstance(value, torch.Tensor) else None


def communicate(it, name):
    arguments = communication(it.rank)[name]()
    getattr(it.subject, name)(*arguments).wait()
    # Gloo leaves partial sums on the other ranks.
    return plain(arguments[0]) if name != "reduce" or it.rank == 1 else None


def pass_on(it, receive=lambda subject, tensors, source: subject.recv(tensors, source, 7)):
    sent = it.subject.send([block(it.rank)], (it.rank + 1) % RANKS, 7)
    received = receive(it.subject, [x := block(9)], (it.rank - 1) % RANKS)
    assert received.wait()
    assert sent.wait()
    return x.tolist(), received._source_rank()


def gathered_ranks(it, group):
    group.allgather([out := list(torch.zeros(group.size(), 1))], [torch.tensor([1.0 * it.rank])]).wait()
    return [int(each) for each in out]


def split_group(it):
    part = it.subject.split_group([2, 0], MINUTE, group_desc="pair")
    if part is None:
        return None
    names = part.group_name.removeprefix(it.subject.group_name), part.group_desc
    return part.rank(), gathered_ranks(it, part), names, part._get_backend(CPU).options._timeout


def split(it):
    part = it.subject.split(it.store("split"), [2, 0, 1], it.subject.options)
    return part.rank(), gathered_ranks(it, part)


def merge_remote_group(it):
    merged = it.subject.merge_remote_group(it.store("merge"), RANKS, MINUTE, "all", "of all")
    order = gathered_ranks(it, merged)
    return sorted(order), order[merged.rank()], merged.group_name, merged.group_desc


def merge(it):
    return gathered_ranks(
        it, it.subject.merge(it.store("join"), it.subject.options, RANKS - 1 - it.rank, RANKS)
    )


def reconfigure(it):
    handles = [None] * RANKS
    dist.all_gather_object(handles, it.subject.get_reconfigure_handle())
    it.subject.reconfigure(options("Reconfigure", uuid=5, handles=handles[::-1], timeout=MINUTE)).wait()
    return it.subject.rank(), gathered_ranks(it, it.subject)


def set_timeout(it, name="set_timeout"):
    getattr(it.subject, name)(MINUTE)
    return it.backend.options._timeout, it.group.allreduce([block(0)]).timeout


def hook(it, kind):
    seen = []
    getattr(it.subject, f"register_{kind}_hook")(3, lambda call: seen.append((call.name, call.async_op)))
    for name in ("allreduce", "scatter", "all_to_all_single"):
        communicate(it, name)
    getattr(it.subject, f"unregister_{kind}_hook")(3)
    communicate(it, "broadcast")
    return seen


def after(name, *arguments, then):
    return lambda it: (getattr(it.subject, name)(*arguments), then(it))


def calls(*names_and_arguments):
    return {
        name: lambda it, name=name, rest=rest: getattr(it.subject, name)(*rest)
        for name, *rest in names_and_arguments
    }


def reads(names):
    return {name: lambda it, name=name: getattr(it.subject, name) for name in names.split()}


def types(*names_and_arguments):
    return {name: lambda it, call=call: type(call(it)) for name, call in calls(*names_and_arguments).items()}


# Where Gloo shows no effect, these show only that the call is accepted. The tests at the end show ours.
SHARED = {
    **{name: lambda it, name=name: communicate(it, name) for name in communication(0)},
    **calls(["rank"], ["size"], ["abort"], ["shutdown"], ["_get_sequence_number_for_group"], ["new_window"]),
    **calls(
        ["monitored_barrier", MINUTE], ["_add_ephemeral_timeout", MINUTE], ["_enable_collectives_timing"]
    ),
    **calls(["register_abort_hook", 1, print], ["unregister_abort_hook", 1]),
    **calls(["_register_on_completion_hook", print], ["_wait_for_pending_works"]),
    **types(["name"], ["_get_backend_name"], ["get_reconfigure_handle"]),
    **reads("supports_reconfigure supports_window bound_device_id"),
    "send": pass_on,
    "recv": pass_on,
    "recv_anysource": lambda it: pass_on(it, lambda subject, tensors, _: subject.recv_anysource(tensors, 7)),
    "reconfigure": reconfigure,
    "set_timeout": set_timeout,
}
GROUP = {
    **SHARED,
    **calls(["_has_hooks"], ["_start_coalescing", CPU], ["_end_coalescing", CPU]),
    **types(["_id"], ["_backend_id", dist.ProcessGroup.BackendType.CUSTOM]),
    **reads("group_desc use_pg_for_symm_mem_rendezvous BackendType"),
    **reads(" ".join(dist.ProcessGroup.BackendType.__members__)),
    **dict.fromkeys(["boxed", "unbox"], lambda it: dist.ProcessGroup.unbox(it.subject.boxed()) is it.subject),
    **dict.fromkeys(["register_pre_hook", "unregister_pre_hook"], lambda it: hook(it, "pre")),
    **dict.fromkeys(["register_post_hook", "unregister_post_hook"], lambda it: hook(it, "post")),
    "_device_types": lambda it: CPU in it.subject._device_types,
    "get_group_store": lambda it: it.subject.get_group_store().add(f"own {it.rank}", 2),
    "split_group": split_group,
    "merge_remote_group": merge_remote_group,
    "get_backend": lambda it: isinstance(it.subject.get_backend(CPU), c10d.Backend),
    "_get_backend": lambda it: isinstance(it.subject._get_backend(CPU), c10d.Backend),
    "_register_backend": lambda it: it.subject._register_backend(CPU, it.kind, it.backend),
    "_set_default_backend": lambda it: it.subject._set_default_backend(it.kind),
    "group_name": lambda it: it.subject.group_name == dist.distributed_c10d._world.pg_names[it.subject],
    "_set_group_name": after("_set_group_name", "other", then=lambda it: it.subject.group_name),
    "_set_group_desc": after("_set_group_desc", "other", then=lambda it: it.subject.group_desc),
}
BACKEND = {
    **SHARED,
    **calls(["get_error"], ["_set_sequence_number_for_group"], ["eager_connect_single_device", CPU]),
    **calls(["suspend"], ["resume"], ["memory_stats"]),
    **calls(["_start_coalescing"], ["_end_coalescing"], ["_set_group_uid", "other"]),
    **types(["supports_tensor_alloc", CPU]),
    **reads("supports_splitting supports_coalescing supports_time_estimate mem_allocator Options"),
    "supports_shrinking": lambda it: type(it.subject.supports_shrinking),
    "shrink": lambda it: it.subject.shrink([]).size(),
    "allocate_tensor": lambda it: it.subject.allocate_tensor(3, dtype=torch.int8, device=CPU).shape,
    "setUsePgForSymmMemRendezvous": after(
        "setUsePgForSymmMemRendezvous", True, then=lambda it: it.group.use_pg_for_symm_mem_rendezvous
    ),
    "split": split,
    "merge": merge,
    "options": lambda it: (
        it.subject.options._timeout,
        it.subject.options.global_ranks_in_group,
        it.subject.options.group_name == it.group.group_name,
    ),
    "_set_default_timeout": lambda it: set_timeout(it, "_set_default_timeout"),
}
WORK = {
    **calls(
        ["is_completed"], ["is_success"], ["exception"], ["source_rank"], ["_source_rank"], ["synchronize"]
    ),
    **calls(["wait"], ["block_current_stream"], ["get_future_result"], ["_get_duration"]),
    **calls(["_get_op_type"], ["_get_sequence_number"]),
    **reads("timeout"),
    **dict.fromkeys(["boxed", "unbox"], lambda it: dist.Work.unbox(it.subject.boxed()).wait()),
    "result": lambda it: plain(it.subject.result()),
    "get_future": lambda it: plain(it.subject.get_future().wait()),
}
REFUSED = {
    *("new_window", "register_abort_hook", "unregister_abort_hook"),
    *("_register_on_completion_hook", "_wait_for_pending_works"),
    *("suspend", "resume", "memory_stats", "mem_allocator", "get_future_result"),
    # As on Gloo, these are for a receive, a GPU and a timed call.
    *("source_rank", "_source_rank", "block_current_stream", "_get_duration"),
}
GLOOS_TRANSPORT = {"Device", "_Options", "create_device", "create_default_device"}
OPTION_FIELDS = {
    # The calls above, and those of test_backend.py and test_waiting.py, depend on these.
    *("asyncOp", "reduceOp", "rootRank", "timeout", "uuid", "handles"),
    # These are refused, or warned of, below.
    *("rootTensor", "hints"),
    # These say which GPU would run a barrier. Ours follows the group's work on all of them.
    *("device", "device_ids"),
}


def test_all_that_torch_has_is_tried():
    assert names_in(dist.ProcessGroup) - GROUP.keys() == set()
    assert names_in(c10d.Backend) - BACKEND.keys() == set()
    assert names_in(dist.ProcessGroupGloo) - BACKEND.keys() == GLOOS_TRANSPORT
    assert names_in(dist.Work) - WORK.keys() == set()
    of_windows = {"PutOptions", "SignalOptions", "WaitSignalOptions"}
    kinds = {name for name in dir(c10d) if name.endswith("Options") and name[0] != "_"} - of_windows
    assert {field for kind in kinds for field in names_in(getattr(c10d, kind))} == OPTION_FIELDS


def outcome(probe, backend, kind, folder):
    """Each has a new group, since it may change or end it."""
    group = dist.new_group(backend=backend, timeout=timedelta(seconds=20))
    it = SimpleNamespace(rank=dist.get_rank(), group=group, backend=group._get_backend(CPU))
    it.kind = group.BackendType.GLOO if backend == "gloo" else group.BackendType.CUSTOM
    it.store = lambda name: dist.FileStore(f"{folder}/{backend} {name}")
    work = group.allreduce([block(it.rank)])
    work.wait()
    dist.barrier()
    it.subject = {dist.ProcessGroup: group, c10d.Backend: it.backend, dist.Work: work}[kind]
    try:
        return probe(it)
    except RuntimeError as error:
        return error
    finally:
        dist.barrier()
        dist.destroy_process_group(group)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("kind", ["ProcessGroup", "Backend", "Work"])
def test_each_does_what_it_does_on_gloo(kind):
    probes, kind = {"ProcessGroup": GROUP, "Backend": BACKEND, "Work": WORK}[kind], getattr(c10d, kind)

    def body(rank):
        differences, refused = {}, set()
        for name in sorted(probes.keys() & (names_in(kind) | names_in(dist.ProcessGroupGloo))):
            theirs, ours = (outcome(probes[name], backend, kind, folder) for backend in ("gloo", "tutti"))
            if isinstance(ours, RuntimeError):
                refused.add(name)
            if not isinstance(theirs, RuntimeError) and ours != theirs:
                differences[name] = theirs, ours
        return differences, refused

    with tempfile.TemporaryDirectory() as folder:
        for differences, refused in run_job(body, RANKS):
            assert differences == {}
            assert refused == REFUSED & probes.keys()


@on_ranks(2)
def test_options_that_cannot_be_followed_are_not_dropped(rank):
    for call, kind in (dist.group.WORLD.broadcast, "Broadcast"), (dist.group.WORLD.reduce, "Reduce"):
        dist.all_reduce(block(rank))
        with pytest.raises(tutticcl.InvalidArgumentError, match="rootTensor is 1"):
            call([block(rank)], options(kind, rootTensor=1, asyncOp=False))
    with pytest.warns(UserWarning, match="leaves out pg_options"):
        alone = dist.new_subgroups(1, pg_options=dist.ProcessGroupGloo._Options())[0]
    with pytest.warns(UserWarning, match="leaves out .'mode'"):
        alone.reconfigure(
            options("Reconfigure", handles=[alone.get_reconfigure_handle()], hints={"mode": "x"})
        )


@on_ranks(2, timeout=0.3)
def test_an_ephemeral_timeout_serves_one_collective(rank):
    dist.distributed_c10d._add_ephemeral_timeout_for_all_pgs(timedelta(seconds=30))
    time.sleep(0.8 * rank)
    dist.all_reduce(x := torch.ones(1))
    assert x == 2
    assert dist.group.WORLD._get_backend(CPU).get_error() == c10d.ErrorType.SUCCESS
    time.sleep(1.5 * rank)
    with pytest.raises(tutticcl.Error):
        dist.all_reduce(x)
    assert dist.group.WORLD._get_backend(CPU).get_error() == c10d.ErrorType.TIMEOUT


@pytest.mark.parametrize("backend", BACKENDS)
def test_works_are_numbered_and_timed(backend):
    def body(rank):
        dist.group.WORLD._get_backend(CPU)._enable_collectives_timing()
        dist.barrier()
        with pytest.raises(tutticcl.InvalidArgumentError):
            dist.broadcast(block(0), group_src=5)
        time.sleep(0.2 * rank)
        work = dist.all_reduce(block(rank), async_op=True)
        assert (work._get_op_type(), work._get_sequence_number()) == (int(c10d.OpType.ALLREDUCE), 2)
        return work._get_duration()

    assert run_job(body, 2, backend)[0] > 100


@on_ranks(2)
def test_hooks_see_ddp_and_operators_and_those_of_torch_work(rank):
    group, seen = dist.group.WORLD, []
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1, bias=False))
    group.register_pre_hook(1, lambda call: seen.append([each.shape for each in call.input_tensors]))
    group.register_post_hook(1, lambda call: call.work.wait())
    model(torch.full((3,), 2.0 * rank)).backward()
    assert model.module.weight.grad.tolist() == [[1, 1, 1]]
    summed = torch.ops._c10d_functional.all_reduce(torch.ones(7), "sum", group.group_name)
    assert torch.ops._c10d_functional.wait_tensor(summed)[0] == 2
    assert seen == [[(3,)], [(7,)]]
    group.unregister_pre_hook(1)
    group.unregister_post_hook(1)
    check = c10d.NanCheckHook.attach(group)
    with pytest.raises(RuntimeError, match="NaN"):
        dist.all_reduce(torch.tensor([torch.nan]))
    del check


def test_a_mixed_group_splits():
    def body(rank):
        part = dist.group.WORLD.split_group([2, 0])
        dist.barrier()  # Gloo fails a rank that is still connecting to one that leaves
        return part and gathered_ranks(SimpleNamespace(rank=rank), part)

    assert run_job(body, RANKS, "cpu:tutti,cuda:gloo") == [[2, 0], None, [2, 0]]


@on_ranks(RANKS)
def test_a_bad_split_is_refused(rank):
    for ranks in [], [0, 0], [0, 3]:
        with pytest.raises(tutticcl.InvalidArgumentError, match="list some of 0 to 2"):
            dist.group.WORLD.split_group(ranks)


@on_ranks(1)
def test_a_backend_is_named_aborted_and_shut_down_with_its_group(rank):
    for end, error in ("abort", tutticcl.AbortedError), ("shutdown", tutticcl.InvalidArgumentError):
        group = dist.new_group()
        group._get_backend(CPU)._set_group_uid(name := group.group_name + " renamed")
        assert group.group_name == name
        getattr(group._get_backend(CPU), end)()
        with pytest.raises(error):
            group.allreduce([block(0)]).wait()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("hook", ["ALLREDUCE", "FP16_COMPRESS"])
def test_the_built_in_hooks_of_ddp_average(hook, backend):
    def body(rank):
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        model._register_builtin_comm_hook(getattr(dist.BuiltinCommHookType, hook))
        model(torch.tensor([3.0 * rank + 2**-12])).backward()
        return model.module.weight.grad.item()

    assert run_job(body, 2, backend) == [1.5 + 2**-12 * (hook == "ALLREDUCE")] * 2
