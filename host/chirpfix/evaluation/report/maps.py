"""Maps of the surveyed ground. They take points in metres on a Plane."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from chirpfix.core.geometry import Plane, Points
from chirpfix.evaluation.report.charts import WIDTH, as_svg, label, panels
from chirpfix.peers import CleanedKMeans

_FEW_SPOTS = 60
_CLUSTERS_SHOWN = 6


@as_svg
def error_map(
    plane: Plane, truth: Points, found: Points, errors: NDArray[Any], places: NDArray[Any]
) -> Figure:
    """The mean error at each spot. A few spots also get their names, and a line to their mean estimate."""
    figure, axes, (truth, found) = _map(plane, truth, found)
    spots, first, spot, counts = np.unique(truth, True, True, True, axis=0)
    means = np.bincount(spot, errors) / counts
    few = len(spots) <= _FEW_SPOTS
    if few:
        ends = np.column_stack([np.bincount(spot, axis) / counts for axis in found.T])
        axes.add_collection(LineCollection(list(np.stack([spots, ends], 1)), color="#555", lw=1, zorder=0))
        axes.margins(0.1)
        for at, place in zip(spots, places[first], strict=True):
            axes.annotate(label(place), at, (0, 9), textcoords="offset points", ha="center", size=8)
    dots = _dots(
        axes,
        spots,
        c=means,
        s=150 if few else 9,
        cmap="viridis_r",
        vmin=0,
        vmax=np.quantile(means, 0.95) or 1,
    )
    figure.colorbar(dots, label="Mean error, m", shrink=0.7, extend="max")
    return figure


@as_svg
def cluster_map(plane: Plane, points: Points, clusters: CleanedKMeans) -> Figure:
    figure, axes, (points,) = _map(plane, points)
    outlier = clusters.outlier_
    colours = clusters.cluster_[~outlier] % 20
    _dots(axes, points[outlier], c="#222", s=9, marker="x", lw=0.5)
    _dots(axes, points[~outlier], c=colours, cmap="tab20", s=9)
    return figure


@as_svg
def single_clusters(points: Points, clusters: CleanedKMeans) -> Figure:
    """Those whose outliers lie furthest out in all, drawn as the outdoor paper does."""
    outliers = np.bincount(clusters.cluster_, clusters.outlier_)
    scatter = np.bincount(clusters.cluster_, clusters.outlier_ * clusters.from_centre_m_)
    shown = np.argsort(-scatter, kind="stable")[: min(_CLUSTERS_SHOWN, np.count_nonzero(outliers))]
    figure, all_axes = panels(len(shown), 2.5)
    for axes, cluster in zip(all_axes, shown, strict=True):
        member = clusters.cluster_ == cluster
        _dots(axes, points, c="#d5d5d5", s=4)
        edges = np.where(clusters.outlier_[member], "#d7191c", "none")
        away = clusters.from_centre_m_[member]
        dots = _dots(axes, points[member], c=away, s=16, vmin=0, edgecolors=edges, lw=0.6)
        axes.plot(*points[member].mean(axis=0), "+", color="#d7191c", ms=14, mew=1.5)
        middle = (points[member].min(axis=0) + points[member].max(axis=0)) / 2
        east, north = np.add.outer(middle, np.array([-0.55, 0.55]) * np.ptp(points[member], axis=0).max())
        axes.set(xlim=east, ylim=north, xticks=[], yticks=[])
        axes.set(title=f"{outliers[cluster]:.0f} outliers of {member.sum()}", aspect="equal")
        axes.spines[:].set(visible=True, color="#bbb")
        figure.colorbar(dots, shrink=0.8, format="{x:,.0f} m")
    return figure


def _map(plane: Plane, *layers: Points) -> tuple[Figure, Axes, list[Points]]:
    """Axes in the survey's own coordinates, so that a spot can be found again, and `layers` in them."""
    east, north = np.ptp(layers[0], axis=0) + 1
    figure = Figure((WIDTH, float(np.clip(0.85 * WIDTH * north / east, 3, 7))))
    x_label, y_label = ("Longitude", "Latitude") if plane.geographic else ("x, m", "y, m")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.set_aspect(plane.metres_per_unit[1] / plane.metres_per_unit[0], "datalim")
    axes.ticklabel_format(style="plain", useOffset=False)
    return figure, axes, list(map(plane.coordinates, layers))


def _dots(axes: Axes, points: Points, lw: float = 0, **style: Any) -> Any:
    """As pixels, which keeps the file small however many there are."""
    return axes.scatter(points[:, 0], points[:, 1], lw=lw, rasterized=True, **style)
