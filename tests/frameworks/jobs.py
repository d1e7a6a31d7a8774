"""Runs a framework's script under `tutti run`, and collects what shows which library it used."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torchft.coordination import LighthouseServer

SUM = re.compile(r"(?:all_reduce|reduce|reduce_scatter)\w*\(numel=(\d+)( per rank)?, dtype=torch.float32")


@dataclass
class Job:
    printed: str
    reports: list[dict[str, float]]
    """Those of `tiny_job.report`."""
    summed: dict[int, Counter[int]]
    """By the size of the group and then by process: the floats that it has summed, says Tutti's own trace."""


@contextlib.contextmanager
def lighthouse(least_replicas: int) -> Iterator[str]:
    server = LighthouseServer("127.0.0.1:0", least_replicas, join_timeout_ms=60_000)
    try:
        yield f"http://127.0.0.1:{server.address().rpartition(':')[2]}"
    finally:
        server.shutdown()


def run_job(script: str, flags: str, *arguments: str, status: int = 0, **variables: str) -> Job:
    folder = Path(tempfile.mkdtemp(dir=Path.cwd()))
    (folder / "script.py").write_text(script)
    result = subprocess.run(
        ["tutti", "run", *flags.split(), "--", sys.executable, "script.py", *arguments],
        cwd=folder,
        env=os.environ | variables | {"TUTTI_TRACE": "trace"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
        timeout=400,
    )
    assert result.returncode == status, result.stdout
    reports = [json.loads(path.read_text()) for path in sorted(folder.glob("rank*.json"))]
    return Job(result.stdout, reports, _sums_in(folder / "trace"))


def _sums_in(trace: Path) -> dict[int, Counter[int]]:
    summed: dict[int, Counter[int]] = {}
    for path in trace.glob("*.jsonl"):
        header, *calls = map(json.loads, path.read_text().splitlines())
        counts = [match[1] for call in calls if not call["failed"] and (match := SUM.match(call["call"]))]
        summed.setdefault(header["ranks"], Counter())[header["pid"]] += sum(map(int, counts))
    return summed
