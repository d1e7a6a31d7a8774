"""Times a Gloo group and a Tutti group, which take turns in the same processes.

Examples: tutti run -n 2 -- python bench/versus_gloo.py all_reduce
          tutti run -n 2 -- python bench/versus_gloo.py calls
          tutti run -n 2 -- python bench/versus_gloo.py layouts
          tutti run -n 2 -- python bench/versus_gloo.py gpu
          tutti run -n 4 -- python bench/versus_gloo.py training
"""

import argparse
import ctypes
import functools
import importlib
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.testing._internal.distributed.fake_pg  # Registers the backend "fake", which moves nothing.
import tutticcl
import tutticcl.torch
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard

SIZES = [8, 1 << 10, 8 << 10, 64 << 10, 1 << 20, 16 << 20, 64 << 20]
LAYOUT_SIZES = [1 << power for power in (10, 12, 14, 16, 18, 20, 24, 26)]
GPU_SIZES = [1 << 10, 1 << 20, 64 << 20]
BATCH_SECONDS = 0.02

Contender = Callable[[int], object]
"""Does its work that many times."""


def report_row(*cells: object) -> None:
    if dist.get_rank() == 0:
        print(
            *((f"{cell:.2f}" if isinstance(cell, float) else str(cell)).rjust(11) for cell in cells),
            flush=True,
        )


def slowest_time(contender: Contender, repeats: int) -> float:
    dist.barrier()
    start = time.perf_counter()
    contender(repeats)
    seconds = torch.tensor((time.perf_counter() - start) / repeats, dtype=torch.float64)
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    return float(seconds)


def take_turns(contenders: Mapping[str, Contender], turns: int, batch_seconds: float) -> dict[str, float]:
    """The median seconds of each."""
    repeats = {}
    for name, contender in contenders.items():
        slowest_time(contender, 3)
        repeats[name] = max(1, int(batch_seconds / slowest_time(contender, 3)))
    rounds = [
        {name: slowest_time(contenders[name], repeats[name]) for name in contenders} for _ in range(turns)
    ]
    return {name: statistics.median(times[name] for times in rounds) for name in contenders}


def compile_c_loop() -> Any:
    here, library = Path(__file__).resolve().parent, Path(tutticcl.__file__).parent / "lib" / "libtutti.so.0"
    with tempfile.TemporaryDirectory() as place:
        flags = ["-O2", "-shared", "-fPIC", f"-I{here.parent / 'include'}", "-o", f"{place}/loop.so"]
        subprocess.run(["cc", *flags, here / "all_reduce_loop.c", library], check=True)
        loop = ctypes.CDLL(f"{place}/loop.so").all_reduce_repeatedly
    loop.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    return loop


def through_torch(data: torch.Tensor, group: dist.ProcessGroup, repeats: int) -> None:
    for _ in range(repeats):
        dist.all_reduce(data, group=group)


def through_package(data: torch.Tensor, comm: tutticcl.Communicator, repeats: int) -> None:
    for _ in range(repeats):
        comm.all_reduce(data)


class IdleGroup(dist.ProcessGroup):
    """Shows what torch itself spends on a call."""

    def __init__(self) -> None:
        super().__init__(0, 1)  # type: ignore[call-arg]

    def allreduce(self, *arguments: Any, **named: Any) -> Any:
        return None


def load_deepspeed() -> Any:
    """Its all-reduce over shared memory, which it compiles on first use."""
    module = importlib.import_module("deepspeed.ops.op_builder.cpu").ShareMemCommBuilder().load(verbose=False)
    job = [os.getpid()]
    dist.broadcast_object_list(job)
    # It names its files in /dev/shm after these, and leaves them there.
    os.environ.update(LOCAL_SIZE=str(dist.get_world_size()), MASTER_ADDR="benchmark", MASTER_PORT=str(job[0]))
    module.initialize(dist.get_world_size(), dist.get_rank())
    dist.barrier()
    for file in Path("/dev/shm").glob(f"deepspeed_*_benchmark_{job[0]}_{dist.get_rank()}"):
        file.unlink()
    return torch.ops.deepspeed.inference_all_reduce_


