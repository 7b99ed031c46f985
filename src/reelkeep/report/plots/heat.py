"""A heat map of percentages."""

import numpy as np
from matplotlib.axes import Axes

from reelkeep.core.arrays import Floats


def draw_heat(axes: Axes, percent: Floats, numbers: bool) -> None:
    """Draw a heat map with `numbers` in its cells, or else with a colour bar.

    Rows and columns are numbered from 1, and NaN cells are blank.
    """
    rows, columns = percent.shape
    edges = np.arange(columns + 1) + 0.5, np.arange(rows + 1) + 0.5
    mesh = axes.pcolor(*edges, np.ma.masked_invalid(percent), cmap="Blues", vmin=0, vmax=100)
    mesh.set(edgecolor="white", linewidth=0.5)
    axes.set(xlim=(0.5, columns + 0.5), ylim=(rows + 0.5, 0.5))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    if not numbers:
        scale = axes.figure.colorbar(mesh, ax=axes, ticks=[0, 50, 100], format="%d%%", aspect=30)
        scale.ax.spines[:].set_visible(False)
        return
    for row, column in np.argwhere(~np.isnan(percent)):
        value = percent[row, column]
        axes.text(
            column + 1,
            row + 1,
            f"{value:.0f}",
            color="white" if value > 60 else "black",
            size=9 if columns <= 8 else 7,
            ha="center",
            va="center",
            in_layout=False,
        )
