"""An office floor like the indoor paper's: 24 points in 6 rooms, heard by 6 gateways within 200 m.

Path loss is log-distance with a loss per wall. On top lie shadowing that is smooth in space, fading that
differs by channel and changes within a step, drift by day, an offset per beacon, noise per packet and lost
packets. The sizes are common figures for 868 MHz indoors; those for channel and day follow a real log.
"""

import zlib
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.messages import Messages
from chirpfix.core.signal import margin_db
from chirpfix.simulation import access_points as wifi
from chirpfix_core.scans import strongest

CHANNELS_MHZ = (868.1, 868.3, 868.5, 867.1, 867.3, 867.5, 867.7, 867.9)
FIRST_DAY = datetime(2027, 1, 4, 8, tzinfo=UTC)
SECONDS_APART = 10

ROOM_M = (8.0, 7.0)
CORRIDOR_M = 3.0
_EIRP_DBM = 14
_LOSS_AT_1_M_DB = 31.2
_PATH_EXPONENT = 3.0
_WALL_DB = 4.0
_OUTER_WALLS_DB = 18.0
_NOISE_DBM = -117.0
_SHADOWING = (4.0, 5.0)  # dB, and the metres over which it changes
_FADING = (2.0, 0.5)
_DAY_DB = 1.2
_BEACON_DB = 2.0
_PACKET_DB = 1.5
_PLACEMENT_M = 0.1
_LOST = 0.05
_WAVES = 32
_KEPT_VALUES = 512  # of all fields at one position, where a beacon sends many packets

Stop = tuple[str | None, float, float]


