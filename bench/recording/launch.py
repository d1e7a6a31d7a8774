"""Starts the benchmarks on loopback, under Tutti's launcher or that of an MPI library."""

import os
import subprocess
from pathlib import Path

from . import SOURCE

BIN = SOURCE / "build/release/bin"
PEERS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tutti/peers"
CORES = len(os.sched_getaffinity(0))
LOOPBACK = dict.fromkeys(
    ("TUTTI_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME", "UCX_NET_DEVICES", "FI_TCP_IFACE", "I_MPI_HYDRA_IFACE"),
    "lo",
)
# Libraries on UCX allocate in long calls, and gain if the heap never shrinks.
STEADY_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


def run(*command: object, **variables: str) -> str:
    environment = {**os.environ, **LOOPBACK, **variables}
    done = subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, text=True, timeout=900
    )
    if done.returncode != 0:
        raise SystemExit(f"{done.stdout}{done.stderr}{' '.join(map(str, command))} has failed")
    return done.stdout


def on_ranks(ranks: int, *command: object, **variables: str) -> str:
    return run(BIN / "tutti", "run", "-n", ranks, "--", *command, **variables)


def under_open_mpi(library: str, ranks: int, is_tcp: bool) -> tuple[list[object], dict[str, str]]:
    variables = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    variables["OMPI_MCA_mpi_yield_when_idle"] = str(int(ranks > CORES))
    if library == "Open MPI 4":
        launcher: object = "mpirun.openmpi"
        settings = {"pml": "ob1", "btl": "self,tcp" if is_tcp else "self,vader"}
        settings |= {"btl_tcp_if_include": "lo", "oob_tcp_if_include": "lo"}
    else:
        launcher = PEERS / "openmpi/bin/mpirun"
        settings = {
            "pml": "ucx",
            "osc": "^ucx",
            "opal_common_ucx_tls": "any",
            "opal_common_ucx_devices": "any",
        }
        if library == "UCC":
            settings |= {"coll_ucc_enable": "1", "coll_ucc_priority": "100"}
        variables |= STEADY_HEAP | {"UCX_TLS": "self,tcp" if is_tcp else "self,sm"}
        variables["LD_LIBRARY_PATH"] = str(PEERS / "openmpi/lib")
    variables |= {f"OMPI_MCA_{name}": value for name, value in settings.items()}
    binding = "--map-by", "core:OVERSUBSCRIBE", "--bind-to", "core:overload-allowed"
    return [launcher, *binding, "-np", ranks], variables


def under_mpich(library: str, ranks: int, is_tcp: bool) -> tuple[list[object], dict[str, str]]:
    if library == "MPICH":
        variables = STEADY_HEAP | {"MPIR_CVAR_CH4_CMA_ENABLE": "1"}
        variables |= {"MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "self,tcp"} if is_tcp else {}
        flags = "-launcher", "fork", "-iface", "lo", "-bind-to", "core"
        return [PEERS / "mpich/bin/mpiexec", *flags, "-np", ranks], variables
    root = PEERS / "intel"
    variables = {
        "I_MPI_ROOT": str(root),
        "PATH": f"{root}/bin:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": f"{root}/lib",
        "FI_PROVIDER_PATH": f"{root}/lib",
        "I_MPI_HYDRA_BOOTSTRAP": "fork",
        "I_MPI_PIN_PROCESSOR_LIST": f"0-{CORES - 1}",
        "I_MPI_FABRICS": "ofi" if is_tcp else "shm",
        "I_MPI_OFI_PROVIDER": "tcp",
    }
    variables |= {"I_MPI_COLL_INTRANODE": "pt2pt"} if is_tcp else {}
    return [root / "bin/mpiexec.hydra", "-np", ranks], variables
