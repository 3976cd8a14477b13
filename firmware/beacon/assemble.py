"""Putting the application together, with the code of its role and no other."""

from machine import WDT

from chirpfix_core.lorawan.mac import Mac
from chirpfix_core.settings import LOG_FILE

from .app import Beacon
from .canvas import Canvas
from .hardware import Hardware
from .link import Link
from .loader import load_pages, unload
from .position import Position
from .settings import Settings
from .survey import Survey
from .update.poller import Poller

TYPE_CHECKING = False
if TYPE_CHECKING:
    from drivers.radio import Radio

    from .anchor import Anchor
    from .sender import Sender
    from .store import Store


def assemble(
    hardware: Hardware, canvas: Canvas, watchdog: WDT, table: "bytearray | None"
) -> "Beacon | Anchor":
    settings = Settings()
    radio = _open_radio(hardware, settings)
    if settings.role == "anchor":
        from .anchor import Anchor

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
    unload("bring_up", "restore")  # before the lookup takes its scratch space
    position, survey = Position(table, listen), Survey(hardware, mac, settings.burst, listen)
    link = Link(hardware, radio, mac, store)
    updates = Poller(hardware, mac, store, link, position)
    parts = (settings.interval_ms, mac, store, link, position, survey, updates)
    schedule: Sender
    if listen:
        from .listen.listener import Listener
        from .listen.log import Log
        from .listen.schedule import Schedule as Listening

        listener = Listener(radio, settings.region.name, settings.ping_key)
        schedule = Listening(*parts, listener=listener, log=Log(LOG_FILE), reporting=settings.report)
    else:
        from .schedule import Schedule

        schedule = Schedule(*parts)
    beacon = Beacon(
        settings.name, settings.is_tracker, hardware, canvas, watchdog, schedule, load_pages(listen)
    )
    link.wait = beacon.wait
    return beacon


def _open_radio(hardware: Hardware, settings: Settings) -> "Radio":
    from .bring_up import open_radio

    return open_radio(hardware, settings.first_channel_hz)


def _restore(settings: Settings, mac: Mac) -> "Store":
    from .restore import restore

    return restore(settings, mac)