def all_reduce(groups: Mapping[str, Any], turns: int, largest: int, deepspeed: Any) -> None:
    c_loop, comm = compile_c_loop(), tutticcl.init()
    headings = "bytes", "gloo us", "tutti us", "speed-up", "C us", "over C", "torch alone", "tutticcl us"
    report_row(*headings, *["deepspeed us"] * bool(deepspeed))
    for size in (size for size in SIZES if size <= largest):
        data, pattern = torch.empty(size // 4), torch.arange(size // 4) % 1021
        contenders: dict[str, Contender] = {
            **{name: functools.partial(through_torch, data, group) for name, group in groups.items()},
            "package": functools.partial(through_package, data, comm),
            "c": functools.partial(c_loop, data.data_ptr(), data.numel()),
        }
        if deepspeed:
            contenders["deepspeed"] = functools.partial(repeat, deepspeed, data)
        for name, contender in contenders.items():
            data.copy_(pattern + comm.rank)
            contender(1)
            if not torch.equal(data, (comm.size * pattern + sum(range(comm.size))).float()):
                raise SystemExit(f"{name} gave a wrong sum of {size} bytes")
        # Each call rewrites its whole input, and zeros stay finite.
        data.zero_()
        contenders["idle"] = functools.partial(through_torch, data, IdleGroup())
        gloo, tutti, package, c, *rival, idle = (
            1e6 * each for each in take_turns(contenders, turns, BATCH_SECONDS).values()
        )
        report_row(size, gloo, tutti, gloo / tutti, c, tutti - c, idle, package, *rival)


def calls(group: Any, turns: int) -> None:
    """Each way of calling, on 1 KiB, beside what torch spends on it with a backend that moves nothing."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    part, other = torch.zeros(256), torch.zeros(256)
    whole, other_whole = torch.zeros(256 * ranks), torch.zeros(256 * ranks)

    def start(group: Any) -> Any:
        return dist.all_reduce(part, group=group, async_op=True)

    def pass_on(group: Any) -> None:
        sent: Any = dist.isend(part, (rank + 1) % ranks, group)
        dist.recv(other, (rank - 1) % ranks, group)
        sent.wait()

    ways: dict[str, Callable[[Any], object]] = {
        "blocking": lambda group: dist.all_reduce(part, group=group),
        "async": lambda group: start(group).wait(),
        "future": lambda group: start(group).get_future().wait(),
        "callback": lambda group: start(group).get_future().then(lambda _: None).wait(),
        "functional": lambda group: functional.wait_tensor(functional.all_reduce(part, "sum", group)),
        "all_to_all": lambda group: dist.all_to_all_single(whole, other_whole, group=group),
        "message": pass_on,
    }
    idle = dist.new_group(backend="fake")
    report_row("call", "tutti us", "torch alone", "ratio")
    for name, way in ways.items():
        contenders = {
            "tutti": functools.partial(repeat, way, group),
            "idle": functools.partial(repeat, way, idle),
        }
        tutti, alone = (1e6 * each for each in take_turns(contenders, turns, BATCH_SECONDS).values())
        report_row(name, tutti, alone, tutti / alone)


def layouts(group: Any, turns: int, largest: int) -> None:
    """The time of each call on a channels_last tensor, over that on a contiguous one in the same memory."""
    comm, rank, ranks = tutticcl.init(), dist.get_rank(), dist.get_world_size()

    def start(data: torch.Tensor) -> Any:
        return dist.all_reduce(data, group=group, async_op=True)

    ways: dict[str, Callable[[torch.Tensor], object]] = {
        "blocking": lambda data: dist.all_reduce(data, group=group),
        "async": lambda data: start(data).wait(),
        "reduce": lambda data: dist.reduce(data, 0, group=group),
        "broadcast": lambda data: dist.broadcast(data, 0, group=group),
        "tutticcl": comm.all_reduce,
    }
    report_row("bytes", "plain us", *ways, "mixed")
    for size in (size for size in LAYOUT_SIZES if size <= largest):
        side = min(2 ** ((size.bit_length() - 7) // 2), 64)
        plain = torch.empty(size // 4).view(-1, 16, side, side)
        permuted = plain.view(-1, side, side, 16).permute(0, 3, 1, 2)
        pattern = (torch.arange(size // 4) % 1021).view(plain.shape)
        cases = {name: (way, permuted) for name, way in ways.items()}
        # It comes last, since across hosts the calls after it would copy too.
        cases["mixed"] = ways["blocking"], permuted if rank else plain
        times, ratios = [], []
        for name, (way, data) in cases.items():
            way(data.copy_(pattern + rank))
            wanted = pattern if name == "broadcast" else ranks * pattern + sum(range(ranks))
            if (name != "reduce" or rank == 0) and not torch.equal(data, wanted.float()):
                raise SystemExit(f"{name} gave a wrong result of {size} bytes")
            data.zero_()
            # Short batches in pairs, since the machine's drift is larger than the difference.
            contenders = [functools.partial(repeat, way, each) for each in (plain, data)]
            repeats = min(max(1, (4 << 20) // size), 100)
            pairs = [[slowest_time(each, repeats) for each in contenders] for _ in range(turns)]
            times.append(statistics.median(first for first, _ in pairs))
            ratios.append(statistics.median(second / first for first, second in pairs))
        report_row(size, 1e6 * times[0], *ratios)


def on_gpu(groups: Mapping[str, Any], turns: int) -> None:
    """All ranks share GPU 0. Sizes are those of the output."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    after, before = (rank + 1) % ranks, (rank - 1) % ranks

    def gather(data: torch.Tensor, group: Any) -> None:
        dist.all_gather_into_tensor(data, data.chunk(ranks)[rank], group=group)

    def pass_on(data: torch.Tensor, group: Any) -> None:
        # Gloo's messages take only CPU tensors.
        sent = data.cpu() if group is groups["gloo"] else data
        got = torch.empty_like(sent)
        ring = [dist.P2POp(dist.isend, sent, after, group), dist.P2POp(dist.irecv, got, before, group)]
        for work in dist.batch_isend_irecv(ring):
            work.wait()
        data.copy_(got)

    def finish(way: Callable[..., object], data: torch.Tensor, group: Any, repeats: int) -> None:
        for _ in range(repeats):
            way(data, group=group)
        torch.cuda.synchronize()

    report_row("call", "bytes", "gloo us", "tutti us", "speed-up")
    for size in GPU_SIZES:
        pattern = (torch.arange(size // 4 // ranks * ranks, device="cuda") % 1021).float()
        owners = torch.arange(ranks, device="cuda").repeat_interleave(len(pattern) // ranks)
        ways: dict[str, tuple[Callable[..., object], torch.Tensor]] = {
            "all_reduce": (dist.all_reduce, ranks * pattern + sum(range(ranks))),
            "broadcast": (functools.partial(dist.broadcast, src=0), pattern),
            "all_gather": (gather, pattern + owners),
            "message": (pass_on, pattern + before),
        }
        for call, (way, wanted) in ways.items():
            data = torch.empty_like(pattern)
            contenders = {name: functools.partial(finish, way, data, group) for name, group in groups.items()}
            for name, contender in contenders.items():
                data.copy_(pattern + rank)
                contender(1)
                if not torch.equal(data, wanted):
                    raise SystemExit(f"{name}'s {call} gave a wrong result of {size} bytes")
            gloo, tutti = (1e6 * each for each in take_turns(contenders, turns, BATCH_SECONDS).values())
            report_row(call, size, gloo, tutti, gloo / tutti)


def repeat(call: Callable[[Any], object], argument: object, repeats: int) -> None:
    for _ in range(repeats):
        call(argument)


class Trainer:
    """A transformer of 3.7 million parameters, on 128 tokens for each rank."""

    def __init__(self, method: str, group: dist.ProcessGroup, *, communicates: bool = True) -> None:
        torch.manual_seed(0)
        layers = [nn.TransformerEncoderLayer(256, 4, 1024, dropout=0, batch_first=True) for _ in range(4)]
        self.model: nn.Module = nn.Sequential(
            nn.Embedding(1000, 256), *layers, nn.Linear(256, 1000), nn.LogSoftmax(-1)
        )
        if method == "DDP":
            self.model = nn.parallel.DistributedDataParallel(self.model, process_group=group, bucket_cap_mb=4)
            if not communicates:
                self.model.register_comm_hook(None, noop_hook)
        else:
            carrier: Any = group if communicates else dist.new_group(backend="fake")
            mesh = DeviceMesh.from_group(carrier, "cpu")
            for module in (*layers, self.model):
                sharded = fully_shard(module, mesh=mesh)
                if method == "FSDP2+pool" and communicates and isinstance(group, tutticcl.torch.ProcessGroup):
                    sharded.set_allocate_memory_from_process_group_for_comm(True)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)
        self.tokens = torch.randint(1000, (4, 33), generator=torch.Generator().manual_seed(dist.get_rank()))
        self.loss = 0.0

    def __call__(self, steps: int) -> None:
        for _ in range(steps):
            self.optimizer.zero_grad()
            logits = self.model(self.tokens[:, :-1])
            loss: Any = nn.functional.nll_loss(logits.transpose(1, 2), self.tokens[:, 1:])
            loss.backward()
            self.optimizer.step()
            self.loss = loss.item()


def training(groups: Mapping[str, Any], turns: int) -> None:
    report_row("method", "ranks", "gloo ms", "tutti ms", "speed-up", "no comm ms", "limit")
    for method in ("DDP", "FSDP2", "FSDP2+pool"):
        trainers = {name: Trainer(method, group) for name, group in groups.items()}
        trainers["alone"] = Trainer(method, groups["tutti"], communicates=False)
        gloo, tutti, alone = (1e3 * each for each in take_turns(trainers, turns, 0).values())
        if abs(trainers["tutti"].loss / trainers["gloo"].loss - 1) > 1e-3:
            raise SystemExit(
                f"{method} reached different losses: {[each.loss for each in trainers.values()]}"
            )
        report_row(method, dist.get_world_size(), gloo, tutti, gloo / tutti, alone, gloo / alone)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("subject", choices=["all_reduce", "calls", "gpu", "layouts", "training"])
    parser.add_argument("--turns", type=int, default=25, help="timed batches of each contender")
    parser.add_argument("--largest", type=int, default=SIZES[-1], help="in bytes")
    parser.add_argument(
        "--deepspeed", action="store_true", help="time its all-reduce too, if you have installed it"
    )
    arguments = parser.parse_args()

    dist.init_process_group("tutti")
    groups = {name: dist.new_group(backend=name) for name in ("gloo", "tutti")}
    if isinstance(groups["gloo"], tutticcl.torch.ProcessGroup):
        raise SystemExit("unset TUTTI_REPLACE_GLOO, so that there is a Gloo to compare with")
    if arguments.subject == "all_reduce":
        all_reduce(groups, arguments.turns, arguments.largest, arguments.deepspeed and load_deepspeed())
    elif arguments.subject == "calls":
        calls(groups["tutti"], arguments.turns)
    elif arguments.subject == "gpu":
        on_gpu(groups, arguments.turns)
    elif arguments.subject == "layouts":
        layouts(groups["tutti"], arguments.turns, arguments.largest)
    else:
        training(groups, arguments.turns)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
