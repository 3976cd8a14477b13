"""History for the command line, which has no running service to ask."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.networks.clock import Clock
from chirpfix.service.history.history import History
from chirpfix.service.history.queries import all_positions, device_stays
from chirpfix.service.history.usage import Usage
from chirpfix.service.live_site import LiveSite
from chirpfix.service.positions.locator import SiteLocator, SiteModel
from chirpfix.service.watches.timing import TimingWatch
from chirpfix.site import Site
from chirpfix.site.serve_lock import ServeLock

log = logging.getLogger(__name__)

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
    rows = device_stays(site, site.place_index(), site.devices.get(name), after, before, time.time())
    return pl.DataFrame(rows, _STAYS)


def fixes_tables(
    site: Site, name: str, after: datetime | None, before: datetime | None
) -> Iterator[pl.DataFrame]:
    """The position of each message, smoothed if the site has a model, in parts."""
    device = site.devices.get(name)
    model = SiteModel(site) if site.model_path.exists() else None
    for rows in all_positions(site, site.place_index(), device, after, before, model):
        yield pl.DataFrame(rows, _FIXES).select(pl.lit(device.name).alias("device"), pl.all())


def stored_usage(site: Site, device_type: str | None) -> Usage:
    """The reports, with the devices as the service has last saved them."""
    history = History(LiveSite(site, Clock()))
    history.monitor.resume()
    return history.usage(device_type)


def locate_imported(site: Site) -> None:
    """Give imported messages their positions and stays, as far as there is something to locate them with."""
    if not site.past.unlocated():
        return
    with ExitStack() as stack:
        try:
            stack.enter_context(ServeLock(site))
        except ChirpfixError:
            log.info("The site is being served, and the service is locating the imported messages.")
        else:
            asyncio.run(_locate(site))


async def _locate(site: Site) -> None:
    live = LiveSite(site, Clock())
    if site.model_path.exists():
        try:
            live.locator = SiteLocator(live.registry, SiteModel(site))
        except ChirpfixError as error:
            log.warning("The imported messages have no positions yet: %s", error)
            return
    await TimingWatch(live).check(live.locator.model)
    history = History(live)
    history.monitor.resume()
    await history.relocation.look_for_imports()
    await history.relocation.finish()
    if fault := history.relocation.progress.error:
        raise ChirpfixError(fault)
    if not live.locator.can_locate and site.past.unlocated():
        log.warning("Imported messages without a GPS fix have no positions yet. Run `chirpfix train` first.")
