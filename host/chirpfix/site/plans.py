"""Floor plans. They live in the database, so that they travel with a backup."""

from __future__ import annotations

import hashlib
import io
from dataclasses import dataclass

import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError
from chirpfix.site.database import Database, count_edit, next_number
from chirpfix.site.names import checked_name
from chirpfix.site.schema import gateways, places, plans

MAX_IMAGE_BYTES = 25 * 1024**2
MAX_PIXELS = 80_000_000
_MAX_SIDE = 4096  # what a phone draws without stalling
_DESCRIBED = sa.select(*plans.c["number", "name", "digest", "aspect", "width_m", "x", "y"])


@dataclass(frozen=True)
class Plan:
    """`x` and `y` are its bottom left corner, and y runs up. `width_m` is None until it is scaled."""

    number: int
    name: str
    digest: str
    aspect: float  # height over width
    width_m: float | None
    x: float
    y: float


class Plans:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Plan]:
        return [Plan(*row) for row in self._database.rows(_DESCRIBED.order_by(plans.c.number))]

    def image(self, number: int) -> tuple[bytes, str]:
        """The picture and its media type."""
        with self._database.reading() as connection:
            _get(connection, number)
            row = connection.execute(plans.select().filter_by(number=number)).one()
            return row.image, row.media_type

    def add(
        self, name: str, image: bytes, *, width_m: float | None = None, x: float = 0, y: float = 0
    ) -> Plan:
        """Store a floor's picture, which is `width_m` wide on the ground."""
        name = checked_name(name, "floor")
        if width_m is not None:
            _check_width(width_m)
        picture = _redrawn(image)
        with self._database.writing("registry") as connection:
            if connection.execute(_DESCRIBED.filter_by(name=name)).first():
                raise ChirpfixError(f"there is a plan of {name} already; remove it, or choose another name")
            number = next_number(connection, plans.c.number)
            placed = {"number": number, "name": name, "width_m": width_m, "x": x, "y": y}
            connection.execute(plans.insert(), placed | picture)
            return _get(connection, number)

    def scale(self, number: int, width_m: float) -> None:
        """Say how wide the picture is. Places and gateways keep their spots on it."""
        _check_width(width_m)
        with self._database.writing("registry") as connection:
            plan = _get(connection, number)
            connection.execute(plans.update().filter_by(number=number).values(width_m=width_m))
            if plan.width_m:
                factor = width_m / plan.width_m
                for table in (places, gateways):
                    x, y = plan.x + (table.c.x - plan.x) * factor, plan.y + (table.c.y - plan.y) * factor
                    connection.execute(table.update().filter_by(plan=number).values(x=x, y=y))
                count_edit(connection, "labels")

    def remove(self, number: int) -> None:
        """Its places and gateways keep their coordinates."""
        with self._database.writing("registry") as connection:
            for table in (places, gateways):
                connection.execute(table.update().filter_by(plan=number).values(plan=None))
            connection.execute(plans.delete().filter_by(number=number))


def checked_spot(
    connection: sa.Connection,
    what: str,
    latitude: float | None,
    longitude: float | None,
    x: float | None,
    y: float | None,
    plan: int | None,
) -> dict[str, float | None]:
    """The columns that put a place or gateway there. None at all if no coordinates are given."""
    if (latitude is None) != (longitude is None) or (x is None) != (y is None):
        raise ChirpfixError(f"{what}: coordinates come in pairs")
    given = {"latitude": latitude, "longitude": longitude, "x": x, "y": y}
    for (name, value), limit in zip(given.items(), (90, 180, 1e8, 1e8), strict=True):
        if value is not None and not abs(value) <= limit:
            raise ChirpfixError(f"{what}: {name} {value} is out of range")
    if plan is not None and _get(connection, plan).width_m is None:
        raise ChirpfixError(f"{what}: set the plan's scale first")
    return {} if latitude is None and x is None else given | {"plan": plan}


def _get(connection: sa.Connection, number: int) -> Plan:
    if row := connection.execute(_DESCRIBED.filter_by(number=number)).first():
        return Plan(*row)
    raise ChirpfixError(f"the site has no plan {number}")


def _check_width(width_m: float) -> None:
    if not 1 <= width_m <= 100_000:
        raise ChirpfixError(f"that would make the plan {width_m:.3g} m wide; 1 m to 100 km are allowed")


def _redrawn(content: bytes) -> dict[str, object]:
    """Only the pixels are kept: upright, of a size for phones, and without a camera's notes."""
    from PIL import Image, ImageOps, UnidentifiedImageError  # slow to import, and seldom needed

    too_large = ChirpfixError(
        f"the picture is too large: the limits are {MAX_IMAGE_BYTES >> 20} MB "
        f"and {MAX_PIXELS // 10**6} million pixels"
    )
    if len(content) > MAX_IMAGE_BYTES:
        raise too_large
    try:
        with Image.open(io.BytesIO(content), formats=["PNG", "JPEG", "WEBP", "GIF"]) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise too_large
            kind = "JPEG" if opened.format in ("JPEG", "MPO") else "PNG"
            picture: Image.Image = opened
            if picture.mode not in ("L", "I;16", "RGB"):
                opaque = "L" if picture.mode == "1" else "RGB"
                picture = picture.convert("RGBA" if picture.has_transparency_data else opaque)
            # Shrunk first, and in coarse steps where Pillow can: a copy at full size takes up to 320 MB.
            gap = None if picture.mode == "I;16" else 1
            picture.thumbnail((_MAX_SIDE, _MAX_SIDE), reducing_gap=gap)
            picture = ImageOps.exif_transpose(picture)
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise ChirpfixError(
            "this is not a PNG, JPEG, WebP or GIF picture. Export a PDF or a drawing as PNG first"
        ) from None
    except (OSError, SyntaxError, ValueError) as error:
        raise ChirpfixError(f"the picture is damaged or cut short ({error})") from None
    picture.info.clear()
    picture.save(saved := io.BytesIO(), kind, quality=90)
    return {
        "image": saved.getvalue(),
        "media_type": f"image/{kind.lower()}",
        "digest": hashlib.sha256(saved.getvalue()).hexdigest()[:12],
        "aspect": picture.height / picture.width,
    }
