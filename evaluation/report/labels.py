"""Puts a label by each point of a chart, where it covers no other label or point."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

_DISTANCES = (7, 16, 28, 44, 64, 90, 120)
_ANGLES = (150, 30, -30, -150, 90, -90, 0, 180, 60, 120, -60, -120)
_POINT = 5


def place(axes: Axes, points: Sequence[tuple[float, float, str, bool]]) -> None:
    """Each is x, y, text, and whether it matters more. Call it once the axes' limits and size are final."""
    spots = axes.transData.transform([(x, y) for x, y, _, _ in points])
    scale = axes.figure.dpi / 72
    taken = [Bbox([spot - _POINT * scale, spot + _POINT * scale]) for spot in spots]
    for at in sorted(range(len(points)), key=lambda at: not points[at][3]):
        x, y, text, strong = points[at]
        style = {"fontsize": 9 if strong else 8, "fontweight": "bold" if strong else "normal"}
        probe = axes.text(x, y, text, fontdict=style)
        size = np.array(probe.get_window_extent().size) + 3 * scale
        probe.remove()
        for distance, angle in ((distance, math.radians(angle)) for distance in _DISTANCES for angle in _ANGLES):
            way = np.array([math.cos(angle), math.sin(angle)])
            centre = spots[at] + way * distance * scale + np.sign(way.round(3)) * size / 2
            box = Bbox([centre - size / 2, centre + size / 2])
            if all(axes.bbox.contains(*corner) for corner in box.corners()) and not box.count_overlaps(taken):
                taken.append(box)
                leader = {"arrowstyle": "-", "color": "#9aa3ad", "linewidth": 0.6, "shrinkA": 0, "shrinkB": 3}
                axes.annotate(
                    text,
                    (x, y),
                    tuple((centre - spots[at]) / scale),
                    textcoords="offset points",
                    ha="center",
                    va="center",
                    color="#16202a" if strong else "#4a5560",
                    arrowprops=leader if distance > _DISTANCES[0] else None,
                    fontsize=style["fontsize"],
                    fontweight=style["fontweight"],
                )
                break
