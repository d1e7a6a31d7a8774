"""Runs the benchmarks of docs/performance.md on an idle machine, and stores their figures.

`make benchmark` installs and builds what it needs, and then calls it.
Example: python bench/record.py bench/run.json --repeats 1 --only torch
"""

import argparse
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
BIN = SOURCE / "build/release/bin"
PEERS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tutti/peers"
CORES = len(os.sched_getaffinity(0))
LOOPBACK = dict.fromkeys(
    ("TUTTI_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME", "UCX_NET_DEVICES", "FI_TCP_IFACE", "I_MPI_HYDRA_IFACE"),
    "lo",
)
# Libraries on UCX allocate in long calls, and gain if the heap never shrinks.
STEADY_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
LIBRARIES = "Intel MPI", "Open MPI 4", "Open MPI 5", "UCC", "MPICH"

Figures = Iterator[tuple[str, float]]
"""Each has a name whose parts are joined by slashes."""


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


def rows_in(text: str, pattern: str) -> list[list[str]]:
    rows = [line.split() for line in text.splitlines() if re.match(pattern, line.strip())]
    if not rows:
        raise SystemExit(f"{text}no line above begins with {pattern}")
    return rows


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


def versus_mpi(name: str, ranks: int, *arguments: str, is_tcp: bool = False) -> Figures:
    for library in LIBRARIES:
        # It never yields its core.
        if library == "MPICH" and ranks > CORES:
            continue
        is_mpich = library in ("Intel MPI", "MPICH")
        command, variables = (under_mpich if is_mpich else under_open_mpi)(library, ranks, is_tcp)
        program = BIN / ("versus_mpich" if is_mpich else "versus_mpi")
        text = run(*command, program, *arguments, **variables, TUTTI_TRANSPORT="tcp" if is_tcp else "auto")
        for operation, size, theirs, ours, _ in rows_in(text, r"\w+ +\d"):
            yield f"mpi/{name}/{operation}/{size}/{library}", round(float(theirs) / float(ours), 3)


def mpi() -> Figures:
    # PyTorch's tensors begin 64 bytes into a page.
    yield from versus_mpi("shm 2", 2, "64M", "64")
    yield from versus_mpi("shareable 2", 2, "64M", "64", "all_gather", "all_to_all", "shareable")
    yield from versus_mpi("tcp 2", 2, "64M", "64", is_tcp=True)
    for ranks in (4, 8):
        yield from versus_mpi(f"shm {ranks}", ranks, "16M", "64")
        yield from versus_mpi(f"tcp {ranks}", ranks, "8K", "64", "broadcast", is_tcp=True)


def columns(prefix: str, rows: list[list[str]], *names: str) -> Figures:
    """A row's first word names it, and a column with an empty name is left out."""
    for first, *rest in rows:
        for name, value in zip(names, rest, strict=False):
            if name:
                yield f"{prefix}/{first}/{name}", float(value)


def torch() -> Figures:
    python = PEERS / "deepspeed/bin/python"
    script = functools.partial(on_ranks, 2, python, SOURCE / "bench/versus_gloo.py", DS_ACCELERATOR="cpu")
    path = f"{python.parent}:{os.environ['PATH']}"
    sums = rows_in(script("all_reduce", "--turns", 9, "--deepspeed", PATH=path), r"\d+ +\d")
    yield from columns("all_reduce", sums, "Gloo", "Tutti", "", "C", "", "", "tutticcl", "DeepSpeed")
    yield from columns("calls", rows_in(script("calls", "--turns", 9), r"\w+ +\d"), "Tutti", "alone")
    steps = rows_in(script("training", "--turns", 21), r"\S+ +\d")
    yield from columns("training", steps, "", "Gloo", "Tutti", "", "alone")


def experts() -> Figures:
    command, variables = under_open_mpi("Open MPI 4", 2, is_tcp=False)
    rows = rows_in(run(*command, BIN / "moe_versus_mpi", 1, 8, 128, **variables), r"\d")
    yield from columns("experts", rows, "", "", "time", "plain", "", "", "smart", "presum")


def selection() -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        first, second = Path(folder, "first.json"), Path(folder, "second.json")
        untuned = run(BIN / "tutti", "tune", "-n", 2, "-o", first)
        # Sizes that the table was not made from.
        tuned = run(BIN / "tutti", "tune", "-n", 2, "-b", 12, "-o", second, TUTTI_TUNING=str(first))
    for name, text in {"no table": untuned, "table": tuned}.items():
        for figure, pattern in {
            "worst": r"worst ([\d.]+)",
            "far": r"other in (\d+)%",
            "error": r"timings: median (\d+)%",
        }.items():
            yield f"selection/{name}/{figure}", float(re.findall(pattern, text)[0])


def others() -> Figures:
    flags = "-n", 2, "-b", "8K", "-e", "4M", "-f", 8, "-d", "all"
    for size, _, kind, _, _, time, *_ in rows_in(
        run(BIN / "tutti", "bench", "all_reduce", *flags), r"\d+ .* (b?float|half|f8)"
    ):
        yield f"types/{kind}/{size}", float(time)
    yield from columns("instructions", rows_in(run(BIN / "instructions"), r"\w+ +\d+$"), "count")
    yield from columns("nccl", rows_in(on_ranks(2, BIN / "through_nccl", 8), r"\d"), "", "", "more")
    yield "startup", float(rows_in(on_ranks(8, BIN / "startup"), r"\d")[0][3])


PARTS: dict[str, Callable[[], Figures]] = {
    part.__name__: part for part in (mpi, torch, experts, selection, others)
}


def describe_run() -> dict[str, str]:
    packages = [path.stem.rsplit("-", 2)[:2] for path in PEERS.glob("*/conda-meta/*.json")]
    versions = {package[0]: package[1] for package in packages}
    ask = "from importlib.metadata import version as of; print(of('torch'), of('deepspeed'))"
    torch_version, deepspeed = run(PEERS / "deepspeed/bin/python", "-c", ask).split()
    debian = re.findall(r"\d[\d.]+", run("mpirun.openmpi", "--version"))[0]
    processor = dict(
        re.findall(r"^(cpu family|model name)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    )
    return {
        "commit": run("git", "-C", SOURCE, "describe", "--always", "--dirty").strip(),
        "machine": f"{CORES} cores of {processor['model name']} of family {processor['cpu family']}",
        "peers": f"Intel MPI {versions['impi_rt']}, Open MPI {debian} and {versions['openmpi']}, "
        f"UCC {versions['ucc']}, MPICH {versions['mpich']}, torch {torch_version} and DeepSpeed {deepspeed}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, help="the JSON file to write")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    arguments = parser.parse_args()
    if not PEERS.exists():
        raise SystemExit(f"{PEERS} is missing; run `make benchmark`")

    facts, figures = describe_run(), defaultdict(list)
    for repeat in range(arguments.repeats):
        for part in arguments.only:
            print(f"{part}, {repeat + 1} of {arguments.repeats}", file=sys.stderr, flush=True)
            for name, value in PARTS[part]():
                figures[name].append(value)
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in (facts | figures).items()]
    arguments.file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
