"""Dispatch and combine on arrays, with gradients, and behind DeepEP's interface."""

import gc
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch
import tutticcl
from torch_jobs import on_ranks, run_job
from tutticcl.moe import Exchange
from tutticcl.torch import deep_ep, moe

EXPERTS, TOP_K, HIDDEN = 6, 3, 5


def tokens_of(rank, count=None, hidden=HIDDEN):
    random = torch.Generator().manual_seed(rank)
    count = [4, 0, 7][rank] if count is None else count
    x = torch.randn(count, hidden, generator=random)
    ids = torch.randint(-1, EXPERTS, (count, TOP_K), generator=random)
    return x, ids, torch.rand(count, TOP_K, generator=random)


def distinct_choices(rank, count):
    ids = torch.rand(count, EXPERTS, generator=torch.Generator().manual_seed(rank)).topk(TOP_K).indices
    ids[::3, 1] = -1
    return ids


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


@on_ranks(3, backend="gloo")
def test_deep_ep_normal_calls(rank):
    buffer = deep_ep.Buffer(torch.distributed.group.WORLD, 1 << 20)
    for counts in ([4, 0, 7], [20, 3, 1]):
        xs = [tokens_of(source, count, 128)[0].bfloat16() for source, count in enumerate(counts)]
        ids = [distinct_choices(source, count) for source, count in enumerate(counts)]
        weights = [tokens_of(source, count)[2] for source, count in enumerate(counts)]
        by_rank, by_host, by_expert, in_rank, event = buffer.get_dispatch_layout(
            ids[rank], EXPERTS, buffer.capture()
        )
        assert by_host is None
        assert by_expert.tolist() == [int((ids[rank] == id).sum()) for id in range(EXPERTS)]
        assert by_rank.tolist() == [int((ids[rank] // 2 == peer).any(1).sum()) for peer in range(3)]
        layout = {
            "num_tokens_per_rank": by_rank,
            "is_token_in_rank": in_rank,
            "num_tokens_per_expert": by_expert,
        }

        x, local, factors, sizes, handle, event = buffer.dispatch(
            xs[rank], topk_idx=ids[rank], topk_weights=weights[rank], expert_alignment=4, **layout
        )
        event.current_stream_wait()
        is_here = torch.cat(ids) // 2 == rank
        comes = is_here.any(1)
        assert torch.equal(x, torch.cat(xs)[comes])
        assert torch.equal(local, torch.where(is_here, torch.cat(ids) % 2, -1)[comes])
        assert torch.equal(factors, (torch.cat(weights) * is_here)[comes])
        exact_sizes = [int((local == id).sum()) for id in range(2)]
        assert sizes == [-(-size // 4) * 4 for size in exact_sizes]
        combined, summed, _ = buffer.combine(x, handle, factors, bias=(xs[rank], xs[rank]))
        assert torch.equal(combined, (xs[rank].float() * (in_rank.sum(1, keepdim=True) + 2)).bfloat16())
        assert torch.equal(summed, weights[rank] * (ids[rank] >= 0))

        pair = xs[rank].to(torch.float8_e4m3fn), torch.full((counts[rank], 1), float(rank))
        (codes, scales), *rest, _ = buffer.dispatch(pair, handle=handle)
        assert rest == [None] * 4
        assert torch.equal(codes.float(), x.to(torch.float8_e4m3fn).float())
        assert torch.equal(scales[:, 0], torch.arange(3.0).repeat_interleave(torch.tensor(counts))[comes])

        plain, none, _, sizes, _, _ = buffer.dispatch(xs[rank], **layout)
        assert (torch.equal(plain, x), none, sizes) == (True, None, exact_sizes)
        padded, local, _, sizes, handle, _ = buffer.dispatch(
            xs[rank], topk_idx=ids[rank], num_worst_tokens=30, **layout
        )
        assert (len(padded), sizes, int(local[len(x) :].max())) == (30, [], -1)
        assert buffer.combine(padded, handle)[0].shape == xs[rank].shape


@pytest.mark.parametrize("scales", [None, "plain", "ue8m0"])
@on_ranks(3)
def test_deep_ep_low_latency_calls(rank, scales):
    buffer = deep_ep.Buffer(torch.distributed.group.WORLD, low_latency_mode=True)
    xs = [tokens_of(source, hidden=512)[0].bfloat16() for source in range(3)]
    ids = [distinct_choices(source, len(x)) for source, x in enumerate(xs)]
    weights, statistics = tokens_of(rank)[2], torch.zeros(2, dtype=torch.int32)
    how = {"use_fp8": bool(scales), "round_scale": scales == "ue8m0", "use_ue8m0": scales == "ue8m0"}
    flights = [
        buffer.low_latency_dispatch(
            xs[rank] * factor, ids[rank], 8, EXPERTS, statistics, return_recv_hook=True, **how
        )
        for factor in (1, 2)
    ]
    for factor, (x, counts, handle, _, hook) in reversed(list(enumerate(flights, 1))):
        hook()
        if scales:
            codes, factors = x
            assert factors.stride(1) == 1
            if scales == "ue8m0":
                factors = 2.0 ** (factors.flatten().view(torch.uint8).float() - 127).view(2, 24, 4)
            x = (codes.float().view(2, 24, 4, 128) * factors[..., None]).view(2, 24, 512).bfloat16()
        outputs = buffer.get_next_low_latency_combine_buffer(handle)
        for local in range(2):
            tokens = [(chosen == 2 * rank + local).any(1).nonzero()[:, 0] for chosen in ids]
            wanted = torch.cat([rows[picked] for rows, picked in zip(xs, tokens, strict=True)]) * factor
            assert counts[local] == len(wanted) == statistics[local] // 2
            torch.testing.assert_close(x[local, : len(wanted)], wanted, rtol=0.07 * bool(scales), atol=1e-3)
            first, count = divmod(int(handle[1][local, 2]), 1 << 32)
            assert handle[0][local, first : first + count].tolist() == tokens[2].tolist()
            outputs[local, : len(wanted)] = wanted * (2 * rank + local + 1)
        out, _, hook = buffer.low_latency_combine(
            outputs, ids[rank], weights, handle, zero_copy=True, return_recv_hook=factor == 1
        )
        if hook:
            hook()
        wanted = xs[rank].float() * factor * (weights * (ids[rank] + 1)).sum(1, keepdim=True)
        torch.testing.assert_close(out.float(), wanted, rtol=0.02, atol=0)
    with pytest.raises(tutticcl.InvalidArgumentError, match="not that of the dispatch"):
        buffer.low_latency_combine(outputs, distinct_choices(9, 9), weights, handle)
    with pytest.raises(tutticcl.UnsupportedError, match="use_logfmt"):
        buffer.low_latency_combine(outputs, ids[rank], weights, handle, use_logfmt=True)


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


@on_ranks(2)
def test_deep_ep_adds_both_biases_before_it_rounds(rank):
    buffer, ids = deep_ep.Buffer(torch.distributed.group.WORLD), torch.tensor([[1 - rank]])
    _, _, by_expert, in_rank, _ = buffer.get_dispatch_layout(ids, 2)
    x, *biases = torch.tensor([-256, 256, 0.5]).bfloat16().view(3, 1, 1)
    rows, *_, handle, _ = buffer.dispatch(x, None, None, None, in_rank, by_expert, ids)
    assert buffer.combine(rows, handle, bias=tuple(biases))[0].item() == 0.5


@pytest.mark.parametrize("hosts", ["aa", "ab"])
def test_deep_ep_keeps_neither_inputs_nor_a_window_for_each_shape(hosts):
    def windows():
        gc.collect()
        return Path("/proc/self/maps").read_text().count("memfd:")

    def on_rank(rank):
        buffer = deep_ep.Buffer(torch.distributed.group.WORLD, low_latency_mode=True)

        def step(tokens, hidden):
            x, ids = tokens_of(rank, tokens, hidden)[0], torch.tensor([[0, 3]] * tokens)
            rows, _, handle, _, _ = buffer.low_latency_dispatch(x, ids, tokens, 4, use_fp8=False)
            assert rows.shape == (2, 2 * tokens, hidden)
            assert not rows[1 - rank].any()
            weights = torch.ones(tokens, 2)
            out, _, hook = buffer.low_latency_combine(rows, ids, weights, handle, return_recv_hook=True)
            rows[:] = weights[:] = 7
            hook()
            assert torch.equal(out, 2 * x)

        step(9, 4)
        step(9, 5)
        before = windows()
        for tokens, hidden in [*((tokens, 5) for tokens in range(1, 15)), *((3, n) for n in range(6, 15))]:
            step(tokens, hidden)
        assert 0 < windows() <= before

    run_job(on_rank, 2, hosts=hosts)


@on_ranks(2)
def test_a_deep_ep_hook_reports_its_own_dispatch(rank):
    buffer = deep_ep.Buffer(torch.distributed.group.WORLD, low_latency_mode=True)
    refused, taken = (
        buffer.low_latency_dispatch(
            torch.ones(1, 4), torch.tensor([ids]), 1, 2, use_fp8=False, return_recv_hook=True
        )
        for ids in ([0, 0], [0, 1])
    )
    taken[-1]()
    assert taken[1].tolist() == [2]
    with pytest.raises(tutticcl.InvalidArgumentError, match="expert 0 on rank 0 would get 4 rows"):
        refused[-1]()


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
