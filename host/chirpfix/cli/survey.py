"""The arguments that train and evaluate share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from chirpfix.core.errors import ChirpfixError

if TYPE_CHECKING:
    from chirpfix.core.messages import Messages

Survey = Annotated[
    list[Path] | None, typer.Argument(metavar="[FILE...]", help="Labelled messages. Without any, the site's.")
]
RecipeOption = Annotated[str, typer.Option(metavar="NAME", help="default, indoor-paper, or a TOML file.")]
BudgetOption = Annotated[
    float, typer.Option(metavar="KB", help="The largest lookup, in units of 1024 bytes.")
]
SeedOption = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same model.")]
ModeOption = Annotated[
    Literal["echo", "listen"] | None, typer.Option(help="Which of the site's surveys, if it has both.")
]


def read_survey(
    files: list[Path] | None, folder: Path, mode: str | None = None
) -> tuple["Messages", dict[str, Any], Path]:
    """The messages, the site's numbers as options for training, and where their model goes."""
    from chirpfix.core.anchors import are_of_anchors
    from chirpfix.formats.reader import read

    if files:
        listen = are_of_anchors(messages := read(*files))
        if not any(messages.table[label].count() for label in ("place", "latitude", "x")):
            raise ChirpfixError(
                "No message has a label: a place, latitude and longitude, or x and y. To label "
                "messages from a GPX track or a table of visits, use `chirpfix init`, `import` and `label`."
            )
        if mode and listen != (mode == "listen"):
            heard_by = "anchors" if listen else "gateways"
            raise ChirpfixError(
                f"{files[0]} holds readings of {heard_by}, so it cannot train a model for {mode} mode."
            )
        return messages, {}, Path("model.cfx")
    from chirpfix.site import Site
    from chirpfix.survey.surveys import means_listen, site_survey

    with Site.open(folder) as site:
        listen = means_listen(site, mode)
        return *site_survey(site, listen), site.model_path_for(listen)
