"""Dispatch and combine on arrays, and with gradients."""

import gc

import ml_dtypes
import numpy as np
import pytest
import torch
import tutticcl
from routed_tokens import EXPERTS, HIDDEN, TOP_K, tokens_of
from torch_jobs import on_ranks
from tutticcl.moe import Exchange
from tutticcl.torch import moe


def test_the_worked_example():
    def on_rank(comm):
        x = np.arange(1, 7, dtype=np.float32).reshape(3, 2) + 6 * comm.rank
        ids = np.array([[[0, 2], [3, 0], [1, 0]], [[2, 3], [0, 3], [3, 2]]][comm.rank])
        weights = np.array([[0.75, 0.5, 0.25], [0.5, 0.75, 0.25]][comm.rank])[:, None] * [1, -1] + [0, 1]
        with tutticcl.moe.Exchange(
            comm, experts=4, top_k=2, hidden=2, max_tokens=3, dtype="float32"
        ) as exchange:
            batch = exchange.dispatch(x, ids)
            factors = np.repeat(np.float32(exchange.local_experts) + 1, batch.counts)
            out = exchange.combine(batch.rows * factors[:, None], batch, weights)
            assert exchange.load().tolist() == [4, 1, 3, 4]
        with pytest.raises(tutticcl.InvalidArgumentError, match="closed"):
            exchange.dispatch(x, ids)
        return batch.rows.tolist(), batch.counts.tolist(), batch.origins.tolist(), out.tolist()

    first, second = tutticcl.spawn(on_rank, 2)
    assert first == (
        [[1, 2], [3, 4], [5, 6], [9, 10], [5, 6]],
        [4, 1],
        [[0, 0, 0], [0, 1, 1], [0, 2, 1], [1, 1, 0], [0, 2, 0]],
        [[1.5, 3], [7.5, 10], [6.25, 7.5]],
    )
    assert second[3] == [[24.5, 28], [15.75, 17.5], [35.75, 39]]


@pytest.mark.parametrize("dtype", [torch.bfloat16, ml_dtypes.bfloat16, np.float16])
def test_the_bits_do_not_depend_on_the_ranks(dtype):
    def on_rank(comm):
        x, ids, weights = (part[comm.rank :: comm.size] for part in tokens_of(0, 11))
        x = x.to(dtype) if dtype is torch.bfloat16 else x.numpy().astype(dtype)
        exchange = Exchange(comm, EXPERTS, TOP_K, HIDDEN, 11, dtype, alignment=4)
        batch = exchange.dispatch_send(x, ids).receive()
        outputs = exchange.outputs(batch)
        assert type(outputs) is type(x)
        for id, first, count in zip(exchange.local_experts, batch.offsets, batch.counts, strict=False):
            outputs[first : first + count] = batch.rows[first : first + count] * (id + 3)
        return [
            [float(value) for value in row]
            for row in exchange.combine_send(outputs, batch, weights).receive()
        ]

    (alone,) = tutticcl.spawn(on_rank, 1)
    assert tutticcl.spawn(on_rank, 5) == [alone[rank::5] for rank in range(5)]


def test_rows_outlive_later_batches_and_their_exchange():
    exchange = Exchange(tutticcl.init(), 1, 1, 1, 1)
    kept = [exchange.dispatch(np.float32([[index]]), np.int32([[0]])).rows for index in range(9)]
    del exchange
    gc.collect()
    assert np.concatenate(kept).ravel().tolist() == list(range(9))


def test_fp8_has_the_bytes_of_torch():
    x = torch.randn(3, 256, generator=torch.Generator().manual_seed(0)).bfloat16()
    exchange = Exchange(tutticcl.init(), 1, 1, 256, 3, x.dtype)
    batch = exchange.dispatch(x, torch.zeros(3, 1, dtype=torch.int32), quantize="fp8")
    groups = x.float().view(3, 2, 128)
    largest = groups.abs().amax(-1)
    assert torch.equal(batch.scales, largest / 448)
    wanted = (groups * (torch.tensor(448.0) / largest)[..., None]).to(torch.float8_e4m3fn)
    assert torch.equal(batch.rows.view(torch.uint8), wanted.view(3, 256).view(torch.uint8))


