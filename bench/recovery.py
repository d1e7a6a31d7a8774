"""Kills ranks of the DDP training in examples/survive_ddp.py.

"kills" does so at random moments, and checks every step's weights. "restart" times the way from a death to
the next step, in turns with Gloo under torchrun, which restarts all ranks from a checkpoint.

Examples: python bench/recovery.py kills --count 200
          python bench/recovery.py restart --count 10
"""

import argparse
import collections
import functools
import json
import multiprocessing
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import nn

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
import survive_ddp

HANG_SECONDS = 60
PAUSE_SECONDS = 0.002


class Report(NamedTuple):
    """Of one rank after one step."""

    time: float
    pid: int
    step: int
    size: int
    world: str
    """Differs after every change of members."""
    digest: str
    weight: float


def weight_of(network: nn.Module) -> float:
    return float(nn.utils.parameters_to_vector(network.parameters()).detach().abs().sum())


def write_report(file: Path, step: int, network: nn.Module) -> None:
    group: Any = dist.group.WORLD
    world = os.environ.get("TORCHELASTIC_RESTART_COUNT") or group.get_reconfigure_handle().split(":")[1]
    facts = step, group.size(), world, survive_ddp.digest_of(network), weight_of(network)
    with file.open("a") as reports:
        reports.write(json.dumps([time.monotonic(), os.getpid(), *facts]) + "\n")
    time.sleep(PAUSE_SECONDS)


class Job:
    def __init__(self, folder: Path, ranks: int) -> None:
        self.ranks, self.file = ranks, folder / f"{type(self).__name__}.jsonl"
        self.reports: list[Report] = []
        self.file.touch()
        self._offset = 0

    def await_report(self, is_wanted: Callable[[Report], bool], since: float) -> Report:
        seen = next((n + 1 for n in reversed(range(len(self.reports))) if self.reports[n].time < since), 0)
        while time.monotonic() < since + HANG_SECONDS:
            with self.file.open("rb") as file:
                file.seek(self._offset)
                lines = [line for line in file if line.endswith(b"\n")]
            self._offset += sum(map(len, lines))
            self.reports += [Report(*json.loads(line)) for line in lines]
            for report in self.reports[seen:]:
                if report.time >= since and is_wanted(report):
                    return report
            seen = len(self.reports)
            time.sleep(0.005)
        raise SystemExit(f"the job has hung for {HANG_SECONDS} s")

    def await_all_ranks(self) -> list[Report]:
        """Returns one report of each."""
        since, latest = time.monotonic(), dict[int, Report]()

        def is_last(report: Report) -> bool:
            latest[report.pid] = report
            return sum(each.world == report.world for each in latest.values()) == self.ranks

        world = self.await_report(is_last, since).world
        return [report for report in latest.values() if report.world == world]

    def time_a_death(self, victim: Report) -> float:
        died = time.monotonic()
        os.kill(victim.pid, signal.SIGKILL)
        return self.await_report(lambda report: report.world != victim.world, died).time - died


class ElasticJob(Job):
    def __init__(self, folder: Path, ranks: int) -> None:
        super().__init__(folder, ranks)
        self.store, self.context = survive_ddp.serve_store(), multiprocessing.get_context("forkserver")
        self.context.set_forkserver_preload(["torch._dynamo", "tutticcl.torch.elastic"])
        self.processes: list[multiprocessing.process.BaseProcess] = []

    def replace_the_dead(self) -> None:
        if crashed := [
            each.exitcode for each in self.processes if each.exitcode not in (None, -signal.SIGKILL)
        ]:
            raise SystemExit(f"a rank has ended by itself, with the status {crashed[0]}")
        self.processes = [each for each in self.processes if each.is_alive()]
        arguments = self.store.port, self.ranks, sys.maxsize, functools.partial(write_report, self.file)
        while len(self.processes) < self.ranks:
            self.processes.append(self.context.Process(target=survive_ddp.work, args=arguments, daemon=True))
            self.processes[-1].start()

    def time_a_death(self, victim: Report) -> float:
        seconds = super().time_a_death(victim)
        next(each for each in self.processes if each.pid == victim.pid).join()
        return seconds

    def stop(self) -> None:
        for process in self.processes:
            process.kill()
        for process in self.processes:
            process.join()


