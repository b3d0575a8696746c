"""Draws a scoreboard's bandwidth against row width, one panel for each kernel and type."""

import argparse
from collections import defaultdict
from pathlib import Path

import scores
from matplotlib import pyplot
from matplotlib.axes import Axes
from scores import Score

STYLES: dict[str, dict[str, object]] = {
    "floor": {"label": "Floor", "color": "0.55", "linestyle": "--"},
    "eager": {"label": "Eager PyTorch", "color": "#e69f00", "marker": "v"},
    "compile": {"label": "torch.compile", "color": "#009e73", "marker": "s"},
    "triton": {"label": "Triton", "color": "#cc79a7", "marker": "^"},
    "pto": {"label": "pto", "color": "#0072b2", "marker": "o", "linewidth": 2},
}
FEWEST_WIDTHS = 4
# Fewer rows are in the sweep to time a launch, and say nothing of bandwidth.
FEWEST_ROWS = 33


def find_curves(board: list[Score]) -> dict[tuple[str, str], list[Score]]:
    curves = defaultdict(list)
    for score in sorted(board, key=lambda score: score.shape[-1]):
        if len(score.shape) == 2 and score.shape[0] >= FEWEST_ROWS and score.layout == "dense":
            curves[score.kernel, score.type].append(score)
    return {key: curve for key, curve in curves.items() if len(curve) >= FEWEST_WIDTHS}


def draw_panel(axes: Axes, curve: list[Score]) -> None:
    widths = [score.shape[-1] for score in curve]
    for name, style in STYLES.items():
        if any(name in score.seconds for score in curve):
            rates = [score.work / score.seconds.get(name, float("nan")) / 1e9 for score in curve]
            axes.plot(widths, rates, markersize=3, **style)
    axes.set_title(f"{curve[0].kernel}, {curve[0].type}", fontsize=10)
    axes.set_xscale("log")
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)


def draw(board: list[Score], title: str, path: Path) -> None:
    curves = find_curves(board)
    kernels = list(dict.fromkeys(kernel for kernel, _ in curves))
    types = list(dict.fromkeys(element for _, element in curves))
    figure = pyplot.figure(figsize=(4.5 * len(types), 1.9 * len(kernels)), layout="constrained")
    panels = figure.subplots(len(kernels), len(types), sharex=True, squeeze=False)
    for (kernel, element), curve in curves.items():
        draw_panel(panels[kernels.index(kernel), types.index(element)], curve)
    lines, labels = panels[0, 0].get_legend_handles_labels()
    figure.legend(lines, labels, title=title, loc="outside upper center", ncols=len(labels))
    figure.supxlabel("Row width")
    figure.supylabel("GB/s of the bytes that must move")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("board", type=Path, help="a CSV file that scoreboard.py saved")
    parser.add_argument("picture", type=Path, help="the file to write, such as rows.png")
    parser.add_argument("--title", default="")
    arguments = parser.parse_args()
    draw(scores.load(arguments.board), arguments.title, arguments.picture)


if __name__ == "__main__":
    main()
