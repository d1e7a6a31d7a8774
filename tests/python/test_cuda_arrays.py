"""The package's own calls on arrays that lie on a GPU. Each result is compared with that on the CPU."""

import contextlib
import functools
import gc
import io
import os
import runpy
import signal
import threading
import weakref
from pathlib import Path

import fake_arrays
import fake_gpu
import ml_dtypes
import numpy as np
import pytest
import torch
import tutticcl
import tutticcl.torch.moe
from conftest import SOURCE
from every_call import every_array_call, noise
from fake_arrays import CuPyArray, NumbaArray, WithDlpack, WithInterface, WithOldDlpack, WithOldInterface
from routed_tokens import EXPERTS, HIDDEN, TOP_K, tokens_of
from torch_jobs import wait_for_files
from tutticcl.moe import Exchange

# A send of so many elements waits for its receive.
LONG = 700_001


def on_ranks(ranks):
    """Makes a test of a function whose first arguments are the communicator and the frameworks' stream."""

    def decorate(body):
        def test():
            tutticcl.spawn(lambda comm: body(comm, fake_arrays.install()), ranks, timeout=60)

        return test

    return decorate


def placing(kind, stream):
    if kind is fake_gpu.Tensor:
        return lambda values: fake_gpu.to_gpu(torch.from_numpy(values))
    return functools.partial(kind.of, stream=stream)


@pytest.mark.parametrize(
    ("kinds", "hosts"),
    [
        ([fake_gpu.Tensor, CuPyArray, WithDlpack], "aaa"),
        ([NumbaArray, WithOldDlpack, fake_gpu.Tensor], "aab"),
    ],
)
def test_every_call_gives_the_bits_of_the_cpu(kinds, hosts):
    def body(world):
        id = world.broadcast(bytearray(tutticcl.create_id()))
        comm = tutticcl.Communicator.from_id(bytes(id), world.rank, 3, host=hosts[world.rank])
        kind = kinds[world.rank]
        outputs = every_array_call(comm, placing(kind, fake_arrays.install()))
        assert {type(output) for output in outputs} == {kind}
        assert [each.tolist() for each in outputs] == [
            each.tolist() for each in every_array_call(comm, np.copy)
        ]
        comm.close()

    tutticcl.spawn(body, 3, timeout=60)


@on_ranks(3)
def test_a_call_comes_after_the_work_on_its_array(comm, stream):
    comm.all_reduce(CuPyArray.of(noise(0, 3), stream))
    legacy, total = fake_gpu.Stream(1), comm.all_reduce(noise(comm.rank, 9)).tolist()
    for kind, producer in [
        (WithInterface, stream),
        (WithInterface, fake_gpu.Stream(2)),
        (WithDlpack, stream),
        (WithInterface, legacy),
        (WithOldInterface, legacy),
        (NumbaArray, legacy),
    ]:
        go_on = fake_gpu.hold_up(producer)
        array = kind.of(noise(comm.rank, 9), producer)
        request = comm.nonblocking.all_reduce(array)
        with pytest.raises(tutticcl.TimeoutError):
            request.wait(0.02)
        go_on()
        assert request.wait().get().tolist() == total


@on_ranks(3)
def test_messages_end_in_any_order(comm, stream):
    after, before = (comm.rank + 1) % 3, (comm.rank - 1) % 3
    for step in range(3):
        got = [CuPyArray((LONG,), np.float32, stream) for _ in range(2)]
        sent = [CuPyArray.of(noise(10 * comm.rank + step + tag, LONG), stream) for tag in range(2)]
        requests = [comm.nonblocking.send(sent[tag], after, 2 * step + tag) for tag in (0, 1)]
        for tag in (1, 0):
            comm.recv(got[tag], before, 2 * step + tag)
            assert np.array_equal(got[tag].get(), noise(10 * before + step + tag, LONG))
        for request in requests:
            request.wait()
    assert len(comm._gpus.all) <= 3


@on_ranks(2)
def test_a_message_may_have_the_host_at_one_end(comm, stream):
    values = noise(3, 7, dtype=ml_dtypes.bfloat16)
    if comm.rank == 0:
        comm.send(CuPyArray.of(values, stream), 1)
    else:
        comm.recv(got := np.zeros_like(values), 0)
        assert got.tolist() == values.tolist()


@on_ranks(3)
def test_strided_tensors_pass_through_a_copy_on_the_device(comm, stream):
    def calls(place):
        x, on_cpu = place(torch.from_numpy(noise(comm.rank, 3, 6))), noise(comm.rank, 4, 3).T
        comm.nonblocking.all_reduce(x)
        gathered = comm.all_gather(x.t())
        with tutticcl.Group():
            comm.all_reduce(x.t(), op="max")
        with tutticcl.Group():
            comm.all_reduce(on_cpu)
            comm.all_reduce(gathered)
            comm.all_reduce(on_cpu)
        return x.tolist(), gathered.tolist(), on_cpu.tolist()

    assert calls(fake_gpu.to_gpu) == calls(torch.clone)


