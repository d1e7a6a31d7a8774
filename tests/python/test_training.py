"""torch's parallel training, against the same model in a single process."""

import copy
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.checkpoint as checkpoint
from torch import nn
from torch.distributed import pipelining
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, parallel
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from torch_jobs import needs_torch, on_ranks, values
from training import assert_same_weights, batch, network, sharded, train


@pytest.mark.parametrize(
    ("options", "hook", "tolerance"),
    [
        ({}, None, 1e-6),
        ({"find_unused_parameters": True}, None, 1e-6),
        ({"gradient_as_bucket_view": True, "static_graph": True}, None, 1e-6),
        ({}, default_hooks.allreduce_hook, 1e-6),
        ({}, default_hooks.fp16_compress_hook, 1e-3),
    ],
)
@on_ranks(3)
def test_ddp(rank, options, hook, tolerance):
    reference = network()
    model = copy.deepcopy(reference) if rank == 0 else network()
    model = DistributedDataParallel(model, bucket_cap_mb=0.0001, **options)
    if hook:
        model.register_comm_hook(None, hook)
    assert_same_weights(train(model, rank, 3), train(reference), atol=tolerance, rtol=0)


@on_ranks(3)
def test_ddp_with_a_hook_that_communicates_in_callbacks(rank):
    """At full rank, PowerSGD loses nothing but rounding."""
    reference = network()
    model = DistributedDataParallel(copy.deepcopy(reference), bucket_cap_mb=0.0001)
    state = powerSGD_hook.PowerSGDState(
        None, 24, start_powerSGD_iter=2, min_compression_rate=0, orthogonalization_epsilon=1e-8
    )
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    assert_same_weights(train(model, rank, 3), train(reference), atol=1e-3, rtol=0)
    assert state.total_numel_after_compression > 0


@on_ranks(3)
def test_ddp_with_sparse_gradients(rank):
    def tokens(step, part, parts):
        return (batch(step, part, parts).abs() * 3).long()

    reference = nn.Sequential(nn.Embedding(30, 7, sparse=True), network())
    model = DistributedDataParallel(copy.deepcopy(reference))
    assert_same_weights(train(model, rank, 3, data=tokens), train(reference, data=tokens))


@on_ranks(3)
def test_ddp_with_uneven_inputs(rank):
    reference = network()
    model = DistributedDataParallel(copy.deepcopy(reference))
    optimizers = [torch.optim.SGD(each.parameters(), lr=0.5) for each in (model, reference)]
    with model.join():
        for step in range(rank + 1):
            optimizers[0].zero_grad()
            model(batch(step, rank, 3)).square().mean().backward()
            optimizers[0].step()
    for step in range(3):
        optimizers[1].zero_grad()
        sum(reference(batch(step, part, 3)).square().mean() / 3 for part in range(step, 3)).backward()
        optimizers[1].step()
    assert_same_weights(model, reference)


@on_ranks(3)
def test_zero_redundancy_optimizer(rank):
    reference = network()
    model = DistributedDataParallel(copy.deepcopy(reference))
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.5)
    assert_same_weights(train(model, rank, 3, optimizer), train(reference))


@on_ranks(3)
def test_fsdp2(rank):
    reference = network()
    model = sharded(copy.deepcopy(reference), init_device_mesh("cpu", (3,)))
    assert_same_weights(train(model, rank, 3), train(reference))


@needs_torch(2, 14)
@on_ranks(3)
def test_fsdp2_with_buffers_from_the_group(rank):
    def gradient(allocates):
        torch.manual_seed(0)
        model = torch.nn.Sequential(*(torch.nn.Linear(701, 701) for _ in range(2)))
        for module in (*model, model):
            fully_shard(module, mesh=init_device_mesh("cpu", (3,)))
            module.set_allocate_memory_from_process_group_for_comm(allocates)
        for step in range(3):
            model(values(rank + step, 4, 701)).square().mean().backward()
        return [weight.grad.full_tensor() for weight in model.parameters()]

    plain = gradient(False)
    assert "tutti-memory" not in Path("/proc/self/maps").read_text()
    torch.testing.assert_close(gradient(True), plain, rtol=0, atol=0)
    assert "tutti-memory" in Path("/proc/self/maps").read_text()


