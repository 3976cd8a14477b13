"""Charts as SVG. Their text stays text, so the browser's fonts draw names in any script."""

import functools
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import NullFormatter, PercentFormatter, StrMethodFormatter
from numpy.typing import ArrayLike, NDArray

BLUE, ORANGE = "#0072b2", "#d55e00"
WIDTH = 9.0  # inches
_MAX_LABEL = 28
_STYLE: Any = {
    "text.parse_math": False,  # or a place named $x$ would be a formula
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "chirpfix",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, "#009e73", "#cc79a7", "#222222"]),
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}

P = ParamSpec("P")


def as_svg(draw: Callable[P, Figure]) -> Callable[P, bytes]:
    @functools.wraps(draw)
    def styled(*args: P.args, **options: P.kwargs) -> bytes:
        svg = io.BytesIO()
        with mpl.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            draw(*args, **options).savefig(
                svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None}
            )
        return svg.getvalue()

    return styled


def label(name: str) -> str:
    """Short enough for an axis, and without the control characters that XML forbids."""
    name = "".join(character if character.isprintable() else " " for character in name)
    half = _MAX_LABEL // 2
    return name if len(name) <= _MAX_LABEL else f"{name[: half - 1]}…{name[-half:]}"


def _room_for(names: Sequence[str]) -> float:
    """Inches for the longest label."""
    return 0.08 * max(len(label(name)) for name in names)


def panels(count: int, height: float, across: int = 3) -> tuple[Figure, list[Axes]]:
    across = min(across, count)
    down = -(-count // across)
    figure = Figure((WIDTH, height * down))
    return figure, [figure.add_subplot(down, across, i + 1) for i in range(count)]


@as_svg
def ecdfs(plots: Mapping[str, Mapping[str, ArrayLike]]) -> Figure:
    """A panel for each measure, with a curve for each name."""
    figure, all_axes = panels(len(plots), 3.4)
    shares = np.linspace(0, 1, 400)
    for axes, (measure, curves) in zip(all_axes, plots.items(), strict=True):
        values = [np.quantile(np.ravel(some), shares, method="inverted_cdf") for some in curves.values()]
        for name, curve in zip(curves, values, strict=True):
            axes.step(curve, shares, label=name, where="pre")
        medians = [curve[len(shares) // 2] for curve in values]
        if max(medians) > 10 * min(medians) and np.min(values) > 0:
            _logarithmic(axes)
        else:
            axes.set_xlim(0, max(curve[int(0.98 * len(shares))] for curve in values) * 1.1 or 1)
        axes.set(xlabel=measure, ylabel="Share of messages within it", ylim=(0, 1.01))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid()
    all_axes[0].legend(loc="lower right")
    return figure


@as_svg
def lines(
    x_label: str,
    x: Sequence[float],
    plots: Mapping[str, Mapping[str, Sequence[float]]],
    doubling: bool = False,
) -> Figure:
    """A panel for each measure, with a line for each name."""
    figure, all_axes = panels(len(plots), 3)
    for axes, (measure, curves) in zip(all_axes, plots.items(), strict=True):
        for name, curve in curves.items():
            axes.plot(x, curve, "o-" if doubling else "-", label=label(name))
        if doubling:
            _logarithmic(axes)
            axes.set_xticks(x)
            axes.minorticks_off()
        axes.set(xlabel=x_label, ylabel=measure)
        axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
        axes.grid()
        if len(curves) > 1:
            axes.legend()
    return figure


def _logarithmic(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


@as_svg
def confusion_matrix(names: Sequence[str], shares: NDArray[Any]) -> Figure:
    side = float(min(1.4 + 0.3 * len(names) + _room_for(names), WIDTH))
    figure = Figure((side, side))
    axes = figure.add_subplot(xlabel="Located at", ylabel="Sent from")
    _heat_map(axes, names, shares, 9 if len(names) <= 24 else 7, cmap="Blues", vmin=0)
    for row, column in np.argwhere(shares >= 0.005):
        share = shares[row, column]
        colour = "white" if share > 0.55 else "#222"
        size = 9 if len(names) <= 24 else 6
        axes.text(column, row, f"{100 * share:.0f}", ha="center", va="center", color=colour, size=size)
    return figure


@as_svg
def correlations(names: Sequence[str], matrices: Mapping[str, NDArray[Any]]) -> Figure:
    figure, all_axes = panels(len(matrices), 3.6 + _room_for(names))
    for axes, (title, matrix) in zip(all_axes, matrices.items(), strict=True):
        image = _heat_map(axes, names, matrix, min(9, 170 / len(names)), cmap="RdBu_r", vmin=-1)
        axes.set_title(title)
        axes.tick_params(labelleft=axes is all_axes[0])
    figure.colorbar(image, ax=all_axes, shrink=0.6, ticks=[-1, 0, 1])
    return figure


def _heat_map(axes: Axes, names: Sequence[str], values: NDArray[Any], size: float, **colours: Any) -> Any:
    labels = [label(name) for name in names]
    axes.set_xticks(range(len(names)), labels, size=size, rotation=90 * (sum(map(len, labels)) > 16))
    axes.set_yticks(range(len(names)), labels, size=size)
    axes.tick_params(length=0)
    axes.spines[:].set(visible=True, color="#bbb")
    return axes.imshow(values, vmax=1, interpolation="none", **colours)


@as_svg
def histograms(places: Sequence[str], rssi: Mapping[str, Sequence[NDArray[np.float64]]]) -> Figure:
    """A panel for each gateway, with the RSSI of each of two places. NaN is a message that it missed."""
    figure, all_axes = panels(len(rssi), 1.9, across=len(rssi))
    for axes, (gateway, both) in zip(all_axes, rssi.items(), strict=True):
        together = np.concatenate(both).round()
        edges = np.arange(np.nanmin(together) - 1.5, np.nanmax(together) + 2)
        for values, colour, place in zip(both, (BLUE, ORANGE), places, strict=True):
            shares = np.histogram(values[~np.isnan(values)], edges)[0] / len(values)
            axes.stairs(shares, edges, fill=True, color=colour, alpha=0.55, label=label(place))
        axes.set_title(label(gateway), size=8)
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
        axes.locator_params("x", nbins=3, integer=True)
        axes.tick_params(labelsize=8)
    # Matplotlib hides labels that begin with an underscore.
    names = [" " + label(place) for place in places]
    figure.legend(all_axes[0].patches, names, loc="outside upper left", ncols=2)
    return figure
