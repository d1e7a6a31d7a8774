"""Draws the charts of the stored run."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .stored import RUN, below, over_best, ratio, spell

COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"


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
        ("mpi.svg", "Speed-up over the fastest of five MPI libraries at each size", on_mpi),
        ("torch.svg", "dist.all_reduce on Tutti, over Gloo and over DeepSpeed's own operator", on_torch),
    ):
        picture = Figure(figsize=(9, 3.8), layout="constrained")
        draw_bars(picture, title, series, is_logarithmic=series is on_torch)
        picture.savefig(folder / file, metadata={"Date": None, "Creator": None})
