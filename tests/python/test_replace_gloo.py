"""TUTTI_REPLACE_GLOO=1"""

from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import tutticcl
import tutticcl_entry.backend
from torch_jobs import needs_torch


def replacing_gloo(body, ranks):
    def on_rank(comm):
        tutticcl_entry.backend.register()
        body(comm.rank)
        comm.barrier()

    tutticcl.spawn(on_rank, ranks)


def sum_on_tutti(group):
    """Gloo has no int16."""
    group.allreduce([x := torch.ones(1, dtype=torch.int16)]).wait()
    return x.item()


@pytest.fixture(autouse=True)
def _switch(_user_environment, monkeypatch):
    monkeypatch.setenv("TUTTI_REPLACE_GLOO", "1")


def test_groups_that_torch_makes_are_replaced_and_it_is_said_once(capfd):
    def body(rank):
        dist.init_process_group("gloo")
        pair = dist.new_group([1, 2], backend="gloo")
        assert sum_on_tutti(dist.group.WORLD) == 3
        assert rank == 0 or sum_on_tutti(pair) == 2
        dist.monitored_barrier()
        assert dist.get_backend() == "gloo"

    replacing_gloo(body, 3)
    assert capfd.readouterr().err.count("TUTTI_REPLACE_GLOO") == 1


@needs_torch(2, 14)
@pytest.mark.parametrize("is_default_set_first", [True, False])
def test_a_group_that_is_built_by_hand_trains(is_default_set_first):
    def body(rank):
        store, gloo = dist.FileStore("store", 3), dist.ProcessGroup.BackendType.GLOO
        backend = dist.ProcessGroupGloo(store, rank, 3, timedelta(seconds=30))
        assert isinstance(backend, dist.ProcessGroupGloo)
        assert sum_on_tutti(backend) == 3
        group = dist.ProcessGroup(store, rank, 3)
        steps = [
            lambda: group._set_default_backend(gloo),
            lambda: group._register_backend(torch.device("cpu"), gloo, backend),
        ]
        for step in steps if is_default_set_first else steps[::-1]:
            step()
        assert group.name() != "gloo"
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1), process_group=group)
        model(torch.tensor([1.0 * rank])).backward()
        assert model.module.weight.grad == 1
        options = torch._C._distributed_c10d.ReconfigureOptions()
        options.handles = [group.get_reconfigure_handle()]
        with pytest.raises(tutticcl.UnsupportedError, match="built by hand"):
            group.reconfigure(options)

    replacing_gloo(body, 3)


@needs_torch(2, 14)
def test_what_is_not_carried_over_is_said():
    def body(rank):
        options = dist.ProcessGroupGloo._Options()
        options._timeout = timedelta(seconds=7)
        with pytest.warns(UserWarning, match="devices and threads do not apply"):
            backend = dist.ProcessGroupGloo(dist.HashStore(), 0, 1, options)
        assert (sum_on_tutti(backend), backend.options._timeout) == (1, timedelta(seconds=7))
        with pytest.warns(UserWarning, match="Own is a subclass of ProcessGroupGloo"):

            class Own(dist.ProcessGroupGloo):
                def __init__(self):
                    dist.ProcessGroupGloo.__init__(self, dist.HashStore(), 0, 1)

        assert Own().name() == "gloo"
        assert issubclass(Own, dist.ProcessGroupGloo)

    replacing_gloo(body, 1)