def train_from_checkpoints(folder: Path) -> None:
    """A rank under torchrun."""
    training, checkpoint = survive_ddp.Training(), folder / "checkpoint.pt"
    # Gloo would find the addresses of the dead ranks in torchrun's store.
    store = f"file://{folder}/store{os.environ['TORCHELASTIC_RESTART_COUNT']}"
    dist.init_process_group(
        "gloo", store, rank=int(os.environ["RANK"]), world_size=int(os.environ["WORLD_SIZE"])
    )
    if checkpoint.exists():
        training.step, weights, momenta = torch.load(checkpoint)
        training.network.load_state_dict(weights)
        training.optimizer.load_state_dict(momenta)
    model = nn.parallel.DistributedDataParallel(training.network)
    while True:
        training.take_step(model, dist.get_rank(), dist.get_world_size())
        write_report(folder / "Job.jsonl", training.step, training.network)
        if dist.get_rank() == 0:
            state = training.step, training.network.state_dict(), training.optimizer.state_dict()
            torch.save(state, folder / "next.pt")
            (folder / "next.pt").replace(checkpoint)


def verify(reports: list[Report]) -> None:
    """The last step of a rank that died may have failed on the others, who then made it anew."""
    last = {report.pid: report for report in reports}
    digests = collections.defaultdict(set)
    for report in reports:
        if report is not last[report.pid]:
            digests[report.step].add(report.digest)
    if diverged := [step for step, found in digests.items() if len(found) > 1]:
        raise SystemExit(f"the ranks have different weights after step {min(diverged)}")
    alone, weights = survive_ddp.Training(), {}
    while alone.step < max(digests):
        alone.take_step(alone.network, 0, 1)
        weights[alone.step] = weight_of(alone.network)
    for report in reports:
        if abs(report.weight / weights.get(report.step, report.weight) - 1) > 1e-9:
            raise SystemExit(f"after step {report.step} the weights are not those of one process")


def describe(seconds: list[float]) -> str:
    return f"median {statistics.median(seconds):.3f} s, worst {max(seconds):.3f} s"


def kill_at_random(folder: Path, ranks: int, count: int, chance: random.Random) -> None:
    """Every third death comes while the job is recovering or taking a replacement in."""
    job, single, double = ElasticJob(folder, ranks), list[float](), list[float]()
    for kill in range(count):
        job.replace_the_dead()
        if kill % 3 == 2:
            continue
        victim = chance.choice(job.await_all_ranks())
        time.sleep(chance.uniform(0, 0.02))
        if kill % 3 == 0 or kill == count - 1:
            single.append(job.time_a_death(victim))
            continue
        first = next(each for each in job.processes if each.pid == victim.pid)
        first.kill()
        if chance.random() < 0.5:
            first.join()
            job.replace_the_dead()
        time.sleep(chance.expovariate(30))
        second = chance.choice([each for each in job.processes if each is not first])
        second.kill()
        first.join()
        second.join()
        died = time.monotonic()
        double.append(job.await_report(lambda _: True, died + 0.01).time - died)
    job.replace_the_dead()
    job.await_all_ranks()
    job.stop()
    verify(job.reports)
    print(f"{count} kills in {job.reports[-1].step} steps, with no hang and no divergence")
    print(f"from a death to the next step: {describe(single)}")
    if double:
        print(f"from a death during a change of members: {describe(double)}")


def time_restarts(folder: Path, ranks: int, count: int, chance: random.Random) -> None:
    ours, theirs = list[float](), list[float]()
    for turn in range(count):
        (place := folder / str(turn)).mkdir()
        elastic = ElasticJob(place, ranks)
        elastic.replace_the_dead()
        ours.append(elastic.time_a_death(chance.choice(elastic.await_all_ranks())))
        elastic.stop()
        verify(elastic.reports)

        plain = Job(place, ranks)
        launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        command = [
            *launcher,
            f"--nproc-per-node={ranks}",
            "--max-restarts=1",
            __file__,
            "--rank-in",
            str(place),
        ]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as torchrun:
            try:
                theirs.append(plain.time_a_death(chance.choice(plain.await_all_ranks())))
            finally:
                torchrun.terminate()
    print(f"Tutti: {describe(ours)}")
    print(f"torchrun and Gloo: {describe(theirs)}")
    print(f"speed-up {statistics.median(theirs) / statistics.median(ours):.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("subject", nargs="?", choices=["kills", "restart"], default="kills")
    parser.add_argument("--count", type=int, default=10, help="how many ranks to kill")
    parser.add_argument("--ranks", type=int, default=4, help="at least 3")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rank-in", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rank_in:
        return train_from_checkpoints(options.rank_in)
    if options.ranks < 3 or options.count < 1:
        parser.error("it takes at least 3 ranks and 1 kill")
    os.environ.update(OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo", TUTTI_LOG="off")
    subject = kill_at_random if options.subject == "kills" else time_restarts
    with tempfile.TemporaryDirectory() as folder:
        return subject(Path(folder), options.ranks, options.count, random.Random(options.seed))


if __name__ == "__main__":
    main()
