"""Putting the application together, with the code of its role and no other."""

from machine import WDT

from chirpfix_core.lorawan.mac import Mac
from chirpfix_core.settings import LOG_FILE

from ..app import Beacon
from ..hardware import Hardware
from ..link import Link
from ..position import Position
from ..screen.canvas import Canvas
from ..survey import Survey
from ..update.poller import Poller
from .loader import unload
from .settings import Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from drivers.radio import Radio

    from ..anchor import Anchor
    from ..app import Page
    from ..sender import Sender
    from ..store import Store


def assemble(watchdog: WDT, position: Position, pages: "list[Page]") -> "Beacon | Anchor":
    settings = Settings()
    hardware, canvas, radio = _bring_up(settings)
    if settings.role == "anchor":
        from ..anchor import Anchor

        return Anchor(settings, hardware, canvas, watchdog, radio)
    mac = Mac(
        settings.region,
        settings.sub_band,
        settings.dev_eui,
        settings.join_eui,
        settings.app_key,
        settings.antenna_gain_db,
        settings.fair_use,
    )
    listen = settings.role == "listen"
    store = _restore(settings, mac)
    unload("bring_up", "restore")
    survey = Survey(hardware, mac, settings.burst, listen)
    link = Link(hardware, radio, mac, store)
    updates = Poller(hardware, mac, store, link, position)
    parts = (settings.interval_ms, mac, store, link, position, survey, updates)
    schedule: Sender
    if listen:
        from ..listen.listener import Listener
        from ..listen.log import Log
        from ..listen.schedule import Schedule as Listening

        listener = Listener(radio, settings.region.name, settings.ping_key)
        schedule = Listening(*parts, listener=listener, log=Log(LOG_FILE), reporting=settings.report)
    elif settings.scans:
        from ..scan.schedule import Schedule as Scanning

        schedule = Scanning(*parts)
    else:
        from ..schedule import Schedule

        schedule = Schedule(*parts)
    beacon = Beacon(settings.name, settings.is_tracker, hardware, canvas, watchdog, schedule, pages)
    link.wait = beacon.wait
    _check_memory(settings)
    return beacon


def _check_memory(settings: Settings) -> None:
    if settings.scans:
        from ..scan.memory import check

        check()


def _bring_up(settings: Settings) -> "tuple[Hardware, Canvas, Radio]":
    from .bring_up import open_board, open_display, open_radio

    _check_memory(settings)
    hardware = open_board()
    return hardware, Canvas(open_display(hardware)), open_radio(hardware, settings.first_channel_hz)


def _restore(settings: Settings, mac: Mac) -> "Store":
    from .restore import restore

    return restore(settings, mac)