@on_ranks(2)
def test_arrays_live_until_their_stream_has_passed_the_call(comm, stream):
    comm.all_reduce(CuPyArray.of(noise(0, 3), stream))
    go_on = fake_gpu.hold_up(stream)
    arrays = [kind.of(noise(0, 5), stream) for kind in (CuPyArray, WithDlpack)]
    references, requests = list(map(weakref.ref, arrays)), [comm.nonblocking.send(each, 0) for each in arrays]
    del arrays
    Path(f"queued{comm.rank}").touch()
    wait_for_files("queued0", "queued1")
    comm.abort()
    tutticcl._comm.device_requests.ERROR_DELAY_SECONDS = 0.05
    for request in requests:
        with pytest.raises(tutticcl.Error, match="may still write its arrays"):
            request.wait()
    gc.collect()
    assert all(reference() is not None for reference in references)
    go_on()

    with tutticcl.Communicator.create_all(1)[0] as alone:
        fake_gpu.eventually(
            lambda: (
                alone.all_reduce(CuPyArray.of(noise(0, 3), stream))
                and all(reference() is None for reference in references)
            )
        )


@on_ranks(2)
def test_what_cannot_work_is_refused(comm, stream):
    def changed(**changes):
        array = WithInterface.of(noise(0, 4, 3), stream)
        array.changes = changes
        return array

    def exported(**changes):
        array = WithDlpack.of(noise(0, 4, 3), stream)
        vars(array).update(changes)
        return array

    good, tensor, window = changed(), fake_gpu.to_gpu(torch.ones(4, 3)), comm.symmetric(12)
    comm.all_reduce(good)
    shifted = CuPyArray((11,), np.float32, stream, good.address + 4)
    elsewhere = exported(__dlpack_device__=lambda: (2, 1))
    unsupported, invalid = tutticcl.UnsupportedError, tutticcl.InvalidArgumentError
    for kind, text, call in [
        (unsupported, "not C-contiguous", lambda: comm.all_reduce(changed(strides=(4, 16)))),
        (unsupported, "not C-contiguous", lambda: comm.send(exported(is_transposed=True), 0)),
        (unsupported, "mask", lambda: comm.all_reduce(changed(mask=good))),
        (unsupported, "version 4", lambda: comm.all_reduce(changed(version=4))),
        (unsupported, "pass `out`", lambda: comm.all_gather(good)),
        (unsupported, "one-sided", lambda: comm.put(good, 0, window)),
        (unsupported, "one-sided", lambda: comm.nonblocking.get(tensor, 0, window)),
        (unsupported, "one-sided", lambda: comm.register(good)),
        (invalid, "stream 0", lambda: comm.all_reduce(changed(stream=0))),
        (invalid, "read-only", lambda: comm.all_reduce(changed(data=(good.address, True)))),
        (invalid, "read-only", lambda: comm.recv(exported(is_read_only=True))),
        (invalid, "not that of memory from CUDA", lambda: comm.all_reduce(changed(data=(4096, False)))),
        (invalid, "on the CPU and on cuda:0", lambda: comm.all_reduce(noise(0, 4, 3), good)),
        (invalid, "on cuda:0 and on the CPU", lambda: comm.all_gather(good, [good, noise(0, 4, 3)])),
        (invalid, "for each device", lambda: comm.all_reduce(elsewhere)),
        (
            invalid,
            "pass a copy",
            lambda: comm.all_reduce(changed(data=(good.address, False), shape=(11,)), shifted),
        ),
        (TypeError, "or a CUDA array", lambda: comm.all_reduce(fake_arrays.Array((1,), np.int8, stream))),
    ]:
        with pytest.raises(kind, match=text):
            call()
    with fake_gpu.capturing(stream), pytest.raises(unsupported, match="outside the capture"):
        comm.all_reduce(good)
    with pytest.raises(unsupported, match="two groups"), tutticcl.Group():  # noqa: PT012
        comm.all_reduce(tensor)
        comm.all_reduce(tensor.t())
    assert comm.all_reduce(changed(strides=(12, 4)), tensor).tolist() == (2 * noise(0, 4, 3)).tolist()


@pytest.mark.parametrize("grouping", [contextlib.nullcontext, tutticcl.Group])
def test_a_blocking_call_raises_its_failure(grouping):
    def body(comm):
        stream = fake_arrays.install()
        comm.all_reduce(CuPyArray.of(noise(0, 3), stream))
        with pytest.raises(tutticcl.MismatchError, match=r"count 4.*count 5"), grouping():
            comm.all_reduce(CuPyArray.of(noise(0, 4 + comm.rank), stream))
        Path(f"failed{comm.rank}").touch()
        wait_for_files("failed0", "failed1")

    tutticcl.spawn(body, 2, timeout=60)


