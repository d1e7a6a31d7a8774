"""torch's flight recorder holds the groups' calls, and its analysis script reads them."""

import contextlib
import gc
import json
import logging
import pickle
import threading
import time
import weakref
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import tutticcl
from torch_jobs import BACKENDS, TORCH, needs_torch, on_ranks, run_job, wait_for_files

pytestmark = needs_torch(2, 14)

if TORCH >= (2, 14):
    # Before any group exists, as programs do.
    from torch._C._distributed_c10d import _dump_fr_trace, _dump_fr_trace_json
    from torch.distributed.flight_recorder import fr_trace


def entries(**options):
    return pickle.loads(_dump_fr_trace(**options))["entries"]


def dump(rank):
    Path("dumps").mkdir(exist_ok=True)
    Path(f"dumps/rank_{rank}").write_bytes(_dump_fr_trace())


@pytest.fixture
def analyse(caplog):
    def analyse():
        with caplog.at_level(logging.INFO):
            fr_trace.main(["dumps", "--prefix", "rank_", "--output", "analysis"])
        _, database = pickle.loads(Path("analysis").read_bytes())
        return database.collectives

    return analyse


def make_every_call(rank, like):
    def x(*shape):
        return like(torch.ones(shape))

    def each(*shape):
        return [x(*shape) for _ in range(3)]

    dist.all_reduce(x(2, 3))
    dist.all_reduce(x(5).bfloat16(), async_op=True).wait()
    dist.all_reduce_coalesced([x(2), x(3)])
    dist.all_reduce(torch.eye(3).to_sparse())
    dist.broadcast(x(7), 1)
    dist.reduce(x(7), 2)
    dist.all_gather(each(2), x(2))
    dist.all_gather([x(1), x(2), x(3)], x(rank + 1))
    dist.all_gather_into_tensor(x(6), x(2))
    dist.reduce_scatter(x(2), each(2))
    dist.reduce_scatter(x(rank + 1), [x(1), x(2), x(3)])
    dist.reduce_scatter_tensor(x(2), x(6))
    dist.gather(x(2), each(2) if rank == 1 else None, 1)
    dist.scatter(x(2), each(2) if rank == 1 else None, 1)
    dist.all_to_all(each(rank + 1), [x(1), x(2), x(3)])
    dist.all_to_all_single(x(6), x(6))
    dist.barrier()
    return 17


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_script_finds_no_fault_in_a_sound_job(backend, analyse):
    def body(rank):
        pair, gloo = dist.new_group([0, 2], group_desc="ends"), dist.new_group(backend="gloo")
        # Rank 1 leaves its calls to Python.
        count = make_every_call(rank, lambda x: x.new_empty(*x.shape, 2)[..., 0] if rank == 1 else x)
        if rank != 1:
            (dist.recv if rank else dist.send)(torch.ones(1), 2 - rank)
            dist.barrier(pair)
        dump(rank)
        dist.barrier(gloo)
        found = entries()
        assert [each["record_id"] for each in found] == list(range(len(found)))
        assert found[-1]["process_group"][0] == gloo.group_name
        return count

    count = run_job(body, 3, backend)[0]
    for file in Path("dumps").iterdir():
        content = pickle.loads(file.read_bytes())
        assert content["pg_config"]["0"] == {"name": "0", "desc": "default_pg", "ranks": "[0, 1, 2]"}
    found = analyse()
    assert [each.pass_check and not each.missing_ranks for each in found] == [True] * (count + 1)
    assert found[-1].pg_desc == "1:ends"


@on_ranks(2)
def test_an_entry_has_the_fields_of_gloos(rank):
    gloo = dist.new_group(backend="gloo")
    for group in None, gloo:
        dist.all_gather([torch.ones(2, 5).long() for _ in range(2)], torch.ones(2, 5).long(), group)
    for ours, theirs in entries(), json.loads(_dump_fr_trace_json())["entries"]:
        assert ours.keys() == theirs.keys()
        for field in "profiling_name", "collective_seq_id", "input_sizes", "output_sizes", "input_dtypes":
            assert ours[field] == theirs[field]
        assert 0 < theirs["time_created_ns"] - ours["time_created_ns"] < 60e9
    assert "entries" not in pickle.loads(_dump_fr_trace(includeCollectives=False))
    assert "frames" not in entries(includeStackTraces=False)[0]


