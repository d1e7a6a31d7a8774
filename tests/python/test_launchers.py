"""An unchanged training script under real launchers."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import SOURCE, run

SCRIPT = SOURCE / "examples" / "train.py"


def loss_in(printed):
    (line,) = [line for line in printed.stdout.splitlines() if line.startswith("loss")]
    return float(line.split()[1])


@functools.cache
def loss_alone():
    return pytest.approx(loss_in(run("tutti", "run", "-n", "1", "--", "python", SCRIPT)), rel=1e-3)


def test_every_launcher_gives_the_loss_of_one_process():
    alone = loss_alone()
    assert loss_in(run("tutti", "run", "-n", "3", "--", "python", SCRIPT)) == alone
    torchrun = [
        "torchrun",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    assert loss_in(run(*torchrun, SCRIPT)) == alone
    assert run(*torchrun, SOURCE / "examples" / "average.py").stdout == "average 0.5\n"


RESTARTED = """
import array, os, sys
import tutticcl
rank, attempt = int(os.environ["RANK"]), int(os.environ["TORCHELASTIC_RESTART_COUNT"])
for made in range(2):
    values = array.array("i", [10 * attempt + rank + 1])
    with tutticcl.init(host=f"h{rank // 2}") as comm:
        comm.all_reduce(values)
        os.write(1, f"{values[0]}\\n".encode())
        comm.barrier()
sys.exit(attempt == 0 and sys.argv[1] == "last")
"""


def test_torchruns_store_serves_restarts_and_one_program_after_another():
    Path("rank.py").write_text(RESTARTED)
    torchrun = ["torchrun", "--nproc-per-node=3", "--max-restarts=1", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "--no-python"]
    printed = run(*torchrun, "sh", "-c", "python rank.py first && python rank.py last", TUTTI_TOKEN="hush")
    assert printed.stdout.split() == ["6"] * 12 + ["36"] * 12


def test_torchs_own_store_and_a_meeting_share_the_master_port():
    Path("rank.py").write_text(
        """
import os, torch, torch.distributed as dist, tutticcl
values = torch.tensor([int(os.environ["RANK"]) + 1])
tutticcl.init().all_reduce(values)
dist.init_process_group("tutti")
dist.all_reduce(values)
tutticcl.init().all_reduce(values)
os.write(1, f"{values.item()}\\n".encode())
dist.destroy_process_group()
"""
    )
    printed = run("tutti", "run", "--hosts", "1+1", "--", "python", "rank.py")
    assert (printed.stdout.split(), printed.stderr) == (["12"] * 2, "")


def test_two_hosts_give_the_loss_of_one_process(monkeypatch):
    alone = loss_alone()
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    if (
        not shutil.which("unshare")
        or subprocess.run(["unshare", *as_root, "--net", "true"], check=False).returncode
    ):
        pytest.skip("network namespaces are not allowed here")
    monkeypatch.delenv("TUTTI_SOCKET_IFNAME")
    monkeypatch.delenv("GLOO_SOCKET_IFNAME")
    shape = "--nnodes=2 --node-rank=$HOST_INDEX --nproc-per-node=$((2 - HOST_INDEX))"
    torchrun = f"torchrun {shape} --master-addr=10.77.0.1 {SCRIPT}"
    printed = run(SOURCE / "bench" / "two-hosts", "sh", "-c", torchrun, TUTTI_LOG="info")
    assert "the hosts are 2+1" in printed.stderr
    assert loss_in(printed) == alone
