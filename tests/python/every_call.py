"""One call of each kind on three ranks. `place` puts an input where the test wants it."""

import numpy as np
import torch
import torch.distributed as dist
import tutticcl


def noise(seed, *shape, dtype=np.float32):
    return np.random.default_rng(seed).normal(0, 9, shape).astype(dtype)


def torch_noise(rank, *shape, dtype=torch.bfloat16):
    return torch.randn(shape, generator=torch.Generator().manual_seed(rank)).to(dtype)


def every_torch_call(rank, place):
    """Gives the outputs."""
    blocks = [place(torch_noise(rank + 10 * block, 5)) for block in range(3)]
    outputs = [place(torch_noise(rank, 7, 3)) for _ in range(5)]
    dist.all_reduce(outputs[0])
    dist.all_reduce(outputs[1], dist.ReduceOp.AVG, async_op=True).wait()
    dist.all_reduce(outputs[2], dist._make_nccl_premul_sum(0.3))
    dist.reduce(outputs[3], 1, dist.ReduceOp.MAX)
    dist.broadcast(outputs[4], 2)

    def fresh(*shape):
        outputs.append(place(torch.zeros(shape, dtype=torch.bfloat16)))
        return outputs[-1]

    dist.all_gather([fresh(5) for _ in range(3)], blocks[0])
    dist.gather(blocks[1], [fresh(5) for _ in range(3)] if rank == 1 else None, 1)
    dist.scatter(fresh(5), blocks if rank == 2 else None, 2)
    dist.reduce_scatter(fresh(5), blocks)
    dist.all_to_all([fresh(5) for _ in range(3)], blocks)
    dist.all_to_all_single(fresh(3 * (rank + 1)), place(torch_noise(rank, 6)), [rank + 1] * 3, [1, 2, 3])
    dist.group.WORLD.allreduce_coalesced(
        [fresh(4).copy_(torch_noise(rank, 4)).as_subclass(type(blocks[0]))]
    ).wait()
    outputs.append(strided := place(torch_noise(rank, 4, 6)).t())
    dist.all_reduce(strided)
    receive = dist.P2POp(dist.irecv, fresh(5), (rank - 1) % 3)
    for work in dist.batch_isend_irecv([receive, dist.P2POp(dist.isend, blocks[2], (rank + 1) % 3)]):
        work.wait()
    dist.barrier()
    return [output.tolist() for output in outputs]


def every_array_call(comm, place):
    """Gives the outputs."""
    rank, counts, matrix = comm.rank, [2, 0, 3], [[1, 0, 2], [4, 1, 0], [0, 0, 5]]

    def x(*shape, dtype=np.float32):
        return place(noise(rank + sum(shape), *shape, dtype=dtype))

    outputs = [
        comm.all_reduce(x(7, 3)),
        comm.all_reduce(x(7, dtype=np.float16), x(7, dtype=np.float16), tutticcl.PremulSum(0.3)),
        comm.all_reduce(x(5, dtype=np.int64), op=tutticcl.PremulSum(3)),
        comm.all_reduce(x(5, dtype=np.complex64)),
        comm.all_reduce(place(noise(rank, 9) > 0)),
        comm.reduce(x(5), op="max", root=1),
        comm.broadcast(x(5), root=2),
        comm.reduce_scatter(x(6, 3)),
        comm.reduce_scatter(x(5, 3), counts=counts),
        comm.all_gather(x(counts[rank], 3), counts=counts),
        *comm.all_gather(x(rank + 1), [x(1), x(2), x(3)]),
        comm.gather(x(5), root=2),
        comm.scatter(x(5) if rank == 1 else None, x(counts[rank]), 1, counts=counts),
        comm.all_to_all(x(9)),
        comm.all_to_all(x(6), x(3 * (rank + 1)), counts=[1, 2, 3], out_counts=[rank + 1] * 3),
        comm.all_to_all_matrix(x(sum(matrix[rank]), 3), matrix=matrix),
        comm.nonblocking.all_gather(comm.nonblocking.all_reduce(x(3)).wait()).wait(),
    ]
    sent = comm.nonblocking.send(x(11), (rank + 1) % 3, tag=4)
    received = x(11)
    assert comm.recv(received, tag=4) == (rank - 1) % 3
    sent.wait()
    with tutticcl.Group():
        comm.recv(in_group := x(13), (rank + 1) % 3)
        outputs += [received, in_group, comm.all_gather(x(3))]
        comm.send(x(13), (rank - 1) % 3)
    return [output for output in outputs if output is not None]