@pytest.mark.parametrize("fault", ["absent", "size"])
def test_the_script_names_the_guilty_rank(fault, analyse):
    def body(rank):
        dist.all_reduce(torch.ones(3))
        if (rank, fault) == (2, "absent"):
            wait_for_files("dumps/rank_0", "dumps/rank_1")
        else:
            with pytest.raises(tutticcl.Error):
                dist.all_reduce(torch.ones(5 if rank == 2 else 4))
        dump(rank)

    run_job(body, 3, timeout=0.5 if fault == "absent" else 60)
    sound, faulty = analyse()[:2]
    assert sound.pass_check
    # The script takes the first file that it finds for right.
    assert (
        faulty.missing_ranks == {2}
        if fault == "absent"
        else set(faulty.mismatch_collectives) in ({2}, {0, 1})
    )
    assert faulty.collective_state == "scheduled"
    assert "body" in [frame["name"] for frame in faulty.collective_frames]


@on_ranks(2)
def test_calls_under_way_show_where_they_were_made(rank):
    dist.all_reduce(torch.ones(1), async_op=True).wait()
    if rank == 1:
        wait_for_files("seen")
        dist.all_reduce(torch.ones(2))
        dist.all_reduce(torch.ones(3))
        return

    def blocked():
        dist.all_reduce(torch.ones(3))

    work = dist.all_reduce(x := torch.ones(2), async_op=True)
    thread = threading.Thread(target=blocked, name="second")
    thread.start()
    while len(active := entries(onlyActive=True)) < 2:
        time.sleep(0.01)
    Path("seen").touch()
    thread.join()
    assert [(each["input_sizes"], each["retired"]) for each in active] == [([[2]], False), ([[3]], False)]
    assert active[1]["thread_name"] == "second"
    for each, function in zip(
        active, ("test_calls_under_way_show_where_they_were_made", "blocked"), strict=True
    ):
        frame = next(frame for frame in each["frames"] if frame["filename"] == __file__)
        assert frame["name"] == function
        assert "dist.all_reduce" in Path(__file__).read_text().splitlines()[frame["line"] - 1]
    assert entries(onlyActive=True) == []
    x, work = weakref.ref(x), None
    gc.collect()
    assert (x(), work) == (None, None)


@on_ranks(2)
def test_a_dropped_call_that_fails_is_not_completed(rank):
    dist.barrier(async_op=True).wait()
    time.sleep(0.1 * rank)
    dist.all_reduce(torch.ones(1 + rank), async_op=True)
    while not entries()[-1]["retired"]:
        time.sleep(0.01)
    assert entries()[-1]["state"] == "scheduled"
    with contextlib.suppress(tutticcl.MismatchError):
        dist.destroy_process_group()


@pytest.mark.parametrize(("size", "kept"), [("3", [8, 9, 10]), ("0", [])])
def test_it_keeps_as_many_as_torch_is_told(monkeypatch, size, kept):
    monkeypatch.setenv("TORCH_FR_BUFFER_SIZE", size)

    def body(rank):
        with pytest.raises(tutticcl.InvalidArgumentError):
            dist.broadcast(torch.ones(1), group_src=1)
        for count in range(1, 11):
            dist.all_reduce(torch.ones(count))
        return [
            (each["record_id"] + 1, each["collective_seq_id"], *each["input_sizes"][0]) for each in entries()
        ]

    assert run_job(body, 1) == [[(count,) * 3 for count in kept]]


@on_ranks(1)
def test_torchs_own_recorder_can_be_attached_for_its_debug_server(rank):
    hook = torch._C._distributed_c10d.FlightRecorderHook.attach(dist.group.WORLD)
    dist.all_reduce(torch.ones(7))
    hook.remove()
    assert [each["input_sizes"] for each in entries()] == [[[7]], [[7]]]


@on_ranks(1)
def test_groups_of_one_name_stay_apart(rank):
    groups = [dist.group.WORLD.split_group([0], group_name="part") for _ in range(3)]
    for count, group in enumerate(groups, 1):
        group.allreduce([torch.ones(count)]).wait()
    groups[0].shutdown()
    found = [(each["process_group"][0], each["input_sizes"]) for each in entries()]
    assert found == [("part", [[2]]), ("part (2)", [[3]])]
