"""These tests use the environment of scripts/frameworks-env, and stay on this machine."""

import os
import sys
from pathlib import Path

import pytest

FOREIGN_VARIABLES = ("TUTTI_", "NCCL_", "ACCELERATE_", "TORCHFT_", "SLURM_", "NODE_RANK")
VARIABLES = {
    "TUTTI_SOCKET_IFNAME": "=lo",
    "GLOO_SOCKET_IFNAME": "lo",
    "CUDA_VISIBLE_DEVICES": "",
    "DS_ACCELERATOR": "cpu",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # DeepSpeed compiles an operator in its first run.
    "TORCH_EXTENSIONS_DIR": str(Path(sys.prefix, "extensions")),
}


@pytest.fixture(autouse=True)
def _user_environment(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(FOREIGN_VARIABLES)]:
        monkeypatch.delenv(name)
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    monkeypatch.chdir(tmp_path)
