"""Still pictures, drawn with Matplotlib."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from cellfix.errors import InputError
from cellfix.maps.protractor import Comparison
from cellfix.site.buildings import Buildings
from cellfix.site.cells import Cells
from cellfix.site.frame import LocalFrame
from cellfix.storage import PathLike, replacing
from cellfix.tracking.fixes import Fixes

_MOST_PANELS = 15


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write PNG, SVG or PDF, by the extension."""
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{path}: a picture's name must end in .png, .svg or .pdf")
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=90, metadata={"Title": "cellfix figure"})  # by which it is known as ours


def comparison_figure(comparison: Comparison) -> Figure:
    """The beams by angle of the pool and the first gNBs (mm-NOLOC Fig. 5), and the divergences (Fig. 6)."""
    names = [name.replace("$", r"\$") for name in comparison.names]
    shown = min(len(names), _MOST_PANELS)
    figure = Figure((13, 3.3 * (shown // 3 + 1)), layout="constrained")
    colours = np.concatenate([colormaps[name](range(20)) for name in ("tab20", "tab20b", "tab20c", "tab20")])
    width_deg = 0.85 * np.diff(comparison.angles_deg).min(initial=10)
    for number in range(shown):
        axes, shares = figure.add_subplot(shown // 3 + 1, 3, number + 1), np.nan_to_num(comparison.shares[number])
        below = shares.cumsum(1) - shares
        angle, ssb = np.nonzero(shares)
        axes.bar(comparison.angles_deg[angle], shares[angle, ssb], width_deg, below[angle, ssb], color=colours[ssb])
        for at, beam in np.argwhere(shares > 0.15):
            middle = below[at, beam] + shares[at, beam] / 2
            axes.text(comparison.angles_deg[at], middle, str(beam), ha="center", va="center", size=7)
        axes.set(title=names[number], xlabel="angle (°)", ylabel="share of each SSB index", ylim=(0, 1))
    axes = figure.add_subplot(shown // 3 + 1, 3, shown + 1)
    figure.colorbar(axes.imshow(comparison.divergence, vmin=0, vmax=0.5, cmap="Blues"))
    for (row, column), value in np.ndenumerate(comparison.divergence if len(names) < 10 else np.empty((0, 0))):
        axes.text(column, row, f"{abs(value):.2f}", ha="center", va="center", size=7)
    axes.set_xticks(range(len(names)), names, rotation=90)
    axes.set(title="Jensen-Shannon divergence", yticks=range(len(names)), yticklabels=names)
    return figure


def draw_tracks(
    axes: Axes, truth: Fixes, tracks: Mapping[str, pl.DataFrame | Fixes], cells: Cells, buildings: Buildings | None
) -> None:
    """One device's tracks over its truth, in metres from its start."""
    frame = LocalFrame(truth.lat[0], truth.lon[0])
    if buildings is not None:
        rings = [np.array(footprint.exterior.coords) for footprint in buildings.footprints]
        outlines = [np.stack(frame.to_local(ring[:, 1], ring[:, 0]), axis=-1) for ring in rings]
        axes.add_collection(PolyCollection(outlines, color="0.9"))
    for label, track in tracks.items():
        lat, lon = (track.lat, track.lon) if isinstance(track, Fixes) else (track["lat"], track["lon"])
        axes.plot(*frame.to_local(lat, lon), label=label, linewidth=1.1)
    path_m = np.array(frame.to_local(truth.lat, truth.lon))
    axes.plot(*path_m, "k--", label="truth", linewidth=1)
    axes.plot(*frame.to_local(cells.lat, cells.lon), "k^", label="gNB")
    centre_m, half_m = (path_m.max(1) + path_m.min(1)) / 2, np.ptp(path_m, axis=1).max() / 2 + 35
    x_m, y_m = (centre_m[:, None] + [-half_m, half_m]).tolist()
    axes.set(xlim=x_m, ylim=y_m, aspect="equal", xlabel="east (m)", ylabel="north (m)")
    axes.legend(fontsize=8)


def draw_error_cdfs(axes: Axes, errors_m: Mapping[str, ArrayLike], widest_m: float = 30) -> None:
    """The share of moments within each error."""
    shares = np.linspace(0, 1, 400)
    for label, error_m in errors_m.items():
        axes.plot(np.quantile(np.nan_to_num(np.asarray(error_m, float), nan=1e6), shares), shares, label=label)
    axes.set(xlim=(0, widest_m), ylim=(0, 1), xlabel="error (m)", ylabel="share of moments")
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8, loc="lower right")
