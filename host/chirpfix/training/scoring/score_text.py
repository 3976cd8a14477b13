"""Scores as lines for a person."""

from typing import Any

BASELINES = {"constant": "always giving the same answer", "gateway_centroid": "the centroid of the gateways"}


def metres(value: float) -> str:
    return f"{value:,.0f} m" if value >= 100 else f"{value:.1f} m"


def describe(held_out: str, scores: dict[str, Any]) -> str:
    lines = [f"Held out: {held_out}; {scores['messages']:,} messages"]
    if "mean_m" in scores:
        mean, median, ninth = (metres(scores[name]) for name in ("mean_m", "median_m", "p90_m"))
        lines.append(f"  error: mean {mean}, median {median}, 90th percentile {ninth}")
    if "radius_coverage" in scores:
        radius = metres(scores["median_radius_m"])
        lines.append(
            f"  radius: covers {scores['radius_coverage']:.1%} of the spots (aim: 90%), median {radius}"
        )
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
    if "tracked" in scores:
        lines.append(f"  tracked: {in_short(scores['tracked'])}")
    if "unseen_ground" in scores:
        lines.append(f"  away from the surveyed spots, by a trial model: {in_short(scores['unseen_ground'])}")
    lines += [
        f"  {BASELINES[name]}: {in_short(one)}" for name, one in scores.get("baselines", {}).items() if one
    ]
    if baseline := unbeaten_baseline(scores):
        lines.append(
            f"On these messages, the model is no better than {baseline}. Survey more ground, or add gateways."
        )
    return "\n".join(lines)


def in_short(scores: dict[str, Any]) -> str:
    parts = (
        [f"mean {metres(scores['mean_m'])}, median {metres(scores['median_m'])}"]
        if "mean_m" in scores
        else []
    )
    if "accuracy" in scores:
        parts.append("right at each level " + ", ".join(f"{share:.1%}" for share in scores["accuracy"]))
    if "radius_coverage" in scores:
        parts.append(f"radius covers {scores['radius_coverage']:.1%}")
    return "; ".join(parts)


def unbeaten_baseline(scores: dict[str, Any]) -> str | None:
    """Words for a method without any training that does at least as well as the model, if there is one."""
    levels = scores.get("levels", [])
    for name, baseline in scores.get("baselines", {}).items():
        if levels and levels[-1]["places"] > 1:
            if "accuracy" in baseline and baseline["accuracy"][-1] >= levels[-1]["accuracy"]:
                return BASELINES[name]
        elif "mean_m" in scores and baseline.get("mean_m", float("inf")) <= scores["mean_m"]:
            return BASELINES[name]
    return None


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
