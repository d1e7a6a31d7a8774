"""The real frameworks on GPU 0, which all ranks share. Results are compared with the CPU's, or one process's.

Ranks are forked, so only they may use CUDA.
"""

import copy
import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import tutticcl
from conftest import SOURCE, run, run_script
from every_call import every_array_call, every_torch_call
from routed_tokens import EXPERTS, HIDDEN, TOP_K, tokens_of
from torch.distributed import pipelining
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.distributed.tensor import parallel
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from torch_jobs import on_ranks, run_job, values
from training import assert_same_weights, batch, network, sharded, train
from tutticcl.moe import Exchange

pytestmark = pytest.mark.skipif(
    not (torch.version.cuda and os.access("/dev/nvidiactl", os.R_OK)), reason="needs a GPU and torch for CUDA"
)

# More than the staging holds.
LONG = 9_000_001
NCCL = Path(tutticcl.__file__).parent / "lib/tutti/cuda/lib/libnccl.so.2"
BACKEND = "nccl" if os.environ.get("LD_PRELOAD") == str(NCCL) else "tutti"


def on_either_backend(body):
    return pytest.mark.either_backend(on_ranks(3, backend=BACKEND)(body))


def gpu_batch(*which):
    return batch(*which).cuda()


def keep_stream_busy():
    """For about 0.1 s."""
    torch.cuda._sleep(200_000_000)


def gpu_mesh():
    torch.cuda.set_device(0)
    torch.cuda.init()
    return init_device_mesh("cuda", (dist.get_world_size(),))


@pytest.mark.parametrize("hosts", [None, "aab"])
def test_every_call_of_torch_gives_the_bits_of_the_cpu(hosts):
    def body(rank):
        assert every_torch_call(rank, torch.Tensor.cuda) == every_torch_call(rank, torch.clone)

    run_job(body, 3, hosts=hosts)


@pytest.mark.parametrize("framework", ["torch", "cupy", "numba.cuda"])
def test_every_call_on_arrays_gives_the_bits_of_the_cpu(framework):
    module = pytest.importorskip(framework)
    place, read = {
        "torch": (lambda x: torch.from_numpy(x).cuda(), lambda x: x.cpu()),
        "cupy": (lambda x: module.asarray(x), lambda x: x.get()),
        "numba.cuda": (lambda x: module.to_device(x), lambda x: x.copy_to_host()),
    }[framework]

    def body(comm):
        got = [read(output).tolist() for output in every_array_call(comm, place)]
        assert got == [output.tolist() for output in every_array_call(comm, np.copy)]

    tutticcl.spawn(body, 3, timeout=120)


def test_the_example_for_cupy():
    pytest.importorskip("cupy")
    printed = run("tutti", "run", "-n", "3", "--", sys.executable, SOURCE / "examples/cuda_arrays.py")
    assert printed.stdout == "average 1.0\n"


@on_either_backend
def test_calls_have_their_place_in_a_busy_stream(rank):
    after, before = (rank + 1) % 3, (rank - 1) % 3
    source = values(rank, LONG).cuda()
    for step in range(3):
        with torch.cuda.stream(torch.cuda.Stream() if step else None):
            if rank == step:
                keep_stream_busy()
            total, sent, got = source + step, source - step, torch.empty_like(source)
            dist.all_reduce(total, async_op=True).wait()
            ring = [dist.P2POp(dist.isend, sent, after), dist.P2POp(dist.irecv, got, before)]
            for work in dist.batch_isend_irecv(ring):
                work.wait()
            both = (total + got).cpu()
        assert torch.equal(both, sum(values(r, LONG) for r in range(3)) + 2 * step + values(before, LONG))


@on_ranks(2)
def test_a_tensor_that_is_dropped_is_not_reused_during_its_call(rank):
    dist.all_reduce(torch.ones(1, device="cuda"))
    gathered = torch.empty(2 * LONG, device="cuda")
    if rank == 1:
        time.sleep(0.2)
    work = dist.all_gather_into_tensor(gathered, values(rank, LONG).cuda(), async_op=True)
    torch.zeros(LONG, device="cuda")
    work.wait()
    assert torch.equal(gathered.cpu(), torch.cat([values(r, LONG) for r in range(2)]))


@pytest.mark.parametrize(("hook", "tolerance"), [(None, 1e-6), (default_hooks.fp16_compress_hook, 1e-3)])
@on_either_backend
def test_ddp(rank, hook, tolerance):
    reference = network().cuda()
    model = copy.deepcopy(reference) if rank == 0 else network().cuda()
    model = DistributedDataParallel(model, [0], bucket_cap_mb=0.0001)
    if hook:
        model.register_comm_hook(None, hook)
    train(model, rank, 3, data=gpu_batch)
    assert_same_weights(model, train(reference, data=gpu_batch), atol=tolerance, rtol=0)


@on_either_backend
def test_fsdp2(rank):
    mesh, reference = gpu_mesh(), network().cuda()
    model = train(sharded(copy.deepcopy(reference), mesh), rank, 3, data=gpu_batch)
    assert_same_weights(model, train(reference, data=gpu_batch))


@on_either_backend
def test_tensor_parallel(rank):
    mesh, reference = gpu_mesh(), network().cuda()
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    model = parallel.parallelize_module(copy.deepcopy(reference), mesh, plan)
    # The last layer stays whole, and torch's fused steps refuse such a mixture.
    train(model, optimizer=torch.optim.SGD(model.parameters(), lr=0.5, foreach=False), data=gpu_batch)
    assert_same_weights(model, train(reference, data=gpu_batch))


