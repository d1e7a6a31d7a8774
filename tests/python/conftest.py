"""These tests use an installed wheel. Ranks are forked, so torch is imported only once."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
FOREIGN_VARIABLES = (
    "TUTTI_",
    "NCCL_",
    "HCCL_",
    "RANK",
    "WORLD_SIZE",
    "LOCAL_",
    "SLURM_",
    "LD_LIBRARY_PATH",
    "PYTHONPATH",
)

pytest.register_assert_rewrite("every_call", "torch_jobs")


@pytest.fixture(autouse=True)
def _user_environment(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(FOREIGN_VARIABLES)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TUTTI_SOCKET_IFNAME", "=lo")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("TUTTI_TIMEOUT", "60")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)


def run(*command, status=0, **variables):
    result = subprocess.run(
        command, capture_output=True, text=True, check=False, timeout=900, env=os.environ | variables
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def run_script(text, ranks=None, **options):
    """In a fresh interpreter, for what happens at its start and at its end."""
    Path("script.py").write_text(textwrap.dedent(text))
    launcher = ["tutti", "run", "-n", str(ranks), "--"] if ranks else []
    return run(*launcher, sys.executable, "script.py", **options)


@pytest.fixture
def jax_environment(_user_environment, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("JAX_", "XLA_"))]:
        monkeypatch.delenv(name)
    # JAX would look for accelerators, and might ask a cloud about them.
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    Path("jax_checks.py").symlink_to(Path(__file__).with_name("jax_checks.py"))
