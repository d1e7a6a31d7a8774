"""The tables and figures of the pages, by the names that mark their places."""

from collections.abc import Callable, Iterable, Sequence
from itertools import starmap
from statistics import geometric_mean

from .stored import RUN, below, figure, over_best, ratio, spell

SETTINGS = {
    "shm 2": "2 ranks, shared memory",
    "shm 4": "4 ranks, shared memory",
    "shm 8": "8 ranks, shared memory",
    "tcp 2": "2 ranks, TCP",
    "tcp 4": "4 ranks, TCP, broadcasts up to 8 KiB",
    "tcp 8": "8 ranks, TCP, broadcasts up to 8 KiB",
    "shareable 2": "2 ranks, shareable buffers, all-gather and all-to-all from 1 MiB",
}


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = ([number(cell) if isinstance(cell, float) else str(cell) for cell in row] for row in rows)
    lines = [f"| {' | '.join(row)} |" for row in (headings, *cells)]
    return "\n".join(["", "", lines[0], "|---|" + "--:|" * (len(headings) - 1), *lines[1:], "", ""])


def losses(cases: dict[tuple[str, int], float]) -> dict[tuple[str, int], float]:
    return {case: value for case, value in cases.items() if round(value, 2) < 1}


def summary_table(title: str, settings: dict[str, dict[tuple[str, int], float]]) -> str:
    def row(name: str, cases: dict[tuple[str, int], float]) -> list[str | float]:
        lost = ", ".join(f"`{call}` {spell(size)}" for call, size in losses(cases))
        return [name, geometric_mean(cases.values()), min(cases.values()), lost or "none"]

    return table([title, "Geometric mean", "Worst case", "Losses"], starmap(row, settings.items()))


def by_call_and_size(prefix: str) -> dict[tuple[str, int], float]:
    return {
        (call, int(size)): figure(f"{prefix}/{call}/{size}")
        for call in below(prefix)
        for size in below(f"{prefix}/{call}")
    }


def mpi_table() -> str:
    return summary_table("Speed-up", {title: over_best(name) for name, title in SETTINGS.items()})


def count_of_mpi_losses() -> str:
    settings = [over_best(name) for name in SETTINGS]
    return f"{sum(len(losses(cases)) for cases in settings)} of {sum(map(len, settings))}"


def worst_mpi_loss() -> str:
    value, name, (call, size) = min(
        (value, name, case) for name in SETTINGS for case, value in over_best(name).items()
    )
    link, ranks = name.split()
    where = f"{ranks} ranks over {'TCP' if link == 'tcp' else 'shared memory'}"
    return f"`{call}` of {spell(size)} on {where}, at {value:.2f} times MPI's speed"


def preloaded_table() -> str:
    return summary_table(
        "Speed-up over", {name: by_call_and_size(f"preloaded/{name}") for name in below("preloaded")}
    )


def sizes_table(title: str, prefix: str, rows: dict[str, str], sizes: Sequence[int]) -> str:
    cells = ([name, *(figure(f"{prefix}/{key}/{size}") for size in sizes)] for key, name in rows.items())
    return table([title, *map(spell, sizes)], cells)


def jax_table() -> str:
    return sizes_table(
        "Speed-up", "jax", {name: f"`{name}`" for name in below("jax")}, [8, 64 << 10, 16 << 20]
    )


def networks_table() -> str:
    rows = {"links": "Two links of 1 Gbit/s", "tls": "TLS", "fabric": "libfabric's `tcp` provider"}
    return sizes_table("Speed", "networks", rows, [8, 64 << 10, 1 << 20, 16 << 20])


def threads_table() -> str:
    rows = {"combine": "`tutti_reduce_local`", "reduce": "A reduce whose peer sleeps"}
    return sizes_table("Speed-up", "threads", rows, [8, 4 << 20, 64 << 20])


def busy_table() -> str:
    settings = {
        "shm/core/1x2 0": "Idle machine",
        "shm/core/1x2 1": "One busy process",
        "shm/core/1x2 2": "Two busy processes",
        "shm/core/2x2 0": "A second job",
        "tcp/core/1x2 1": "One busy process, TCP",
        "shm/core/1x8 2": "Two busy processes, 8 ranks",
    }
    steps = below("busy/shm/core/1x2 0")
    rows = ([title, *(figure(f"busy/{name}/{step}") for step in steps)] for name, title in settings.items())
    return table(["Speed-up", *(f"{step} µs" for step in steps)], rows)


def layouts_table() -> str:
    calls = below("layouts/2/1024")

    def worst(hosts: str, call: str) -> float:
        return max(figure(f"layouts/{hosts}/{size}/{call}") for size in below(f"layouts/{hosts}"))

    settings = {"2": "2 ranks", "4": "4 ranks", "1+1": "2 hosts"}
    rows = ([title, *(worst(hosts, call) for call in calls)] for hosts, title in settings.items())
    return table(["Worst ratio", *calls], rows)


