"""Draws each chain's speed against its best peer's."""

from pathlib import Path

import numpy as np

from .measure import Times
from .peers import OURS
from .report import speedups

COLOURS = {"strict": "#2a6fb0", "fast": "#e08a1e"}
BAR_HEIGHT = 0.38


def draw(panels: dict[str, Times], path: Path) -> None:
    """One panel for each title."""
    import matplotlib
    from matplotlib.figure import Figure

    chains = list(next(iter(panels.values())))
    matplotlib.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "chart"})
    figure = Figure((8.5, 1.1 + 0.33 * len(chains)), layout="constrained")
    (row,) = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)
    for axes, (title, times) in zip(row, panels.items(), strict=True):
        for index, mode in enumerate(OURS):
            ratios = [speedups(times[chain])[mode] for chain in chains]
            places = np.arange(len(chains)) + (index - 0.5) * BAR_HEIGHT
            bars = axes.barh(places, ratios, BAR_HEIGHT, color=COLOURS[mode], label=mode)
            axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7)
        axes.axvline(1, color="#444444", linewidth=0.8, zorder=0)
        axes.set_title(title)
        axes.margins(x=0.1, y=0.01)
        axes.spines[["top", "right"]].set_visible(False)
    row[0].set_yticks(range(len(chains)), chains)
    row[0].invert_yaxis()
    row[-1].legend(loc="upper right", frameon=False)
    figure.supxlabel("Times as fast as the best peer of each chain", fontsize=9)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