def test_bad_input_names_its_cause():
    def on_rank(comm):
        exchange = Exchange(comm, EXPERTS, TOP_K, HIDDEN, 4)
        x, ids, _ = tokens_of(0)
        batch = exchange.dispatch(x, ids)
        for words, call in {
            "dtype is 'float64'": lambda: Exchange(comm, 2, 1, 1, 1, np.float64),
            "layout is 'flat'": lambda: Exchange(comm, 2, 1, 1, 1, layout="flat"),
            r"`x` has the shape \(5, 4\)": lambda: exchange.dispatch(x.T, ids),
            "`x` holds float64; convert it to float32": lambda: exchange.dispatch(x.double(), ids),
            "`expert_ids` holds float32": lambda: exchange.dispatch(x, ids.float()),
            "`outputs` has the shape": lambda: exchange.combine(batch.rows[1:], batch),
            "token 0 of rank 1 has the expert id 1099511627776": lambda: exchange.dispatch(
                x, ids * 0 + (comm.rank << 40)
            ),
            "rank 1 has 5 tokens": lambda: exchange.dispatch(*tokens_of(0, 4 + comm.rank)),
        }.items():
            with pytest.raises(tutticcl.InvalidArgumentError, match=words):
                call()
        assert torch.allclose(exchange.combine(batch.rows, batch), x * (ids >= 0).sum(1, keepdim=True))

    tutticcl.spawn(on_rank, 2)


def dense_mixture(x, ids, weights, matrices, active):
    outputs = torch.einsum("th,tkhg->tkg", x, matrices[ids]).tanh()
    return ((outputs * (weights * (ids >= 0))[..., None]).sum(1) + x.sin()) * active[:, None]


@pytest.mark.parametrize("way", ["packed", "batched", "deduplicated", "presum", "window", "idle rank"])
@on_ranks(3)
def test_gradients_equal_those_of_one_process(rank, way):
    matrices = torch.randn(EXPERTS, HIDDEN, HIDDEN, requires_grad=True)
    inputs = [tokens_of(source) for source in range(3)]
    masks = [torch.arange(len(x)) != 1 for x, _, _ in inputs]
    for (x, ids, weights), active in zip(inputs, masks, strict=True):
        hidden = x.requires_grad_(), weights.requires_grad_()
        for _ in range(3):
            hidden = dense_mixture(hidden[0], ids, weights, matrices, active), weights
        hidden[0].square().sum().backward()

    layout = way if way in ("batched", "deduplicated") else "packed"
    placement = [[0, 1, 2], [], [3, 4, 5, 0]] if way == "idle rank" else None
    sizes = {"max_rows": 64, "alignment": 2 if layout == "packed" else 1, "placement": placement}
    exchange = Exchange(moe.communicator(), EXPERTS, TOP_K, HIDDEN, 7, layout=layout, **sizes)
    own = matrices.detach().requires_grad_()
    x, ids, weights = (part.detach() for part in inputs[rank])
    hidden, _ = x.requires_grad_(), weights.requires_grad_()
    for _ in range(3):
        gives_weights = way in ("deduplicated", "presum")
        batch = moe.dispatch(exchange, hidden, ids, weights if gives_weights else None, active=masks[rank])
        outputs = exchange.outputs(batch).zero_() if way == "window" else torch.zeros_like(batch.rows)
        for local, id in enumerate(exchange.local_experts):
            if way == "deduplicated":
                factors = (batch.weights * (batch.local_ids == local)).sum(1, keepdim=True)
                outputs += factors * (batch.rows @ own[id]).tanh()
                continue
            first, count = int(batch.offsets[local]), int(batch.counts[local])
            rows = (local, slice(count)) if way == "batched" else slice(first, first + count)
            outputs[rows] = (batch.rows[rows] @ own[id]).tanh()
        hidden = moe.combine(
            exchange,
            outputs,
            batch,
            None if gives_weights else weights,
            shared=hidden.sin(),
            presum=way == "presum",
        )
    hidden.square().sum().backward()

    close = {"rtol": 1e-3, "atol": 1e-4}
    torch.testing.assert_close(x.grad, inputs[rank][0].grad, **close)
    torch.testing.assert_close(weights.grad, inputs[rank][2].grad, **close)
    total = exchange.comm.all_reduce(torch.zeros_like(own) if own.grad is None else own.grad)
    torch.testing.assert_close(total, matrices.grad, **close)


