"""Floor plans. They live in the database, so that they travel with a backup."""

from __future__ import annotations

import hashlib
import io
from dataclasses import dataclass
from typing import NamedTuple

import shapely
import sqlalchemy as sa
from shapely import affinity

from chirpfix.core.errors import ChirpfixError
from chirpfix.site.database import Database, count_edit, last_message_id, next_number
from chirpfix.site.registers.names import checked_name
from chirpfix.site.schema import changes, gateways, messages, places, plans, rescalings, stays, zones

MAX_IMAGE_BYTES = 25 * 1024**2
MAX_PIXELS = 80_000_000
# No plan has this number. Gateways on several floors do not tell on which of them a device is.
UNKNOWN_FLOOR = 0
FROM_GATEWAYS = ("gateways", "tdoa")  # the sources whose positions come from the gateways' coordinates

_MAX_SIDE = 4096  # what a phone draws without stalling
_DESCRIBED = sa.select(*plans.c["number", "name", "digest", "aspect", "width_m", "x", "y"]).where(
    ~plans.c.removed
)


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


class Rescaling(NamedTuple):
    """Distances from the plan's corner `x`, `y` were multiplied by `factor`.

    That applies to messages up to the id `last_message`, and to models trained before `label_edits`.
    """

    label_edits: int
    plan: int
    factor: float
    last_message: int
    x: float
    y: float


class Plans:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Plan]:
        return [Plan(*row) for row in self._database.rows(_DESCRIBED.order_by(plans.c.number))]

    def removed_names(self) -> dict[str, str]:
        """The names of removed plans, by their numbers as text. Their floors may still have places."""
        query = sa.select(*plans.c["number", "name"]).where(plans.c.removed)
        return {str(number): name for number, name in self._database.rows(query)}

    def image(self, number: int) -> tuple[bytes, str]:
        """The picture and its media type."""
        with self._database.reading() as connection:
            _get(connection, number)
            row = connection.execute(plans.select().filter_by(number=number)).one()
            return row.image, row.media_type

    def add(
        self, name: str, image: bytes, *, width_m: float | None = None, x: float = 0, y: float = 0
    ) -> Plan:
        """Store a floor's picture.

        Under the name of a removed plan, it gets that plan's number and places, and by default its scale.

        Args:
            name: The floor's name.
            image: The bytes of a PNG, JPEG, WebP or GIF file.
            width_m: How wide the picture is on the ground. It can be set later with `scale`.
            x, y: The position of the picture's bottom left corner, in metres.

        Returns:
            The stored plan, with its number.

        Example:
            plan = site.plans.add("Ground floor", Path("ground.png").read_bytes(), width_m=26)
        """
        name = checked_name(name, "floor")
        if width_m is not None:
            _check_width(width_m)
        picture = _redrawn(image)
        with self._database.writing("registry") as connection:
            if removed := _removed_with_name(connection, name):
                given = {"width_m": width_m, "x": x, "y": y} if width_m else {}
                _update(connection, removed, removed=False, **given, **picture)
                return _get(connection, removed)
            number = next_number(connection, plans.c.number)
            placed = {"number": number, "name": name, "width_m": width_m, "x": x, "y": y}
            connection.execute(plans.insert(), placed | picture)
            return _get(connection, number)

    def rename(self, number: int, name: str) -> None:
        name = checked_name(name, "floor")
        with self._database.writing("registry") as connection:
            if _get(connection, number).name == name:
                return
            if removed := _removed_with_name(connection, name):
                _update(connection, removed, name=f"{name} (former {removed})")
            _update(connection, number, name=name)

    def replace_image(self, number: int, image: bytes) -> None:
        """The plan keeps its width and its bottom left corner, so no coordinates change."""
        picture = _redrawn(image)
        with self._database.writing("registry") as connection:
            _update(connection, _get(connection, number).number, **picture)

    def scale(self, number: int, width_m: float) -> None:
        """Set how wide the picture is on the ground. Places and gateways keep their spots on the picture."""
        _check_width(width_m)
        with self._database.writing("registry") as connection:
            plan = _get(connection, number)
            _update(connection, number, width_m=width_m)
            if plan.width_m:
                factor = width_m / plan.width_m
                for table in (places, gateways):
                    x, y = plan.x + (table.c.x - plan.x) * factor, plan.y + (table.c.y - plan.y) * factor
                    connection.execute(table.update().filter_by(plan=number).values(x=x, y=y))
                count_edit(connection, "labels")
                _note_rescaling(connection, number, factor)

    def remove(self, number: int) -> None:
        """Delete the picture. The floor keeps its number, so its places and gateways stay on it."""
        with self._database.writing("registry") as connection:
            plan = _get(connection, number)
            # Coordinates that name no plan are drawn on the first one, and must not move on to the next.
            if plan.width_m and number == connection.scalar(_DESCRIBED.order_by(plans.c.number)):
                for table in (places, gateways):
                    on_first_plan = table.c.plan.is_(None) & table.c.x.is_not(None)
                    connection.execute(table.update().where(on_first_plan).values(plan=number))
            _update(connection, number, removed=True, image=b"")


