"""Scores as lines for a person."""

from typing import Any


def metres(value: float) -> str:
    return f"{value:,.0f} m" if value >= 100 else f"{value:.1f} m"


def describe(held_out: str, scores: dict[str, Any]) -> str:
    lines = [f"Held out: {held_out}; {scores['messages']:,} messages"]
    if "mean_m" in scores:
        mean, median, ninth = (metres(scores[name]) for name in ("mean_m", "median_m", "p90_m"))
        lines.append(f"  error: mean {mean}, median {median}, 90th percentile {ninth}")
    if "radius_coverage" in scores:
        radius = metres(scores["median_radius_m"])
        lines.append(f"  radius: covers {scores['radius_coverage']:.1%} (aim: 90%), median {radius}")
    for level in scores.get("levels", []):
        places = f"{level['places']} places like {level['example']}"
        lines.append(f"  right at level {level['level']} ({places}): {level['accuracy']:.1%}")
        if "average_precision" in level:
            for mean in ("macro", "weighted"):
                precision, recall, f1 = (level[f"{mean}_{name}"] for name in ("precision", "recall", "f1"))
                lines.append(f"    {mean}: precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}")
            lines.append(f"    average precision {level['average_precision']:.3f}")
    if "mean_confidence" in scores:
        lines.append(f"  mean confidence: {scores['mean_confidence']:.1%}")
    lines += [f"  {status}: {scores[status]:,}" for status in ("unknown", "unheard") if scores[status]]
    return "\n".join(lines)


def columns(rows: list[list[str]]) -> str:
    """Rows as aligned lines: the first column to the left, the others to the right."""
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]).rstrip() for row in rows
    )


def accuracy_cells(summaries: list[dict[str, Any]]) -> list[list[str]]:
    """A heading, and a row for each summary: its errors, and its share of right places at each level."""
    errors = ["mean", "median"] if any("mean_m" in summary for summary in summaries) else []
    levels = max(len(summary.get("accuracy", [])) for summary in summaries)
    heading = [*map(str.capitalize, errors), *(f"Level {i + 1} right" for i in range(levels))]
    return [heading] + [
        [metres(summary[f"{name}_m"]) if "mean_m" in summary else "-" for name in errors]
        + ([f"{share:.1%}" for share in summary.get("accuracy", [])] or ["-"] * levels)
        for summary in summaries
    ]


def comparison_rows(summaries: list[dict[str, Any]]) -> list[list[str]]:
    heading, *rows = accuracy_cells(summaries)
    return [["Method", *heading, "Per message", "Size"]] + [
        [one["method"], *cells, f"{one['us_per_message']:,.1f} us", f"{one['size_bytes'] / 1024:,.1f} kB"]
        for one, cells in zip(summaries, rows, strict=True)
    ]