@on_ranks(2)
def test_padding_and_reused_memory_stay_out_of_gradients(rank):
    exchange = Exchange(moe.communicator(), 2, 1, 3, 5, layout="batched")
    for value, count in [(torch.nan, 5), (2.0, 3), (2.0, 1)]:
        matrix, ids = torch.ones(1, 3, 3, requires_grad=True), torch.full((count, 1), 1 - rank)
        weights = torch.full((count, 1), value)
        batch = moe.dispatch(exchange, torch.full((count, 3), value), ids, weights)
        weights.zero_()
        moe.combine(exchange, batch.rows.mul_(value) @ matrix, batch).sum().backward()
        del batch
        assert count == 5 or matrix.grad.unique().tolist() == [8 * count]

    exchange, ids = Exchange(exchange.comm, 2, 1, 3, 5), torch.full((1, 1), 1 - rank)
    hidden = x = torch.full((1, 3), -1.0, requires_grad=True)
    for _ in range(3):
        batch = moe.dispatch(exchange, hidden, ids)
        hidden = moe.combine(exchange, exchange.outputs(batch).copy_(batch.rows).exp_(), batch)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (hidden, x.exp().exp().exp())))


def pair_of_rows(comm):
    exchange = Exchange(comm, experts=2, top_k=1, hidden=2, max_tokens=1)
    return exchange, np.float32([[1, 2]]), np.array([[1 - comm.rank]])


def test_pending_calls_keep_their_order_and_their_arrays():
    def on_rank(comm):
        exchange, x, ids = pair_of_rows(comm)
        batch = exchange.dispatch(x, ids)
        first, second = (exchange.combine_send(factor * batch.rows, batch) for factor in (2, 3))
        with pytest.raises(tutticcl.InvalidArgumentError, match="receive that first"):
            second.receive()
        assert first.receive().tolist() == [[2, 4]]
        assert second.receive().tolist() == [[3, 6]]

        exchange.combine_send(batch.rows, batch)
        bystanders = [np.zeros((1, 2), np.float32) for _ in range(9)]
        assert exchange.combine(5 * batch.rows, batch).tolist() == [[5, 10]]
        assert not np.any(bystanders)

        pending = exchange.dispatch_send(x, ids)
        if comm.rank == 0:
            pending.receive()
        del pending
        exchange.dispatch(x, ids)
        assert exchange.load().tolist() == [3, 3]
        with pytest.raises(TypeError, match="what dispatch returns"):
            exchange.combine(batch, batch.rows)

    tutticcl.spawn(on_rank, 2)


def test_one_thread_drives_two_ranks():
    def in_a_process(_):
        with tutticcl.Group():
            ranks = [pair_of_rows(comm) for comm in tutticcl.Communicator.create_all(2)]
        assert [exchange.local_experts for exchange, _, _ in ranks] == [(0,), (1,)]
        sent = [exchange.dispatch_send(x * (1 + ids.item()), ids) for exchange, x, ids in ranks]
        assert [pending.receive().rows.tolist() for pending in sent] == [[[1, 2]], [[2, 4]]]

    tutticcl.spawn(in_a_process, 1)