class Floor:
    """Two sectors of three rooms face each other across a corridor. `seed` picks the building.

    With `scanned`, each recorded message also has that many of the strongest access points.
    """

    def __init__(self, seed: int = 0, scanned: int = 0) -> None:
        self.seed = seed
        self.scanned = scanned
        self.access_points = dict(wifi.ACCESS_POINTS)
        width, depth = ROOM_M
        self.rooms = {
            f"{sector}/{sector}50{column + 1}": (column * width, row * (depth + CORRIDOR_M))
            for row, sector in enumerate("AB")
            for column in range(3)
        }
        corners = ((0.25, 0.25), (0.75, 0.25), (0.25, 0.75), (0.75, 0.75))
        self.points = {
            f"{room}/{i}": (left + across * width, bottom + up * depth)
            for room, (left, bottom) in self.rooms.items()
            for i, (across, up) in enumerate(corners, 1)
        }
        self.gateways = {
            "west-stairs": (-12.0, 9.0),
            "east-stairs": (38.0, 7.0),
            "library": (5.0, 55.0),
            "workshop": (45.0, -60.0),
            "car-park": (-90.0, -50.0),
            "tower": (120.0, 130.0),
        }
        self._draws = cache(self._draw)
        self._field = lru_cache(_KEPT_VALUES)(self._sum_waves)

    def hear(
        self,
        x: float,
        y: float,
        *,
        frequency_mhz: float,
        sf: int,
        day: int,
        beacon: str,
        rng: np.random.Generator,
        loss_db: float = 0,
    ) -> list[tuple[str, float, float]]:
        """The name, RSSI and SNR of each gateway that hears one packet sent from x, y."""
        heard = []
        for name in self.gateways:
            signal = self.mean_signal(x, y, name, frequency_mhz, day, beacon) + rng.normal(
                -loss_db, _PACKET_DB
            )
            snr = signal - _NOISE_DBM + rng.normal(0, 0.5)
            if rng.random() > _LOST and margin_db(snr, sf) > 0:
                # A concentrator reports signal plus noise, and its SNR levels off near 10 dB.
                rssi = 10 * np.log10(10 ** (signal / 10) + 10 ** (_NOISE_DBM / 10))
                heard.append((name, float(round(rssi)), round(min(snr, rng.normal(9.5, 0.8)) * 4) / 4))
        return heard

    def mean_signal(
        self, x: float, y: float, gateway: str, frequency_mhz: float, day: int, beacon: str
    ) -> float:
        metres, walls = _path(x, y, *self.gateways[gateway])
        loss = _LOSS_AT_1_M_DB + 10 * _PATH_EXPONENT * np.log10(metres) + _WALL_DB * walls + _OUTER_WALLS_DB
        return float(
            _EIRP_DBM
            - loss
            + self._field(x, y, *_SHADOWING, f"shadowing {gateway}")
            + self._field(x, y, *_FADING, f"fading {gateway} {frequency_mhz:.1f}")
            + self._field(x, y, _DAY_DB, _SHADOWING[1], f"day {day} {gateway}")
            + _BEACON_DB * self._draws(f"beacon {beacon}")[0, 0]
        )

    def scan(
        self, x: float, y: float, *, day: int, beacon: str, rng: np.random.Generator, loss_db: float = 0
    ) -> list[wifi.Network]:
        """Every network that one Wi-Fi scan finds at x, y, strongest first."""
        found = []
        for radio, access_point in self.access_points.items():
            signal = self._mean_wifi_signal(x, y, radio, day, beacon) + rng.normal(-loss_db, wifi.SCAN_DB)
            for i, name in enumerate(access_point.networks):
                rssi = round(signal + rng.normal(0, 0.5))
                if rng.random() > wifi.MISSED and rssi >= wifi.SENSITIVITY_DBM:
                    found.append(wifi.Network(name.encode(), wifi.address_of(radio, i), wifi.CHANNEL, rssi))
        return sorted(found, key=lambda network: -network.rssi)

    def _mean_wifi_signal(self, x: float, y: float, radio: str, day: int, beacon: str) -> float:
        access_point = self.access_points[radio]
        metres, walls = _path(x, y, access_point.x, access_point.y)
        loss = wifi.LOSS_AT_1_M_DB + 10 * _PATH_EXPONENT * np.log10(metres) + wifi.WALL_DB * walls
        return float(
            wifi.EIRP_DBM
            - loss
            - access_point.loss_db
            + self._field(x, y, *_SHADOWING, f"Wi-Fi shadowing {radio}")
            + self._field(x, y, *wifi.FADING, f"Wi-Fi fading {radio}")
            + self._field(x, y, _DAY_DB, _SHADOWING[1], f"Wi-Fi day {day} {radio}")
            + _BEACON_DB * self._draws(f"Wi-Fi beacon {beacon}")[0, 0]
        )

    def survey(self, messages_per_visit: int = 60, days: Iterable[int] = (0, 1), sf: int = 7) -> Messages:
        """One visit to every point on each day, by another of eight beacons each time."""
        visits = [
            self.record(
                [(place, *xy)], messages_per_visit, day, f"beacon-{(i + 3 * day) % 8 + 1}", sf, 20 * i
            )
            for day in days
            for i, (place, xy) in enumerate(self.points.items())
        ]
        return _numbered(Messages.concat(visits))

    def walk(
        self, stops: int = 24, messages_per_stop: int = 30, day: int = 7, beacon: str = "parcel"
    ) -> Messages:
        """A beacon that the survey never used, carried from point to point in random order."""
        rng = self._rng(f"route {day} {beacon}")
        places = np.concatenate([rng.permutation(list(self.points)) for _ in range(stops // 24 + 1)])[:stops]
        return self.record(
            [(str(place), *self.points[place]) for place in places], messages_per_stop, day, beacon
        )

    def anywhere(self, count: int) -> list[Stop]:
        """Rooms in turn, each with a random position in it."""
        rng, rooms = self._rng("anywhere"), list(self.rooms.items())
        corners = (rooms[i % len(rooms)] for i in range(count))
        return [
            (room, x + rng.uniform(0, ROOM_M[0]), y + rng.uniform(0, ROOM_M[1])) for room, (x, y) in corners
        ]

    def outside(self, count: int, min_m: float, max_m: float) -> list[Stop]:
        """Random positions at this distance from the nearest point."""
        spots = self._rng("outside").uniform(-max_m, max_m + 25, (20 * count, 2))
        away = np.linalg.norm(spots[:, None] - np.array(list(self.points.values())), axis=2).min(axis=1)
        return [(None, x, y) for x, y in spots[(away >= min_m) & (away <= max_m)][:count].tolist()]

    def record(
        self,
        stops: list[Stop],
        messages_per_stop: int,
        day: int,
        beacon: str,
        sf: int = 7,
        minute: int = 0,
        *,
        seconds_apart: float = SECONDS_APART,
        loss_db: float = 0,
    ) -> Messages:
        """What the network logs of a beacon that stands at each of `stops` (place, x, y) in turn.

        `loss_db` is that of a cabinet around it.
        """
        rng = self._rng(f"packets {day} {beacon} {sf} {minute}")
        scan_rng = self._rng(f"scans {day} {beacon} {sf} {minute}")
        start = FIRST_DAY + timedelta(days=day, minutes=minute)

        def scanned(x: float, y: float, hotspots: list[bytes]) -> list[tuple[str, float, None]]:
            found = self.scan(x, y, day=day, beacon=beacon, rng=scan_rng, loss_db=loss_db)
            found += [
                wifi.Network(b"phone", address, wifi.CHANNEL, round(scan_rng.normal(wifi.HOTSPOT_DBM, 6)))
                for address in hotspots
            ]
            return [
                (f"wifi:{address.hex(':')}", float(rssi), None)
                for address, rssi in strongest(found, self.scanned)
            ]

        def receptions() -> Iterator[dict[str, object]]:
            for i, (place, x, y) in enumerate(stops):
                at = rng.normal((x, y), _PLACEMENT_M)
                has_hotspot = scan_rng.random() < wifi.HOTSPOT_SHARE
                hotspots = [b"\x02" + scan_rng.bytes(5)] if has_hotspot else []
                for count in range(i * messages_per_stop, (i + 1) * messages_per_stop):
                    frequency = CHANNELS_MHZ[rng.integers(len(CHANNELS_MHZ))]
                    time = start + timedelta(seconds=count * seconds_apart)
                    sent = {"message": str(count + 1), "time": time, "device": beacon, "sf": sf}
                    sent |= {"frequency_mhz": frequency, "place": place, "x": x, "y": y}
                    heard = self.hear(
                        *at, frequency_mhz=frequency, sf=sf, day=day, beacon=beacon, rng=rng, loss_db=loss_db
                    )
                    scan = scanned(at[0], at[1], hotspots) if heard and self.scanned else []
                    for gateway, rssi, snr in (*heard, *scan):
                        yield sent | {"gateway": gateway, "rssi": rssi, "snr": snr}

        return Messages.from_receptions(pl.DataFrame(receptions()))

    def _rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    def _draw(self, purpose: str) -> NDArray[np.float64]:
        return self._rng(purpose).normal(size=(4, _WAVES))

    def _sum_waves(self, x: float, y: float, decibels: float, metres: float, purpose: str) -> float:
        """A Gaussian random field, as a sum of plane waves."""
        along_x, along_y, cosine, sine = self._draws(purpose)
        phase = (along_x * x + along_y * y) / metres
        return float(decibels * (cosine @ np.cos(phase) + sine @ np.sin(phase)) / np.sqrt(_WAVES))


def _path(x: float, y: float, to_x: float, to_y: float) -> tuple[float, int]:
    """The metres and the walls between two positions."""
    metres = max(float(np.hypot(x - to_x, y - to_y)), 1.0)
    return metres, abs(_column(x) - _column(to_x)) + abs(_row(y) - _row(to_y))


def _column(x: float) -> int:
    return min(max(int(x // ROOM_M[0]), -1), 3)


def _row(y: float) -> int:
    depth = ROOM_M[1]
    return sum(y > wall for wall in (0, depth, depth + CORRIDOR_M, 2 * depth + CORRIDOR_M))


def _numbered(messages: Messages) -> Messages:
    return messages.with_columns(message=pl.int_range(1, pl.len() + 1).cast(pl.String))
