"""Errors over a site's floor."""

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from cellfix.csi.fixes import MISSED_M
from cellfix.csi.model import Score
from cellfix.formats.site.floor_plans import FloorPlan
from cellfix.site.frame import Floats
from cellfix.site.stations import Site

_RANGE_M = (0.03, 10.0)
_MOST_PANELS = 12


def floor_figure(site: Site, plan: FloorPlan, panels: list[tuple[tuple[Score, float], Floats]]) -> Figure:
    """A map [x, y] of errors for each case: the first, then the worst of the others. NaN is inside something solid."""
    panels = [panels[0], *sorted(panels[1:], key=lambda each: -each[0][0].cost)][:_MOST_PANELS]
    (west, south, _), (east, north, _) = site.area_min_m or (0, 0, 0), site.area_max_m or (1, 1, 1)
    columns, shape = min(3, len(panels)), np.clip((north - south) / max(east - west, 1e-3), 0.3, 1.5)
    rows = -(-len(panels) // columns)
    figure = Figure((4.4 * columns + 1, rows * (4 * shape + 0.8)), layout="constrained")
    colours = colormaps["viridis"].with_extremes(over="crimson", bad="lightgrey")
    for number, ((score, missed), error_m) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number)
        shown_m = np.where(error_m < MISSED_M, error_m.clip(*_RANGE_M), error_m).T
        image = axes.imshow(shown_m, colours, LogNorm(*_RANGE_M), origin="lower", extent=(west, east, south, north))
        axes.add_collection(LineCollection(plan.walls_m, colors="black", linewidths=0.8))
        for name, x_m, y_m, _ in plan.stations:
            lost = score.method == f"without {name}"
            axes.plot(
                x_m,
                y_m,
                "X" if lost else "^",
                color="orange" if lost else "white",
                markeredgecolor="black",
                clip_on=False,
            )
        figures = f"{score.figures}; {missed:.0%} with no fix"
        axes.set_title(f"{score.method}\n{figures}", fontsize=8, parse_math=False)
        axes.autoscale_view()
    label = "Horizontal error (m); red is no fix"
    figure.colorbar(image, ax=figure.axes, label=label, extend="max", shrink=0.7, format="%g")
    return figure