def _note_rescaling(connection: sa.Connection, plan: int, factor: float) -> None:
    """Record a change of scale, and resize the plan's zones and stays. Count the labels' edit first."""
    edits = connection.scalar(sa.select(changes.c.edits).filter_by(topic="labels"))
    row = {"label_edits": edits, "plan": plan, "factor": factor, "last_message": last_message_id(connection)}
    connection.execute(rescalings.insert(), row)
    x, y = connection.execute(sa.select(plans.c.x, plans.c.y).filter_by(number=plan)).one()
    for zone in connection.execute(zones.select().filter_by(plan=plan)).all():
        polygon = affinity.scale(shapely.from_geojson(zone.polygon), factor, factor, origin=(x, y))
        resized = zones.update().filter_by(number=zone.number).values(polygon=shapely.to_geojson(polygon))
        connection.execute(resized)
    if gateways_plan(connection) == plan:
        began = messages.c.device == stays.c.device, messages.c.time == stays.c.start
        by_gateways = sa.exists().where(*began, messages.c.source.in_(FROM_GATEWAYS))
        moved = {"x": x + (stays.c.x - x) * factor, "y": y + (stays.c.y - y) * factor}
        connection.execute(
            stays.update()
            .where(stays.c.x.is_not(None), by_gateways)
            .values(**moved, radius_m=stays.c.radius_m * factor)
        )


def gateways_plan(connection: sa.Connection) -> int | None:
    """The plan of the gateways that have coordinates in metres."""
    placed = sa.select(gateways.c.plan).where(gateways.c.x.is_not(None), ~gateways.c.removed)
    found = set(connection.scalars(placed))
    return UNKNOWN_FLOOR if len(found) > 1 else next(iter(found), None)


def all_rescalings(database: Database) -> list[Rescaling]:
    """Oldest first. Positions that were found before one are converted when they are read."""
    query = sa.select(*rescalings.c["label_edits", "plan", "factor", "last_message"], plans.c.x, plans.c.y)
    query = query.join_from(rescalings, plans, plans.c.number == rescalings.c.plan)
    return [Rescaling(*row) for row in database.rows(query.order_by(rescalings.c.label_edits))]


def checked_coordinates(
    connection: sa.Connection,
    what: str,
    latitude: float | None = None,
    longitude: float | None = None,
    x: float | None = None,
    y: float | None = None,
    plan: int | None = None,
) -> dict[str, float | None]:
    """Check the coordinates of a place or gateway, and return them by column. Empty if none are given."""
    if (latitude is None) != (longitude is None) or (x is None) != (y is None):
        raise ChirpfixError(f"{what}: coordinates come in pairs")
    given = {"latitude": latitude, "longitude": longitude, "x": x, "y": y}
    for (name, value), limit in zip(given.items(), (90, 180, 1e8, 1e8), strict=True):
        if value is not None and not abs(value) <= limit:
            raise ChirpfixError(f"{what}: {name} {value} is out of range")
    if plan is not None:
        floor = connection.execute(sa.select(plans.c.width_m).filter_by(number=plan)).first()
        if floor is None:
            raise ChirpfixError(f"the site has no plan {plan}")
        if floor.width_m is None:
            raise ChirpfixError(f"{what}: set the plan's scale first")
    return {} if latitude is None and x is None else given | {"plan": plan}


def _get(connection: sa.Connection, number: int) -> Plan:
    if row := connection.execute(_DESCRIBED.filter_by(number=number)).first():
        return Plan(*row)
    raise ChirpfixError(f"the site has no plan {number}")


def _update(connection: sa.Connection, number: int, **values: object) -> None:
    connection.execute(plans.update().filter_by(number=number).values(values))


def _removed_with_name(connection: sa.Connection, name: str) -> int | None:
    """The number of a removed plan with this name. A name that is in use is refused."""
    row = connection.execute(sa.select(*plans.c["number", "removed"]).filter_by(name=name)).first()
    if row and not row.removed:
        raise ChirpfixError(f"there is a plan of {name} already; choose another name")
    return row.number if row else None


def _check_width(width_m: float) -> None:
    if not 1 <= width_m <= 100_000:
        raise ChirpfixError(f"that would make the plan {width_m:.3g} m wide; 1 m to 100 km are allowed")


def _redrawn(content: bytes) -> dict[str, object]:
    """Encode a picture again: upright, small enough for phones, and without its metadata."""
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
