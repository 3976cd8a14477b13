"""The arguments that train and evaluate share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.options import NO_OPTIONS, ReadOptions

if TYPE_CHECKING:
    from chirpfix.core.messages import Messages

Survey = Annotated[
    list[Path] | None, typer.Argument(metavar="[FILE...]", help="Labelled messages. Without any, the site's.")
]
RecipeOption = Annotated[str, typer.Option(metavar="NAME", help="default, indoor-paper, or a TOML file.")]
BudgetOption = Annotated[
    float | None,
    typer.Option(metavar="KB", help="The largest lookup: 32, or less if the site's beacons need that."),
]
SeedOption = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same model.")]
GatewaysOption = Annotated[
    Path | None,
    typer.Option(
        metavar="G.csv", help="The gateways' coordinates: gateway,latitude,longitude or gateway,x,y."
    ),
]
ModeOption = Annotated[
    Literal["echo", "listen"] | None, typer.Option(help="Which of the site's surveys, if it has both.")
]


def read_survey(
    files: list[Path] | None,
    folder: Path,
    mode: str | None = None,
    reading: ReadOptions = NO_OPTIONS,
    gateways: Path | None = None,
) -> tuple["Messages", dict[str, Any], Path]:
    """The messages, the options that training on them needs, and where their model goes."""
    from chirpfix.core.anchors import are_of_anchors
    from chirpfix.formats.reader import read_files

    given = {"gateways": gateways} if gateways else {}
    if files:
        listen = are_of_anchors(messages := read_files(files, reading))
        if mode and listen != (mode == "listen"):
            heard_by = "anchors" if listen else "gateways"
            raise ChirpfixError(f"{files[0]} holds readings of {heard_by}, which {mode} mode does not use.")
        return messages, given, Path("model.cfx")
    from chirpfix.site import Site
    from chirpfix.survey.surveys import means_listen, site_survey

    with Site.open(folder) as site:
        listen = means_listen(site, mode)
        messages, options = site_survey(site, listen)
        return messages, options | given, site.model_path_for(listen)


def lookup_budget(max_kb: float | None, files: list[Path] | None, folder: Path, survey: "Messages") -> float:
    """In kB, for what `read_survey` gave. By default it is the budget that the site's own model gets."""
    from chirpfix.core.anchors import are_of_anchors
    from chirpfix.training.recipe import DEFAULT_KB

    if max_kb is not None:
        return max_kb
    if files or are_of_anchors(survey):
        return DEFAULT_KB
    from chirpfix.site import Site
    from chirpfix.survey.models import budget_for_beacons

    with Site.open(folder) as site:
        return budget_for_beacons(site).get("max_kb", DEFAULT_KB)