def largest_size_that_deepspeed_wins() -> str:
    sizes = [size for size in below("all_reduce") if ratio(f"all_reduce/{size}", "DeepSpeed", "Tutti") < 1]
    return spell(sizes[-1])


def most_for_planning(unit: str) -> str:
    names = (name for name in RUN if name.startswith("planning/") and name.endswith(unit))
    return f"{max(map(figure, names)):.0f} {unit}"


def sums_table() -> str:
    def row(size: str) -> list[str | float]:
        times = (
            figure(f"all_reduce/{size}/{name}") for name in ("Gloo", "DeepSpeed", "Tutti", "tutticcl", "C")
        )
        return [spell(size), *times]

    headings = ["All-reduce, µs", "Gloo", "DeepSpeed", "Tutti through torch", "through `tutticcl`", "from C"]
    return table(headings, map(row, below("all_reduce")))


def calls_table() -> str:
    ways = below("calls")
    times = [
        [title, *(figure(f"calls/{way}/{name}") for way in ways)]
        for title, name in (("Tutti", "Tutti"), ("torch alone", "alone"))
    ]
    return table(["1 KiB, µs", *ways], times)


def training_table() -> str:
    def row(method: str) -> list[str | float]:
        name = f"training/{method}"
        times = (figure(f"{name}/{backend}") for backend in ("Gloo", "Tutti", "alone"))
        return [method, *times, ratio(name, "Gloo", "Tutti"), ratio(name, "Gloo", "alone")]

    headings = ["A step, ms", "Gloo", "Tutti", "No communication", "Speed-up", "Its limit"]
    return table(headings, map(row, below("training")))


def experts_table() -> str:
    names = "time", "plain", "smart", "presum"
    rows = ([tokens, *(figure(f"experts/{tokens}/{name}") for name in names)] for tokens in below("experts"))
    return table(["Tokens on each rank", "µs", "Over plain", "Over smart", "Over smart, with `presum`"], rows)


def selection_table() -> str:
    def spread(name: str, form: str) -> str:
        return " to ".join(form.format(end(RUN[f"selection/{name}"])) for end in (min, max))

    rows = (
        [title, spread(f"{name}/worst", "{:.2f}"), spread(f"{name}/error", "{:.0f}%")]
        for title, name in (("Built-in costs", "no table"), ("A tuning table", "table"))
    )
    return table(["Choosing by", "Worst choice over the best", "The simulator's median error"], rows)


def slowest_over_fp32(*kinds: str) -> str:
    sizes = below("types/float")
    return f"{max(ratio('types', f'{kind}/{size}', f'float/{size}') for kind in kinds for size in sizes):.1f}"


TEXTS: dict[str, Callable[[], str]] = {
    "commit": lambda: RUN["commit"],
    "machine": lambda: RUN["machine"],
    "peers": lambda: RUN["peers"],
    "mean": lambda: f"{geometric_mean(over_best('shm 2').values()):.1f}",
    "mpi losses": count_of_mpi_losses,
    "worst loss": worst_mpi_loss,
    "DDP": lambda: f"{ratio('training/DDP', 'Gloo', 'Tutti'):.1f}",
    "FSDP2": lambda: f"{ratio('training/FSDP2', 'Gloo', 'Tutti'):.1f}",
    "DeepSpeed wins": largest_size_that_deepspeed_wins,
    "mpi": mpi_table,
    "sums": sums_table,
    "calls": calls_table,
    "training": training_table,
    "layouts": layouts_table,
    "recovery": lambda: f"{figure('recovery/Tutti/median'):.2f}",
    "restart": lambda: f"{figure('recovery/torchrun/median'):.1f}",
    "preloaded": preloaded_table,
    "jax": jax_table,
    "experts": experts_table,
    "networks": networks_table,
    "busy": busy_table,
    "threads": threads_table,
    "planning": lambda: f"{most_for_planning('ms')} and {most_for_planning('MiB')}",
    "proof": lambda: f"{figure('proof'):.0f}",
    "saxpy": lambda: f"{figure('kernels/saxpy'):.1f}",
    "strides": lambda: f"{figure('kernels/strides'):.0f}",
    "barriers": lambda: f"{figure('kernels/barriers'):,.0f}",
    "selection": selection_table,
    "16 bits": lambda: slowest_over_fp32("bfloat16", "half"),
    "fp8": lambda: slowest_over_fp32("f8e4m3", "f8e5m2"),
    "instructions": lambda: f"{figure('instructions/all_reduce/count'):.0f}",
    "nccl": lambda: f"{figure('nccl/8/more'):.1f}",
    "startup": lambda: f"{figure('startup'):.0f}",
}
