"""Each private name of torch that we use still means what we take it to, in the version under test."""

import pytest
import torch
import torch.distributed as dist
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch_jobs import needs_jit_trace, on_ranks
from tutticcl._arrays import torch_private as private


class Watching(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return function(*args, **(kwargs or {}))


def answers_inside(run, ask):
    answers = []
    run(lambda x: (answers.append(ask()), x * 2)[1])
    return answers[0], ask()


def within(context):
    def run(body):
        with context():
            body(torch.ones(1))

    return run


def in_backward(body):
    x = torch.ones(1, requires_grad=True)
    x.register_hook(body)
    x.sum().backward()


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
@pytest.mark.parametrize(
    ("run", "ask"),
    [
        (within(torch.autograd.profiler.profile), private.is_profiling),
        (within(Watching), private.is_in_dispatch_mode),
        (lambda body: make_fx(body)(torch.ones(1)), private.is_making_a_graph),
        pytest.param(
            lambda body: torch.jit.trace(body, torch.ones(1), check_trace=False),
            private.is_jit_tracing,
            marks=needs_jit_trace,
        ),
        (within(lambda: torch.autocast("cpu")), lambda: not private.is_state_plain()),
        (within(lambda: torch.device("cpu")), lambda: not private.is_state_plain()),
        (in_backward, private.is_in_backward),
        (within(torch._C._AutoDispatchBelowAutograd), private.is_below_autograd),
    ],
)
@on_ranks(1)
def test_states_are_seen(rank, run, ask):
    assert answers_inside(run, ask) == (True, False)


def test_tensors_are_understood():
    whole = torch.ones(4, requires_grad=True)
    part = whole.detach()[1:]
    private.increment_versions((part,))
    whole.register_hook(print)
    assert whole._version == 1
    assert private.viewed_tensor(whole[1:]) is whole
    assert private.storage_key(part) == private.storage_key(whole) != private.storage_key(whole + 1)
    assert (private.has_hook(whole, print), private.has_hook(whole, repr)) == (True, False)
    assert private.is_zero_without_memory(torch._efficientzerotensor(3))
    assert not private.is_zero_without_memory(torch.zeros(3))


@pytest.mark.skipif(not private._CAN_SWAP, reason="this torch cannot hold a storage")
def test_a_held_storage_keeps_its_memory():
    x = torch.arange(5)
    address, release = x.data_ptr(), private.hold_storage(x)
    with pytest.raises(RuntimeError, match="not resizable"):
        x.untyped_storage().resize_(0)
    release()
    assert (x.data_ptr(), x.tolist(), x.untyped_storage().resizable()) == (address, [0, 1, 2, 3, 4], True)


@on_ranks(1)
def test_the_making_of_a_group_is_seen(rank):
    requests = []

    def create(store, rank, size, timeout):
        requests.append(private.request_for_group())
        return dist.ProcessGroupGloo(store, rank, size)

    dist.Backend.register_backend("probe", create, devices=["cpu"])
    dist.new_group([0], backend="probe")
    assert requests[0].world_ranks == [0]
    assert requests[0].timeout is not None
    assert requests[0].backends.get_device_backend_map() == {"cpu": "probe"}
    assert set(private.request_for_group()) == {None}
