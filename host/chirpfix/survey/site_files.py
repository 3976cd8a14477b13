"""Files that are given to a command together with a model in a site's folder."""

from pathlib import Path
from typing import TYPE_CHECKING

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.options import ReadOptions

if TYPE_CHECKING:
    from chirpfix.core.messages import Messages
    from chirpfix.model.model import Model


def read_for(model: "Model", model_path: Path, files: list[Path], reading: ReadOptions) -> "Messages":
    """The messages of `files`, under the names of the site that the model lies in, if it does."""
    from chirpfix.formats.reader import read_files

    if not _is_site(model_path.parent):
        return read_files(files, reading)
    return read_in(model_path.parent, files, reading, [*model.card.gateways])


def read_in(folder: Path, files: list[Path], reading: ReadOptions, gateways: list[str]) -> "Messages":
    from chirpfix.formats.reader import read_files
    from chirpfix.site import Site
    from chirpfix.survey.names import under_sites_names

    with Site.open(folder) as site:
        return under_sites_names(site, read_files(files, reading), gateways)


def check_not_for_site(output: Path, folder: Path) -> None:
    """A model of files lacks the site's numbers: in place of the site's own, it would stop the locating."""
    if _is_site(output.parent):
        from chirpfix.site.folder import LISTEN_MODEL_FILE, MODEL_FILE, PREVIOUS_MODEL_FILE

        refused = output.name in (MODEL_FILE, LISTEN_MODEL_FILE, PREVIOUS_MODEL_FILE)
    else:
        refused = folder != Path()
    if refused:
        raise ChirpfixError(
            "A site's model is trained on the site's own messages: `chirpfix import` the files, and run "
            "`chirpfix train` without them. For a model of the files alone, give -o OTHER.cfx and no --site."
        )


def _is_site(folder: Path) -> bool:
    return (folder / "chirpfix.toml").is_file()  # importing the site's package would slow down `locate`
