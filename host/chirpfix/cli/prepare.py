"""`chirpfix prepare`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def prepare(
    image: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An image that you have fetched yourself.")
    ] = None,
) -> None:
    """Fetch all that is needed to work without internet.

    That is MicroPython's images for the ESP32 and the ESP32-S3, which `flash` installs, and its unix port,
    which runs `demo` and `locate --on micropython`. What is there already is not fetched again.
    """
    from chirpfix.provision.beacon.downloads import fetch_all
    from chirpfix.provision.beacon.image import keep_image

    if image:
        keep_image(image)
    for purpose, path in fetch_all():
        print(f"Ready for {purpose}: {path}")
