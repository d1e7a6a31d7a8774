"""DeepEP's interface."""

import gc
import pickle
from functools import partial
from pathlib import Path

import pytest
import torch
import tutticcl
from routed_tokens import EXPERTS, distinct_choices, tokens_of
from torch_jobs import on_ranks, run_job
from tutticcl.torch import deep_ep


@on_ranks(3, backend="gloo")
def test_normal_calls(rank):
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
def test_low_latency_calls(rank, scales):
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
def test_combine_adds_both_biases_before_it_rounds(rank):
    buffer, ids = deep_ep.Buffer(torch.distributed.group.WORLD), torch.tensor([[1 - rank]])
    _, _, by_expert, in_rank, _ = buffer.get_dispatch_layout(ids, 2)
    x, *biases = torch.tensor([-256, 256, 0.5]).bfloat16().view(3, 1, 1)
    rows, *_, handle, _ = buffer.dispatch(x, None, None, None, in_rank, by_expert, ids)
    assert buffer.combine(rows, handle, bias=tuple(biases))[0].item() == 0.5


@pytest.mark.parametrize("hosts", ["aa", "ab"])
def test_a_buffer_keeps_neither_inputs_nor_a_window_for_each_shape(hosts):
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
def test_a_hook_reports_its_own_dispatch(rank):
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


def routed(buffer, rank, counts):
    """Every rank's ids, and this rank's keywords for a dispatch."""
    ids = [distinct_choices(source, count) for source, count in enumerate(counts)]
    by_rank, by_host, by_expert, in_rank, _ = buffer.get_dispatch_layout(ids[rank], EXPERTS)
    return ids, {
        "num_tokens_per_rank": by_rank,
        "num_tokens_per_rdma_rank": by_host,
        "is_token_in_rank": in_rank,
        "num_tokens_per_expert": by_expert,
        "topk_idx": ids[rank],
    }


