"""Entering the simulated floor in a site: its plan, places and gateways."""

import io

from PIL import Image, ImageDraw, ImageFont

from chirpfix.simulation.floor import CORRIDOR_M, ROOM_M, Floor
from chirpfix.site import Site

_PIXELS_PER_M = 50
_MARGIN_M = 1.0
_DOOR_M = 1.2
_PAPER, _CORRIDOR, _WALL, _LETTERS = "#ffffff", "#eceff3", "#56606e", "#8892a0"


def furnish(site: Site, floor: Floor) -> None:
    picture = _draw(floor)
    picture.save(png := io.BytesIO(), "PNG")
    plan = site.plans.add(
        "Simulated floor", png.getvalue(), width_m=picture.width / _PIXELS_PER_M, x=-_MARGIN_M, y=-_MARGIN_M
    )
    for path, (x, y) in floor.points.items():
        site.places.add(path, x=x, y=y, plan=plan.number)
    for name, (x, y) in sorted(floor.gateways.items()):  # as models/demo.cfx numbers them
        site.gateways.add(name)
        site.gateways.place(name, x=x, y=y, plan=plan.number)


def _draw(floor: Floor) -> Image.Image:
    width, depth = ROOM_M
    right = max(x for x, _ in floor.rooms.values()) + width
    top = 2 * depth + CORRIDOR_M

    def pixel(x: float, y: float) -> tuple[int, int]:
        return round((x + _MARGIN_M) * _PIXELS_PER_M), round((top + _MARGIN_M - y) * _PIXELS_PER_M)

    picture = Image.new("RGB", pixel(right + _MARGIN_M, -_MARGIN_M), _PAPER)
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(0.7 * _PIXELS_PER_M)
    pen.rectangle((pixel(0, top), pixel(right, 0)), _CORRIDOR, _WALL, 4)
    for path, (x, y) in floor.rooms.items():
        middle, door_y = x + width / 2, y or depth
        pen.rectangle((pixel(x, y + depth), pixel(x + width, y)), _PAPER, _WALL, 4)
        pen.line((pixel(middle - _DOOR_M / 2, door_y), pixel(middle + _DOOR_M / 2, door_y)), _CORRIDOR, 10)
        pen.text(pixel(middle, y + depth / 2), path.rpartition("/")[2], _LETTERS, font, "mm")
    return picture