@on_ranks(2)
def test_a_call_that_has_raised_leaves_its_array_alone(comm, stream):
    comm.all_reduce(CuPyArray.of(noise(0, 3), stream))
    comm.barrier()
    if comm.rank == 1:
        wait_for_files("queued")
        comm.abort()
        return
    source, target = fake_gpu.to_gpu(torch.ones(3)), fake_gpu.to_gpu(torch.ones(2, 3))
    go_on = fake_gpu.hold_up(stream)
    request = comm.nonblocking.all_gather(source, target.t())
    Path("queued").touch()
    fake_gpu.eventually(comm.failed_ranks)
    assert not request.done()
    threading.Timer(0.2, go_on).start()
    with pytest.raises(tutticcl.PeerLostError):
        request.wait()
    torch.Tensor.fill_(target, 7)
    fake_gpu.Stream(comm._gpus.all[0].cuda_stream.handle).synchronize()
    assert target.tolist() == [[7.0] * 3] * 2


@on_ranks(2)
def test_an_interrupted_call_aborts_its_communicator(comm, stream):
    if comm.rank == 0:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        array = CuPyArray.of(noise(0, 3), stream)
        comm.send(array, 1)
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            comm.recv(array, 1)
    else:
        comm.recv(CuPyArray.of(noise(0, 3), stream), 0)
        with pytest.raises(tutticcl.PeerLostError, match="aborted"):
            comm.barrier()


@on_ranks(1)
def test_one_thread_drives_several_ranks(world, stream):
    ranks = tutticcl.Communicator.create_all(3)
    for step in range(2):
        with tutticcl.Group():
            results = [comm.all_gather(CuPyArray.of(noise(step + comm.rank, 5), stream)) for comm in ranks]
        expected = np.concatenate([noise(step + rank, 5) for rank in range(3)]).tolist()
        assert [result.get().tolist() for result in results] == [expected] * 3
    for comm in ranks:
        comm.close()


@on_ranks(3)
def test_experts_give_the_bits_of_the_cpu(comm, stream):
    kind = [fake_gpu.Tensor, NumbaArray, CuPyArray][comm.rank]
    x, ids, weights = (part.numpy() for part in tokens_of(comm.rank))
    place = placing(kind, stream)

    def read(rows):
        if kind is not fake_gpu.Tensor:
            return rows.tolist()
        stream.copy(copy := rows.new_empty(rows.shape), rows)
        return copy.tolist()

    on_cpu = Exchange(comm, EXPERTS, TOP_K, HIDDEN, 7)
    on_gpu = Exchange(comm, EXPERTS, TOP_K, HIDDEN, 7, device=[torch.device("cuda"), 0, "cuda:0"][comm.rank])
    expected, batch = on_cpu.dispatch(x, ids, weights), on_gpu.dispatch(place(x), place(ids), weights)
    assert type(batch.rows) is kind
    assert (read(batch.rows), batch.counts.tolist()) == (expected.rows.tolist(), expected.counts.tolist())

    outputs, made = on_gpu.outputs(batch), noise(comm.rank, *expected.rows.shape)
    source = place(made)
    threading.Timer(0.1, fake_gpu.hold_up(stream)).start()
    stream.copy(outputs, source) if kind is fake_gpu.Tensor else outputs.set(made)
    combined = on_gpu.combine_send(outputs, batch).receive()
    assert (type(combined), combined.tolist()) == (kind, on_cpu.combine(made, expected).tolist())

    expected, batch = (
        on_cpu.dispatch(x, ids, quantize="int8"),
        on_gpu.dispatch(place(x), ids, quantize="int8"),
    )
    assert (read(batch.rows), read(batch.scales)) == (expected.rows.tolist(), expected.scales.tolist())

    with pytest.raises(
        tutticcl.InvalidArgumentError, match="x is on the CPU, but the exchange is for cuda:0"
    ):
        on_gpu.dispatch(x, ids)
    with pytest.raises(tutticcl.InvalidArgumentError, match="on cuda:0, but the exchange is for the CPU"):
        on_cpu.dispatch(x, place(ids))
    with pytest.raises(tutticcl.UnsupportedError, match="gradients need an exchange on the CPU"):
        tutticcl.torch.moe.dispatch(on_gpu, place(x), ids)
    with pytest.raises(tutticcl.InvalidArgumentError, match="the device is 'xpu'"):
        Exchange(comm, EXPERTS, TOP_K, HIDDEN, 7, device="xpu")


@on_ranks(3)
def test_the_example(comm, stream):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(SOURCE / "examples/cuda_arrays.py")
    assert printed.getvalue() == ("average 1.0\n" if comm.rank == 0 else "")
