"""These tests use an installed copy that has been moved, as a user would."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TUTTI_BUILD", SOURCE / "build" / "release"))
LAUNCHER_VARIABLES = (
    "TUTTI_",
    "NCCL_",
    "HCCL_",
    "OMP_",
    "RANK",
    "WORLD_SIZE",
    "SLURM_",
    "LD_LIBRARY_PATH",
    "MAKE",
)
# Open MPI stays on this host's loopback interface, and runs in containers.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "HWLOC_COMPONENTS": "-gl",
}


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    place = tmp_path_factory.mktemp("install")
    subprocess.run(
        ["cmake", "--install", BUILD, "--prefix", place / "first"], check=True, capture_output=True
    )
    return (place / "first").rename(place / "moved")


@pytest.fixture(autouse=True)
def _user_environment(prefix, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(LAUNCHER_VARIABLES)]:
        monkeypatch.delenv(name)
    for name, value in OPEN_MPI.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("TUTTI_SOCKET_IFNAME", "=lo")
    monkeypatch.setenv("TUTTI_CONNECT_TIMEOUT", "60")
    monkeypatch.setenv("FI_PROVIDER", "tcp")
    monkeypatch.setenv("UCX_TLS", "self,sm")
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("PKG_CONFIG_PATH", str(prefix / "lib" / "pkgconfig"))
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(prefix))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def root(prefix):
    return prefix / "lib/tutti/compat"


@pytest.fixture
def sourced(root):
    return lambda command, status=0: shell(f". {root}/env.sh && {command}", status)


def is_public(header):
    """Whether a program may include this header of the drop-in."""
    return "tutti_compat" not in header.parts and not header.read_text().startswith("#error")


@pytest.fixture
def fake_gpu(prefix, monkeypatch):
    """Programs that NVIDIA's nvcc builds get the fake driver, which also stands in for CUDA's runtime."""
    nvcc = re.search(r"^TUTTI_NVCC:FILEPATH=(/.*)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)
    if nvcc is None:
        pytest.skip("there is no nvcc")
    monkeypatch.setenv("PATH", str(Path(nvcc[1]).parent), prepend=os.pathsep)
    monkeypatch.setenv("NVCC_APPEND_FLAGS", f"-cudart none -L{BUILD}/fake-cuda -lcuda")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{prefix}/lib:{BUILD}/fake-cuda")
    monkeypatch.setenv("FAKE_CUDA", "reads_kernels")


def shell(command, status=0, **options):
    result = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command], capture_output=True, text=True, check=False, **options
    )
    assert status is None or result.returncode == status, result.stdout + result.stderr
    return result


def job(flags, script):
    """The command that runs a shell script on every rank."""
    return f"tutti run {flags} -- sh -c {shlex.quote(script)}"
