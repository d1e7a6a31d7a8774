"""The parts of the stored run. Each runs benchmarks, and reads their figures from what they print."""

import functools
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from . import SOURCE
from .launch import BIN, CORES, PEERS, on_ranks, run, under_mpich, under_open_mpi

LIBRARIES = "Intel MPI", "Open MPI 4", "Open MPI 5", "UCC", "MPICH"

Figures = Iterator[tuple[str, float]]
"""Each has a name whose parts are joined by slashes."""


def rows_in(text: str, pattern: str) -> list[list[str]]:
    rows = [line.split() for line in text.splitlines() if re.match(pattern, line.strip())]
    if not rows:
        raise SystemExit(f"{text}no line above begins with {pattern}")
    return rows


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
    for size, _, kind, _, _, microseconds, *_ in rows_in(
        run(BIN / "tutti", "bench", "all_reduce", *flags), r"\d+ .* (b?float|half|f8)"
    ):
        yield f"types/{kind}/{size}", float(microseconds)
    yield from columns("instructions", rows_in(run(BIN / "instructions"), r"\w+ +\d+$"), "count")
    yield from columns("nccl", rows_in(on_ranks(2, BIN / "through_nccl", 8), r"\d"), "", "", "more")
    yield "startup", float(rows_in(on_ranks(8, BIN / "startup"), r"\d")[0][3])


def preloaded() -> Figures:
    command, variables = under_open_mpi("Open MPI 4", 2, is_tcp=False)
    mpich = "mpirun.mpich", "-launcher", "fork", "-iface", "lo", "-bind-to", "core", "-np", 2
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "preloaded_mpi")
        for library, suffix, launcher in (("Open MPI", "openmpi", command), ("MPICH", "mpich", mpich)):
            run(f"mpicxx.{suffix}", "-std=c++20", "-O2", SOURCE / "bench/preloaded_mpi.cpp", "-o", program)
            text = run(*launcher, BIN / "tutti", "mpi", "--", program, **variables, UCX_TLS="self,sm")
            sizes = rows_in(text, "MPI's time")[0][4:]
            yield from columns(f"preloaded/{library}", rows_in(text, r"[A-Z]\w+ +\d"), *sizes)


def jax() -> Figures:
    text = on_ranks(2, sys.executable, SOURCE / "bench/jax_versus_gloo.py", JAX_PLATFORMS="cpu")
    for call, size, _, _, gain, _ in rows_in(text, r"\w+( +[\d.]+){5}$"):
        yield f"jax/{call}/{size}", float(gain)


def layouts() -> Figures:
    script = sys.executable, SOURCE / "bench/versus_gloo.py", "layouts"
    calls = "", "blocking", "async", "reduce", "broadcast", "tutticcl", "mixed"
    for hosts in ("2", "4", "1+1"):
        flags = ("--hosts", hosts) if "+" in hosts else ("-n", hosts)
        text = run(BIN / "tutti", "run", *flags, "--", *script, "--turns", 15)
        yield from columns(f"layouts/{hosts}", rows_in(text, r"\d+ +\d"), *calls)


def recovery() -> Figures:
    text = run(sys.executable, SOURCE / "bench/recovery.py", "restart", "--count", 5)
    for name, typical, worst in re.findall(
        r"^(\w+).*: median ([\d.]+) s, worst ([\d.]+) s", text, re.MULTILINE
    ):
        yield f"recovery/{name}/median", float(typical)
        yield f"recovery/{name}/worst", float(worst)


def networks() -> Figures:
    program, links = BIN / "settings_in_turns", SOURCE / "bench/two-links"
    one_link = "TUTTI_SOCKET_IFNAME=wire"
    loopback = BIN / "tutti", "run", "--hosts", "1+1", "--"
    for name, command in {
        "links": (links, "1gbit", "1gbit", program, one_link, f"{one_link},spare"),
        "tls": (*loopback, program, "TUTTI_TLS=off", "TUTTI_TLS=secret"),
        "fabric": (*loopback, program, "TUTTI_TRANSPORT=tcp", "TUTTI_TRANSPORT=fabric"),
    }.items():
        for size, *_, gain in rows_in(run(*command, FI_PROVIDER="tcp"), r"\d+ B "):
            yield f"networks/{name}/{size}", float(gain.removesuffix("x"))


def threads() -> Figures:
    for call, size, *_, gain in rows_in(run(BIN / "threads"), r"\w+ +\d+ B "):
        yield f"threads/{call}/{size}", float(gain.removesuffix("x"))


def busy() -> Figures:
    _, variables = under_open_mpi("Open MPI 4", 2, is_tcp=False)
    text = run(SOURCE / "bench/busy-machine", BIN / "busy_machine", **variables)
    parts = re.split(r"^(\w+), bound to (core|none)\S*, (\d) x (\d) ranks$", text, flags=re.MULTILINE)[1:]
    for start in range(0, len(parts), 5):
        link, binding, jobs, ranks, rows = parts[start : start + 5]
        for hogs, step, _, _, gain in rows_in(rows, r"\d+ +\d"):
            yield f"busy/{link}/{binding}/{jobs}x{ranks} {hogs}/{step}", float(gain)


def scale() -> Figures:
    text = run(BIN / "planning", "64x256", "2048x8", "16384x1")
    for hosts, collective, milliseconds, _, mebibytes, _ in rows_in(text, r"\d+x\d+ "):
        yield f"planning/{hosts}/{collective}/ms", float(milliseconds)
        yield f"planning/{hosts}/{collective}/MiB", float(mebibytes)
    start = time.monotonic()
    run(BIN / "tutti", "check", "all_reduce", "--hosts", "16384x1", "--size", "1M")
    yield "proof", round(time.monotonic() - start, 1)


def kernels() -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "kernels"), SOURCE / "bench/cpu_kernels.cu"
        run(BIN.parent / "lib/tutti/compat/bin/nvcc", "-O2", source, "-o", program)
        ratios = re.findall(r"ratio ([\d.]+)", run(program))
    for name, ratio in zip(("saxpy", "strides", "barriers"), ratios, strict=True):
        yield f"kernels/{name}", float(ratio)


REPEATED = mpi, torch, experts, selection, preloaded, networks, threads, kernels, others
ONCE = jax, layouts, recovery, busy, scale
"""These take minutes, and each of their figures is already the result of many turns."""