@on_ranks(4, hosts="aabb")
def test_hsdp_on_two_hosts(rank):
    reference = network()
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicate", "shard"))
    assert_same_weights(train(sharded(copy.deepcopy(reference), mesh), rank, 4), train(reference))


@on_ranks(3)
def test_tensor_parallel(rank):
    mesh, reference = init_device_mesh("cpu", (3,)), network()
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    model = parallel.parallelize_module(copy.deepcopy(reference), mesh, plan)
    assert_same_weights(train(model), train(reference))
    whole = values(0, 7, 5)
    spread = distribute_tensor(whole, mesh, [Shard(0)]).redistribute(mesh, [Shard(1)])
    assert torch.equal(spread.redistribute(mesh, [Replicate()]).to_local(), whole)


def exchange(x, group):
    gathered = functional.all_gather_tensor(functional.all_reduce(x * 2, "sum", group), 0, group)
    return functional.all_to_all_single(
        functional.reduce_scatter_tensor(gathered + 1, "max", 0, group), None, None, group
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("compiler", [None, "aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
@on_ranks(3)
def test_functional_collectives(rank, compiler):
    function = torch.compile(exchange, backend=compiler, fullgraph=True) if compiler else exchange
    result = function(values(rank, 3), dist.group.WORLD)
    # Eagerly, the result is a wrapper around a call that has not ended.
    dist.all_reduce(result)
    assert result.tolist() == [float(sum(2 * values(r, 3) for r in range(3)).sum() + 3)] * 3


@on_ranks(2)
def test_compiled_ddp(rank):
    reference = network()
    model = torch.compile(DistributedDataParallel(copy.deepcopy(reference)), backend="aot_eager")
    assert_same_weights(train(model, rank, 2), train(reference))


@pytest.mark.parametrize("schedule", [pipelining.ScheduleGPipe, pipelining.Schedule1F1B])
@on_ranks(3)
def test_pipelining(rank, schedule):
    reference = network()
    part = copy.deepcopy(reference[2 * rank : 2 * rank + 2])
    steps = schedule(pipelining.PipelineStage(part, rank, 3, torch.device("cpu")), 4, nn.functional.mse_loss)
    target = values(0, 24, 5)
    steps.step(*[batch(0)][: rank == 0], target=target if rank == 2 else None)
    nn.functional.mse_loss(reference(batch(0)), target).backward()
    assert_close(part[0].weight.grad, reference[2 * rank].weight.grad)


@pytest.mark.parametrize("in_background", [False, True])
@on_ranks(3)
def test_distributed_checkpoint(rank, in_background, tmp_path):
    mesh, reference = init_device_mesh("cpu", (3,)), network()
    saved = sharded(copy.deepcopy(reference), mesh).state_dict()
    if in_background:
        checkpoint.async_save(saved, checkpoint_id=tmp_path / "saved").result()
    else:
        checkpoint.save(saved, checkpoint_id=tmp_path / "saved")
    loaded = sharded(network(), mesh)
    checkpoint.load(loaded.state_dict(), checkpoint_id=tmp_path / "saved")
    assert_same_weights(loaded, reference, atol=0, rtol=0)


@on_ranks(2, hosts="ab")
def test_data_loader_workers_forked_after_init(rank):
    def loaded(step, part, parts):
        loader = torch.utils.data.DataLoader(
            batch(step, part, parts), 3, num_workers=2, multiprocessing_context="fork"
        )
        return torch.cat(list(loader))

    reference = network()
    model = DistributedDataParallel(copy.deepcopy(reference))
    assert_same_weights(train(model, rank, 2, data=loaded), train(reference))
