"""`chirpfix prepare`."""

from pathlib import Path
from typing import Annotated

import typer

from chirpfix.core.errors import ChirpfixError

app = typer.Typer()


@app.command()
def prepare(
    image: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The ESP32 image, if you have fetched it yourself.")
    ] = None,
) -> None:
    """Fetch all that is needed to work without internet.

    That is MicroPython's image for the ESP32, which `flash` installs, and its unix port, which runs `demo`
    and `locate --on micropython`. What is there already is not fetched again.
    """
    from chirpfix.core.micropython.runtime import find_micropython
    from chirpfix.provision.beacon.image import official_image

    if image:
        _keep(image)
    failures = []
    for purpose, fetch in (("flash", official_image), ("demo and --on micropython", find_micropython)):
        try:
            print(f"Ready for {purpose}: {fetch()}")
        except ChirpfixError as error:  # the other may be all that this user needs
            failures.append(f"Not ready for {purpose}. {error}")
    if failures:
        raise ChirpfixError("\n".join(failures))


def _keep(image: Path) -> None:
    from chirpfix.core.output import write_atomically
    from chirpfix.provision.beacon.image import OFFICIAL_URL, cached_path, check_image

    check_image(content := image.read_bytes(), image)
    kept = cached_path(OFFICIAL_URL)
    if not image.name.startswith(kept.stem):
        raise ChirpfixError(f"{image} is not {kept.name}. Another version goes to `chirpfix flash --image`.")
    write_atomically(kept, content)
