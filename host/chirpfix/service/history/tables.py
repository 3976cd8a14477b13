"""A device's history as the tables that `chirpfix history` prints."""

from datetime import datetime

import polars as pl

from chirpfix.service.history.queries import device_positions, device_stays
from chirpfix.service.positions.locator import SiteModel
from chirpfix.site import Site

_TIME = pl.Datetime("us", "UTC")
_COORDINATES = dict.fromkeys(("latitude", "longitude", "x", "y", "radius_m"), pl.Float64())
_STAYS = pl.Schema(
    {
        "device": pl.String(),
        "start": _TIME,
        "end": _TIME,
        "place": pl.String(),
        **_COORDINATES,
        "former_name": pl.String(),
    }
)
_FIXES = pl.Schema(
    {
        "time": _TIME,
        "f_cnt": pl.Int64(),
        "status": pl.String(),
        "place": pl.String(),
        "confidence": pl.Float64(),
        **_COORDINATES,
        "source": pl.String(),
    }
)


def stays_table(site: Site, name: str, after: datetime | None, before: datetime | None) -> pl.DataFrame:
    rows = device_stays(site, site.place_index(), site.devices.get(name), after, before)
    return pl.DataFrame(rows, _STAYS)


def fixes_table(site: Site, name: str, after: datetime | None, before: datetime | None) -> pl.DataFrame:
    """The position of each message, smoothed if the site has a model."""
    device = site.devices.get(name)
    model = SiteModel(site) if site.model_path.exists() else None
    rows = device_positions(site, site.place_index(), device, after, before, smooth_with=model)
    return pl.DataFrame(rows, _FIXES).select(pl.lit(device.name).alias("device"), pl.all())
