"""Draws the README's chart from the stored runs in bench/runs.

Example: python bench/chart.py docs/all_reduce.svg
"""

import argparse
import re
import statistics
from collections import defaultdict
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

RUNS = Path(__file__).parent / "runs"
# A row's size, and the speed-up after the two times.
MPI_ROW = r"all_reduce +(\d+) +[\d.]+ +[\d.]+ +([\d.]+)"
GLOO_ROW = r" +(\d+) +[\d.]+ +[\d.]+ +([\d.]+) .*"
PEERS = [
    ("Gloo, through PyTorch", "gloo.txt", GLOO_ROW, "#d55e00"),
    ("Open MPI", "open_mpi.txt", MPI_ROW, "#0072b2"),
    ("Intel MPI", "intel_mpi.txt", MPI_ROW, "#009e73"),
]


def speed_ups(file: str, row: str) -> dict[int, float]:
    """The median over the file's runs, by bytes."""
    found = defaultdict(list)
    for size, ratio in re.findall(f"^{row}$", (RUNS / file).read_text(), re.MULTILINE):
        found[int(size)].append(float(ratio))
    if not found:
        raise SystemExit(f"{RUNS / file} has no all-reduce in it; see docs/performance.md for the commands")
    return {size: statistics.median(ratios) for size, ratios in sorted(found.items())}


def spell(size: int) -> str:
    power = (size.bit_length() - 1) // 10
    return f"{size >> 10 * power} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def draw() -> Figure:
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    axes = figure.subplots()
    width = 0.84 / len(PEERS)
    for index, (name, file, row, colour) in enumerate(PEERS):
        ratios = speed_ups(file, row)
        places = [place + (index - 1) * width for place in range(len(ratios))]
        # Bars start at a tie, so that a loss would hang below the line.
        bars = axes.bar(
            places, [ratio - 1 for ratio in ratios.values()], width, bottom=1, label=name, color=colour
        )
        labels = [f"{ratio:.{0 if ratio >= 10 else 1}f}" for ratio in ratios.values()]
        axes.bar_label(bars, labels, fontsize=8, padding=2)
        axes.set_xticks(range(len(ratios)), map(spell, ratios))
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}x")
    axes.margins(y=0.12)
    axes.set_ylabel("The peer's time over Tutti's")
    machine = (RUNS / "machine.txt").read_text().strip()
    axes.set_title(f"How many times faster Tutti's fp32 all-reduce is\n2 ranks on {machine}", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("picture", type=Path, help="the file to write, SVG or PNG")
    picture = parser.parse_args().picture
    # The same runs then give the same file.
    matplotlib.rcParams.update({"svg.hashsalt": "tutti", "svg.fonttype": "none"})
    draw().savefig(picture, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