@on_either_backend
def test_pipelining(rank):
    reference, target = network().cuda(), values(0, 24, 5).cuda()
    part = copy.deepcopy(reference[2 * rank : 2 * rank + 2])
    stage = pipelining.PipelineStage(part, rank, 3, torch.device("cuda", 0))
    steps = pipelining.Schedule1F1B(stage, 4, torch.nn.functional.mse_loss)
    steps.step(*[gpu_batch(0)][: rank == 0], target=target if rank == 2 else None)
    torch.nn.functional.mse_loss(reference(gpu_batch(0)), target).backward()
    assert_close(part[0].weight.grad, reference[2 * rank].weight.grad)


@on_either_backend
def test_objects_and_subgroups(rank):
    gathered = [None] * 3
    dist.all_gather_object(gathered, "x" * rank)
    assert gathered == ["", "x", "xx"]
    pair, tensor = dist.new_group([0, 2]), values(rank, 1001).cuda()
    if rank != 1:
        dist.all_reduce(tensor, group=pair)
        assert torch.equal(tensor.cpu(), values(0, 1001) + values(2, 1001))


@on_either_backend
def test_synchronized_batch_norm(rank):
    reference = torch.nn.Sequential(torch.nn.Linear(7, 7), torch.nn.BatchNorm1d(7), network()).cuda()
    model = torch.nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(reference))
    train(DistributedDataParallel(model, [0]), rank, 3, data=gpu_batch)
    assert_same_weights(model, train(reference, data=gpu_batch), atol=1e-5, rtol=0)


@on_either_backend
def test_fsdp1(rank):
    reference = network().cuda()
    model = FullyShardedDataParallel(copy.deepcopy(reference), device_id=0)
    train(model, rank, 3, data=gpu_batch)
    with FullyShardedDataParallel.summon_full_params(model):
        assert_same_weights(model, train(reference, data=gpu_batch))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@on_either_backend
def test_compiled_collectives(rank):
    def exchange(x):
        return functional.all_gather_tensor(
            functional.all_reduce(2 * x, "sum", dist.group.WORLD), 0, dist.group.WORLD
        )

    got = torch.compile(exchange, backend="aot_eager", fullgraph=True)(values(rank, 1001).cuda())
    assert torch.equal(got.cpu(), sum(2 * values(r, 1001) for r in range(3)).repeat(3))


def test_torchs_nccl_backend_on_our_library():
    again = sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "either_backend", __file__
    run(*again, LD_PRELOAD=str(NCCL))


@pytest.mark.parametrize("backend", ["tutti", "nccl"])
def test_a_group_that_is_bound_to_its_device_splits(backend):
    script = f"""
        import torch, torch.distributed as dist

        dist.init_process_group("{backend}", device_id=torch.device("cuda", 0))
        for pair in (dist.new_group([0, 2]), dist.split_group(split_ranks=[[0, 2]])):
            if dist.get_rank() != 1:
                model = torch.nn.Linear(1, 1).cuda()
                ddp = torch.nn.parallel.DistributedDataParallel(model, [0], process_group=pair)
                ddp(torch.full([1], dist.get_rank() + 1.0, device="cuda")).backward()
                assert model.weight.grad.item() == 2
        dist.barrier()
        dist.destroy_process_group()
        """
    run_script(script, 3, LD_PRELOAD=str(NCCL))


@on_ranks(2)
def test_a_capture_is_refused_and_the_group_goes_on(rank):
    tensor = values(rank, 5).cuda()
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        tensor.neg_()
        with pytest.raises(tutticcl.UnsupportedError, match="outside the capture"):
            dist.all_reduce(tensor)
    dist.all_reduce(tensor)
    assert torch.equal(tensor.cpu(), values(0, 5) + values(1, 5))


def test_experts_give_the_bits_of_the_cpu():
    def body(comm):
        x, ids, weights = tokens_of(comm.rank)
        on_cpu = Exchange(comm, EXPERTS, TOP_K, HIDDEN, 7)
        on_gpu = Exchange(comm, EXPERTS, TOP_K, HIDDEN, 7, device="cuda")
        expected, got = (
            on_cpu.dispatch(x, ids, weights),
            on_gpu.dispatch(x.cuda(), ids.cuda(), weights.cuda()),
        )
        assert torch.equal(got.rows.cpu(), expected.rows)
        assert torch.equal(
            on_gpu.combine(3 * got.rows, got).cpu(), on_cpu.combine(3 * expected.rows, expected)
        )

    tutticcl.spawn(body, 3, timeout=120)


def test_ddp_saves_no_step_that_a_dead_rank_has_spoilt():
    script = """
        import os, signal, time, torch, torch.distributed as dist

        dist.init_process_group("tutti")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(7, 5).cuda(), [0])
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(5):
            loss = model(torch.ones(7, device="cuda")).sum()
            if (step, dist.get_rank()) == (3, 1):
                time.sleep(0.5)
                os.kill(os.getpid(), signal.SIGKILL)
            loss.backward()
            optimizer.step()
            torch.save(model.state_dict(), f"step{step}-{dist.get_rank()}")
        """
    errors = run_script(script, 2, status=1).stderr
    assert "rank 0 ends its process" in errors
    assert [path.name for path in sorted(Path().glob("step*-0")) if path.stat().st_size] == [
        f"step{step}-0" for step in range(3)
    ]
