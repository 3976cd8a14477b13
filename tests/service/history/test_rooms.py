import pytest

from chirpfix_core.paths import room_and_point
from tests.service.rig import Beacon, asynchronous, install_model, running


@pytest.mark.parametrize(
    ("path", "room", "point"),
    [
        ("Hall", "Hall", ""),
        ("7", "7", ""),
        ("Upstairs/WC", "WC", ""),
        ("Floor 1/Ward 2/Room 3", "Room 3", ""),
        ("F1/W2/R3", "R3", ""),
        ("1/East/104", "104", ""),
        ("North/1/East/Pointe", "Pointe", ""),
        ("Kitchen/B", "Kitchen", "B"),
        ("A/A507/3", "A507", "3"),
        ("Floor 1/Ward 2/Room 3/12", "Room 3", "12"),
        ("A/A507/Point window", "A507", "window"),
    ],
)
def test_the_last_level_is_the_room_unless_it_reads_like_a_point(path, room, point):
    assert room_and_point(path) == (room, point)


@asynchronous
async def test_rooms_of_one_ward_have_their_own_stays_and_occupants(site):
    install_model(site)
    for path, number in site.place_numbers().items():
        if path.startswith("A/"):
            site.places.rename(number, f"Floor 1/Ward 1/Room {path[3:6]}{path[-1]}")
    pump, bed = Beacon(site, "pump"), Beacon(site, "bed")
    async with running(site) as rig:
        await rig.rest(pump, "A/A501/1", count=12)
        await rig.rest(bed, "A/A503/4", count=12, seconds=10)
        stays = await rig.get("stays", place="Floor 1/Ward 1")
        rooms = {stay["device"]: stay["place"] for stay in stays}
        assert rooms["pump"].startswith("Floor 1/Ward 1/Room 501")
        assert rooms["bed"].startswith("Floor 1/Ward 1/Room 503")
        assert [stay["device"] for stay in await rig.get("stays", place=rooms["bed"])] == ["bed"]
