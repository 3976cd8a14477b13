"""Reading back what store.py has saved."""

import errno
import hashlib
import json

import machine

from chirpfix_core.lorawan.frames import MAX_F_CNT
from chirpfix_core.lorawan.mac import Mac
from chirpfix_core.lorawan.session import load_session
from chirpfix_core.settings import STATE_FOLDER

from ..fault import Fault
from ..store import AIRTIME_RESERVE_MS, FORMAT, VOLATILE_FIELDS, Reserve, Store, checksum
from .settings import Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def restore(settings: Settings, mac: Mac) -> Store:
    # A session is good only for the keys and the network that made it.
    network = f"{settings.region.name} {settings.sub_band} {settings.network}".encode()
    owner = hashlib.sha256(settings.app_key + settings.dev_eui + settings.join_eui + network)
    store = Store(STATE_FOLDER, mac, owner.digest()[:4].hex())
    memory = machine.RTC().memory()
    try:
        if machine.reset_cause() != machine.PWRON_RESET and memory and memory[:4] == checksum(memory[4:]):
            _load(store, mac, json.loads(memory[4:]), True)
        else:
            with open(store.path) as file:
                _load(store, mac, json.load(file), False)
    except (OSError, KeyError, TypeError, ValueError) as error:
        if not (isinstance(error, OSError) and error.errno == errno.ENOENT):
            raise Fault("Bad saved state", "Flash it with --erase, as a new beacon.") from None
    return store


def _load(store: Store, mac: Mac, record: "dict[str, Any]", exact: bool) -> None:
    if record["format"] != FORMAT:
        raise ValueError
    mac.dev_nonce, mac.off_ms = record["dev_nonce"], record["off_ms"]
    if exact:
        store.clock_offset_ms, store.next_uplink_ms, reserve = record["store"]
        store.reserve = Reserve(*reserve)
        for name, value in zip(VOLATILE_FIELDS, record["volatile"]):
            setattr(mac, name, value)
    behind_ms = record["clock_ms"] - store.now_ms()
    store.clock_offset_ms += max(behind_ms, 0) if exact else behind_ms
    if not exact:
        mac.quiet_until_ms = record["clock_ms"] + mac.off_ms  # it may have sent just before the cut
    if mac.fair_use and record["fair_use"]:
        mac.fair_use.ahead, mac.fair_use.entries = record["fair_use"]
        if not exact:
            mac.fair_use.spend(record["clock_ms"], AIRTIME_RESERVE_MS, 0)
            mac.fair_use.ahead = 0
    if record["owner"] != store.owner:
        mac.join_attempts = mac.join_after_ms = mac.check_after_ms = store.next_uplink_ms = 0
        return
    mac.join_nonce = record["join_nonce"]
    if record["session"] and (exact or record["f_cnt_up"] <= MAX_F_CNT):
        mac.session = load_session(mac.region, mac.sub_band, record["session"])
        if not exact:
            mac.session.f_cnt_up = record["f_cnt_up"]
