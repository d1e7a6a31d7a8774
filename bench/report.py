"""Writes the figures and charts of the README and of docs/performance.md anew, from bench/run.json.

A figure stands between `<!-- NAME -->` and `<!-- end -->`.
Example: python bench/report.py .
"""

import argparse
import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean, median

import matplotlib
from matplotlib.figure import Figure

SOURCE = Path(__file__).resolve().parents[1]
RUN = json.loads((SOURCE / "bench/run.json").read_text())
SETTINGS = {
    "shm 2": "2 ranks, shared memory",
    "shm 4": "4 ranks, shared memory",
    "shm 8": "8 ranks, shared memory",
    "tcp 2": "2 ranks, TCP",
    "tcp 4": "4 ranks, TCP, broadcasts up to 8 KiB",
    "tcp 8": "8 ranks, TCP, broadcasts up to 8 KiB",
    "shareable 2": "2 ranks, shareable buffers, all-gather and all-to-all from 1 MiB",
}
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"


def below(prefix: str) -> list[str]:
    """The next parts of the names that begin so, in the order of the run."""
    names = (name.removeprefix(f"{prefix}/") for name in RUN if name.startswith(f"{prefix}/"))
    return list(dict.fromkeys(name.split("/")[0] for name in names))


def figure(name: str) -> float:
    return float(median(RUN[name]))


def ratio(prefix: str, over: str, under: str) -> float:
    """Within each repeat, since the machine's speed changes between them."""
    return float(
        median(a / b for a, b in zip(RUN[f"{prefix}/{over}"], RUN[f"{prefix}/{under}"], strict=True))
    )


def over_best(setting: str) -> dict[tuple[str, int], float]:
    cells = {}
    for operation in below(f"mpi/{setting}"):
        for size in below(f"mpi/{setting}/{operation}"):
            cell = f"mpi/{setting}/{operation}/{size}"
            if not setting.startswith("shareable") or int(size) >= 1 << 20:
                cells[operation, int(size)] = min(figure(f"{cell}/{library}") for library in below(cell))
    return cells


def spell(size: int | str) -> str:
    power = (int(size).bit_length() - 1) // 10
    return f"{int(size) >> 10 * power} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = ([number(cell) if isinstance(cell, float) else str(cell) for cell in row] for row in rows)
    lines = [f"| {' | '.join(row)} |" for row in (headings, *cells)]
    return "\n".join(["", "", lines[0], "|---|" + "--:|" * (len(headings) - 1), *lines[1:], "", ""])


def mpi_table() -> str:
    def row(setting: str) -> list[str | float]:
        cells = over_best(setting)
        losses = [f"{name} of {spell(size)}" for (name, size), value in cells.items() if round(value, 2) < 1]
        return [
            SETTINGS[setting],
            geometric_mean(cells.values()),
            min(cells.values()),
            ", ".join(losses) or "none",
        ]

    return table(
        ["Speed-up over the best", "Geometric mean", "Worst cell", "Cells that lose"], map(row, SETTINGS)
    )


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
    def listed(name: str, form: str) -> str:
        return ", ".join(form.format(value) for value in RUN[f"selection/{name}"])

    rows = (
        [
            title,
            listed(f"{name}/worst", "{:.2f}"),
            listed(f"{name}/error", "{:.0f}%"),
            listed(f"{name}/far", "{:.0f}%"),
        ]
        for title, name in (("Built-in costs", "no table"), ("A table from the run before", "table"))
    )
    return table(
        ["In each repeat", "Worst choice over the best", "The simulator's median error", "Far cores"], rows
    )


def slowest_over_fp32(*kinds: str) -> str:
    sizes = below("types/float")
    return f"{max(ratio('types', f'{kind}/{size}', f'float/{size}') for kind in kinds for size in sizes):.1f}"


def mean_for(operation: str | None) -> str:
    cells = over_best("shm 2").items()
    return f"{geometric_mean(value for (name, _), value in cells if operation in (None, name)):.1f}"


TEXTS: dict[str, Callable[[], str]] = {
    "commit": lambda: RUN["commit"],
    "machine": lambda: RUN["machine"],
    "peers": lambda: RUN["peers"],
    "mean": lambda: mean_for(None),
    "all-reduce mean": lambda: mean_for("all_reduce"),
    "mpi": mpi_table,
    "sums": sums_table,
    "calls": calls_table,
    "training": training_table,
    "experts": experts_table,
    "selection": selection_table,
    "16 bits": lambda: slowest_over_fp32("bfloat16", "half"),
    "fp8": lambda: slowest_over_fp32("f8e4m3", "f8e5m2"),
    "instructions": lambda: f"{figure('instructions/all_reduce/count'):.0f}",
    "nccl": lambda: f"{figure('nccl/8/more'):.1f}",
    "startup": lambda: f"{figure('startup'):.0f}",
}


def draw_bars(
    picture: Figure, title: str, series: dict[str, dict[int, float]], *, is_logarithmic: bool
) -> None:
    axes, width = picture.subplots(), 0.84 / len(series)
    for index, ((name, ratios), colour) in enumerate(zip(series.items(), COLOURS, strict=False)):
        places = [place + (index - (len(series) - 1) / 2) * width for place in range(len(ratios))]
        # Bars start at a tie, so that a loss hangs below the line.
        heights = [value - 1 for value in ratios.values()]
        bars = axes.bar(places, heights, width, bottom=1, label=name, color=colour)
        labels = [f"{value:.{0 if value >= 10 else 1}f}" for value in ratios.values()]
        axes.bar_label(bars, labels, fontsize=7, padding=2)
        axes.set_xticks(range(len(ratios)), map(spell, ratios))
    axes.set_yscale("log" if is_logarithmic else "linear")
    axes.axhline(1, color="black", linewidth=0.8)
    axes.yaxis.set_major_formatter("{x:g}x")
    axes.use_sticky_edges = False
    axes.margins(y=0.1)
    axes.set_ylabel("The peer's time over Tutti's")
    axes.set_title(f"{title}\n2 ranks on {RUN['machine']}", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)


def draw(folder: Path) -> None:
    cells = over_best("shm 2")
    on_mpi = {name: {size: cells[each, size] for each, size in cells if each == name} for name, _ in cells}
    on_torch = {
        peer: {int(size): ratio(f"all_reduce/{size}", peer, "Tutti") for size in below("all_reduce")}
        for peer in ("Gloo", "DeepSpeed")
    }
    # The same run then gives the same files.
    matplotlib.rcParams.update({"svg.hashsalt": "tutti", "svg.fonttype": "none"})
    for file, title, series in (
        ("mpi.svg", "Over the fastest of five MPI libraries in each cell", on_mpi),
        ("torch.svg", "dist.all_reduce on Tutti, over Gloo and over DeepSpeed's own operator", on_torch),
    ):
        picture = Figure(figsize=(9, 3.8), layout="constrained")
        draw_bars(picture, title, series, is_logarithmic=series is on_torch)
        picture.savefig(folder / file, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="where README.md and docs are written")
    folder = parser.parse_args().folder
    (folder / "docs").mkdir(exist_ok=True)
    for page in ("README.md", "docs/performance.md"):
        text = re.sub(
            r"(<!-- ([\w -]+) -->).*?(<!-- end -->)",
            lambda found: f"{found[1]}{TEXTS[found[2]]()}{found[3]}",
            (SOURCE / page).read_text(),
            flags=re.DOTALL,
        )
        (folder / page).write_text(text)
    draw(folder / "docs")


if __name__ == "__main__":
    main()
