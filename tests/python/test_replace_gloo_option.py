"""`tutti run --replace-gloo` on a script that knows nothing of Tutti."""

import json
import sys
from pathlib import Path

import pytest
from conftest import run

SCRIPT = """
import sys
import torch
import torch.distributed as dist

dist.init_process_group(*sys.argv[1:])
for group in (None, dist.new_group(backend="gloo")):
    tensor = torch.full((77,), dist.get_rank() + 1.0)
    dist.all_reduce(tensor, group=group)
    assert tensor.tolist() == [3] * 77
dist.destroy_process_group()
"""


@pytest.mark.parametrize(
    ("shape", "backend"), [("-n2", ["gloo"]), ("--hosts=1+1", [])], ids=["named", "unnamed"]
)
def test_the_calls_reach_tutti_and_the_job_says_so_once(shape, backend):
    command = ["tutti", "run", shape, "--replace-gloo", "--", sys.executable, "-c", SCRIPT, *backend]
    assert run(*command, TUTTI_TRACE="trace").stderr.count("groups run on Tutti") == 1
    records = [json.loads(line) for path in Path("trace").iterdir() for line in path.read_text().splitlines()]
    assert sum(record.get("call", "").startswith("all_reduce(numel=77,") for record in records) == 4
