"""Starts jobs under `tutti mpi`, and reads their summaries."""

import re
import shutil
from collections import Counter
from dataclasses import dataclass

import pytest
from conftest import shell


def needs(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


@dataclass(frozen=True)
class Mpi:
    name: str
    launcher: str

    def run(self, ranks, program, status=0, before=""):
        return shell(f"{before} {self.launcher} -n {ranks} tutti mpi --summary -- {program}", status)

    def run_plain(self, ranks, program):
        return shell(f"{self.launcher} -n {ranks} {program}")


MPIS = {
    "openmpi": Mpi("openmpi", "timeout 100 mpirun.openmpi"),
    "mpich": Mpi("mpich", "timeout 100 mpiexec.mpich -launcher fork -localhost 127.0.0.1"),
}


def calls_in(result):
    """How often each function had each outcome."""
    calls = Counter()
    for name, count, outcome in re.findall(r"^tutti: +(MPI_\w+) +(\d+) (.*)$", result.stderr, re.MULTILINE):
        calls[name.removesuffix("_c"), outcome] += int(count)
    return calls


def taken(calls):
    return sum(count for (_, outcome), count in calls.items() if outcome == "taken")