def tokens_for(ids, peer):
    return [token for token, choices in enumerate(ids.tolist()) if peer in [id // 2 for id in choices]]


@pytest.mark.parametrize("hosts", ["aaa", "aba"])
def test_the_handle_has_the_items_that_programs_index(hosts):
    def on_rank(rank):
        torch.set_default_dtype(torch.bfloat16)
        buffer, counts = deep_ep.Buffer(torch.distributed.group.WORLD), [11, 0, 7]
        ids, layout = routed(buffer, rank, counts)
        *_, handle, _ = buffer.dispatch(torch.ones(counts[rank], 3), config=deep_ep.Config(6), **layout)
        sent = [[tokens_for(chosen, peer) for peer in range(3)] for chosen in ids]
        sums = [[sum(len(row[peer]) for row in sent[: last + 1]) for peer in range(3)] for last in range(3)]
        runs = [4, 1, 3]

        def before(tokens, source, channels):
            return [sum(token < runs[source] * channel for token in tokens) for channel in channels]

        ends = [before(tokens, rank, [1, 2, 3]) for tokens in sent[rank]]
        assert {item.dtype for item in handle if item is not None} == {torch.int32, torch.bool}
        items = [None if item is None else item.tolist() for item in handle]
        in_rank = layout["is_token_in_rank"].tolist()
        if hosts == "aba":
            by_host = [{*sent[rank][0], *sent[rank][2]}, sent[rank][1]]
            assert layout["num_tokens_per_rdma_rank"].tolist() == [len(tokens) for tokens in by_host]
            assert items[:3] == [in_rank, [before(tokens, rank, [1, 2, 3]) for tokens in by_host], ends]
            assert (len(items), items[-4]) == (10, [row[rank] for row in sums])
            assert (buffer.runtime.get_num_rdma_ranks(), buffer.runtime.get_rdma_rank()) == (2, rank % 2)
            return
        starts = [before(row[rank], source, [0, 1, 2]) for source, row in enumerate(sent)]
        heads = [[-1] * 3 for _ in in_rank]
        for peer, tokens in enumerate(sent[rank]):
            for place, token in enumerate(tokens):
                heads[token][peer] = place - before(tokens, rank, [token // runs[rank]])[0]
        assert items == [sums, ends, starts, [token for row in sent for token in row[rank]], in_rank, heads]

    run_job(on_rank, 3, hosts=hosts)


@on_ranks(3)
def test_a_dispatch_moves_any_type_and_a_combine_has_its_own(rank):
    def made(source, dtype, *shape):
        random = torch.Generator().manual_seed(source)
        return torch.randint(1, 15, (counts[source], *shape), generator=random).to(dtype)

    buffer, counts, fp8 = deep_ep.Buffer(torch.distributed.group.WORLD), [5, 0, 7], torch.float8_e4m3fn
    ids, layout = routed(buffer, rank, counts)
    comes = (torch.cat(ids) // 2 == rank).any(1)
    for forms in [
        [(fp8, 1024), (torch.int32, 2)],
        [(fp8, 131), (torch.float32, 2)],
        [(fp8, 131), (torch.float32, 1)],
        [(torch.int8, 7), (torch.float32,)],
        [(torch.bfloat16, 7), (torch.float32, 3)],
        [(fp8, 7)],
        [(torch.int64, 1)],
    ]:
        parts = [made(rank, *form).t().contiguous().t() for form in forms]
        got, *_, handle, _ = buffer.dispatch(tuple(parts) if parts[1:] else parts[0], **layout)
        for part, form in zip(got if parts[1:] else [got], forms, strict=True):
            wanted = torch.cat([made(source, *form).float() for source in range(3)])[comes]
            assert (part.dtype, part.float().tolist()) == (form[0], wanted.tolist())
        for form in (torch.bfloat16, forms[0][1]), (torch.float32, 9):
            outputs = torch.cat([made(source, *form) for source in range(3)])[comes] * (rank + 1)
            factors = (layout["is_token_in_rank"] * torch.tensor([1, 2, 3])).sum(1, keepdim=True)
            bias = made(rank, *form)
            combined, weights, _ = buffer.combine(outputs, handle, outputs[:, :5].float(), (None, bias))
            assert torch.equal(combined, bias * (factors + 1))
            assert torch.equal(weights, (bias * factors)[:, :5].float())


@pytest.mark.parametrize("worst", [0, 19])
@on_ranks(3)
def test_each_call_is_the_backward_pass_of_the_other(rank, worst):
    class Dispatch(torch.autograd.Function):
        @staticmethod
        def forward(context, x, weights):
            rows, _, factors, _, handle, _ = buffer.dispatch(
                x, topk_weights=weights, num_worst_tokens=worst, **layout
            )
            handles.append(handle)
            return rows, factors

        @staticmethod
        def backward(context, rows, factors):
            return buffer.combine(rows, handles[0], topk_weights=factors)[:2]

    class Combine(torch.autograd.Function):
        @staticmethod
        def forward(context, outputs):
            return buffer.combine(outputs, handles[0])[0]

        @staticmethod
        def backward(context, gradient):
            return buffer.dispatch(gradient, handle=handles[0])[0]

    buffer, handles = deep_ep.Buffer(torch.distributed.group.WORLD), []
    ids, layout = routed(buffer, rank, [4, 0, 7])
    x, _, weights = tokens_of(rank)
    inputs = x.requires_grad_(), weights.requires_grad_()
    rows, factors = Dispatch.apply(*inputs)
    out = Combine.apply(rows.sin() * factors.square().sum(1, keepdim=True) * (rank + 1))
    wanted = x.sin() * (weights.square() * (ids[rank] // 2 + 1)).sum(1, keepdim=True)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), inputs) for y in (out, wanted)))


@on_ranks(3)
def test_what_cannot_be_obeyed_is_refused_before_any_peer_hears_of_it(rank):
    world = torch.distributed.group.WORLD
    buffer, x, weights = deep_ep.Buffer(world), tokens_of(rank, 5)[0], tokens_of(rank, 5)[2]
    ids, layout = routed(buffer, rank, [5, 5, 5])
    rows, *_, handle, _ = buffer.dispatch(x, **layout)
    low = partial(buffer.low_latency_dispatch, x, ids[rank], 5, EXPERTS, use_fp8=False)
    # SGLang passes these two whether or not it asks for fp8.
    batched, _, low_handle, _, _ = low(round_scale=True, use_ue8m0=True, use_nvfp4=False)
    dispatch = partial(buffer.dispatch, x, **layout)
    low_combine = partial(buffer.low_latency_combine, batched, ids[rank], weights, low_handle)
    invalid = {
        "does not belong to topk_idx": partial(dispatch, topk_idx=ids[rank] * 0),
        "does not count the tokens": partial(dispatch, num_tokens_per_rank=torch.tensor([9, 9, 9])),
        "needs a topk_idx": partial(dispatch, topk_idx=None, topk_weights=weights),
        "takes neither": partial(buffer.dispatch, x, handle, topk_weights=weights),
        "expert_alignment": partial(dispatch, expert_alignment=0),
        r"must be \[4, 3\] of bool": partial(buffer.dispatch, x[1:], **layout),
        "x has 4 tokens": partial(buffer.dispatch, x[1:], handle),
        "its tokens' scales": partial(buffer.dispatch, (x, weights[1:]), handle),
        "the very object that dispatch": partial(buffer.combine, rows, tuple(handle)),
        "rows came": partial(buffer.combine, rows, handle, rows[1:]),
        "x holds torch.int32": partial(buffer.combine, rows.int(), handle),
        "of int64 or int32": partial(buffer.get_dispatch_layout, weights, EXPERTS),
        r"must have the shape \[2\]": partial(low, torch.zeros(3, 2, dtype=torch.int32)),
    }
    unsupported = {
        "use_nvfp4": partial(low, use_nvfp4=True),
        "dispatch_wait": partial(low, dispatch_wait_recv_cost_stats=torch.zeros(3)),
        "overlap": partial(low_combine, overlap=True, block_m=64),
        "enable_shrink": partial(deep_ep.Buffer, world, enable_shrink=True),
        "cannot mask": partial(buffer.low_latency_update_mask_buffer, rank_to_mask=1, mask=True),
    }
    for kind, calls in {
        tutticcl.InvalidArgumentError: invalid,
        tutticcl.UnsupportedError: unsupported,
        TypeError: {"zerocopy": partial(low_combine, zerocopy=False)},
    }.items():
        for words, call in calls.items() if rank == 1 else []:
            with pytest.raises(kind, match=words):
                call()
    assert torch.equal(dispatch()[0], rows)
    torch.testing.assert_close(low_combine()[0], x * (weights * (ids[rank] >= 0)).sum(1, keepdim=True))


def test_a_buffer_on_an_mpi_communicator_and_its_helpers():
    class AsInMpi4py:
        def __init__(self, comm):
            self.Get_rank, self.Get_size = lambda: comm.rank, lambda: comm.size
            self.comm = comm

        def allgather(self, item):
            pickled = torch.tensor(list(pickle.dumps(item).ljust(999)))
            return [pickle.loads(bytes(row)) for row in self.comm.all_gather(pickled).view(3, -1).tolist()]

    def on_rank(comm):
        buffer = deep_ep.Buffer(None, 42, 16, explicitly_destroy=True, comm=AsInMpi4py(comm))
        assert (buffer.rank, buffer.group_size, buffer.explicitly_destroy) == (comm.rank, 3, True)
        buffer.get_local_buffer_tensor(torch.int32)[:] = torch.arange(10)
        assert buffer.get_local_buffer_tensor(torch.int32, torch.Size([2, 2]), 5).tolist() == [[5, 6], [7, 8]]
        assert buffer.get_local_buffer_tensor(torch.int32, use_rdma_buffer=True).tolist() == [0] * 4
        with pytest.raises(tutticcl.InvalidArgumentError, match="num_nvl_bytes has room for 10"):
            buffer.get_local_buffer_tensor(torch.int32, [6], 5)

        deep_ep.Buffer.set_num_sms(10)
        ids, layout = routed(buffer, comm.rank, [4, 0, 7])
        x, waits = tokens_of(comm.rank)[0], []
        with torch.cpu.stream(buffer.get_comm_stream()):
            rows, *_, handle, event = buffer.dispatch(x, async_finish=True, **layout)
        assert len(rows) == sum(len(tokens_for(chosen, comm.rank)) for chosen in ids)
        assert handle[1].shape == (3, 5)
        assert buffer.combine(rows, handle)[-1].event is None
        event.register_hook_after_wait(lambda: waits.append(event.event))
        with event(release_handle=True):
            assert waits == []
        event.current_stream_wait()
        assert ([type(held) for held in waits], event.event) == ([deep_ep.utils.EventHandle], None)
        buffer.destroy()
        assert buffer.runtime is None

    tutticcl.spawn(on_rank, 3, timeout=60)
