"""Uplinks from the JSON of The Things Stack v3 and of ChirpStack v3 and v4, live or saved."""

import binascii
import math
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import orjson

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import gateway_key
from chirpfix.core.times import is_date
from chirpfix.core.uplink import Reception, Uplink, arrival_time, gateway_position, is_signal, merged_copies

MAX_NAME = 200
MAX_RECEPTIONS = 1000

_MARKS_OF_SERVERS = (
    {"name", "identifiers"},
    {"end_device_ids", "correlation_ids"},
    {"devEUI", "devAddr", "rxInfo"},
)

Event = dict[str, Any]


class MalformedUplink(ChirpfixError):
    """An event that says it is an uplink, but cannot be read as one."""


def is_server_uplink(event: Event) -> bool:
    """Whether `Parser` would read this as an uplink."""
    event = _unwrapped(event)
    if "rxInfo" in event:
        return "deviceInfo" in event or ("devEUI" in event and "fCnt" in event)  # a join has no counter
    return "uplink_message" in event


def is_server_event(event: Event) -> bool:
    """Whether this is any event of a server that `Parser` knows, such as a join or a console's trace."""
    return any(event.keys() >= keys for keys in _MARKS_OF_SERVERS)


class Parser:
    """Reads events one by one, and counts in `drops` the receptions and uplinks that it leaves out."""

    def __init__(self, drops: Counter[str]) -> None:
        self.drops = drops
        self.gateway_euis: dict[str, str] = {}  # of the gateways reported by both name and EUI so far

    def parse(self, event: Any, received: float = math.nan) -> Uplink | None:
        """The uplink in `event`, or None for any other event. `received` is its time if it has none."""
        event = _unwrapped(event)
        if not isinstance(event, dict):
            raise MalformedUplink("it is not a JSON object")
        try:
            if not is_server_uplink(event):
                self.drops["not_an_uplink"] += 1
            elif event.get("simulated"):
                self.drops["simulated_uplink"] += 1
            elif "uplink_message" in event:
                return self._things_stack(event, received)
            elif "deviceInfo" in event:
                return self._chirpstack_4(event, received)
            else:
                return self._chirpstack_3(event, received)
        except KeyError as error:
            raise MalformedUplink(f"it has no {error}") from None
        except (AttributeError, TypeError):
            raise MalformedUplink("a field has the wrong type") from None
        except (ValueError, OverflowError) as error:
            raise MalformedUplink(str(error)[:MAX_NAME]) from None
        return None

    def _things_stack(self, event: Event, received: float) -> Uplink:
        # The Things Stack omits every field that is zero.
        ids, message = event["end_device_ids"], event["uplink_message"]
        settings = message.get("settings") or {}
        lora = (settings.get("data_rate") or {}).get("lora") or {}
        name = _name(ids["device_id"])
        eui = ids.get("dev_eui") or ""
        heard = [
            (
                self._things_stack_gateway(rx),
                rx.get("rssi", rx.get("channel_rssi")),
                rx.get("snr", 0 if lora else None),
                rx.get("fine_timestamp"),
                _position(rx.get("location")),
            )
            for rx in _records(message.get("rx_metadata"))
        ]
        return Uplink(
            device=_eui(eui) if eui.strip("0") else name,
            time=_time(message.get("received_at"), event.get("received_at")) or received,
            receptions=self._receptions(heard),
            f_cnt=_whole_number(message.get("f_cnt", 0), "f_cnt", 1 << 32),
            sf=_whole_number(lora.get("spreading_factor"), "spreading_factor", 13) or None,
            frequency_hz=_whole_number(settings.get("frequency"), "frequency", 1 << 32) or None,
            port=_whole_number(message.get("f_port"), "f_port", 256) or 0,
            payload=_payload(message.get("frm_payload")),
            decoded=_decoded(message.get("decoded_payload")),
            device_name=name,
            registered=_registered(message.get("locations")),
        )

    def _things_stack_gateway(self, rx: Event) -> str | None:
        ids = rx.get("gateway_ids") or {}
        name, eui = ids.get("gateway_id"), ids.get("eui")
        if name == "packetbroker":
            broker = rx.get("packet_broker") or {}
            name, eui = broker.get("forwarder_gateway_id"), broker.get("forwarder_gateway_eui")
            tenant = broker.get("forwarder_tenant_id") or broker.get("forwarder_net_id")
            # A name is unique only within its tenant, unless it spells an EUI.
            if name and tenant != broker.get("home_network_tenant_id") and not name.startswith("eui-"):
                name = f"{name}@{tenant}"
        if not eui:
            return self.gateway_euis.get(_gateway(name), _gateway(name)) if name else None
        if name and len(self.gateway_euis) < 100_000:
            self.gateway_euis[_gateway(name)] = _gateway(eui)
        return _gateway(eui)

    def _chirpstack_4(self, event: Event, received: float) -> Uplink:
        device, radio = event["deviceInfo"], event.get("txInfo") or {}
        lora = (radio.get("modulation") or {}).get("lora") or {}
        records = _records(event["rxInfo"])
        heard = [
            (
                _gateway(rx.get("gatewayId") or ""),
                rx.get("rssi"),
                rx.get("snr", 0 if lora else None),
                rx.get("fineTimeSinceGpsEpoch"),
                _position(rx.get("location")),
            )
            for rx in records
        ]
        return Uplink(
            device=_eui(device["devEui"]),
            # `time` may come from a gateway's clock.
            time=_time(records[0].get("nsTime") if records else None, event.get("time")) or received,
            receptions=self._receptions(heard),
            f_cnt=_whole_number(event.get("fCnt", 0), "fCnt", 1 << 32),
            sf=_whole_number(lora.get("spreadingFactor"), "spreadingFactor", 13) or None,
            frequency_hz=_whole_number(radio.get("frequency"), "frequency", 1 << 32) or None,
            port=_whole_number(event.get("fPort"), "fPort", 256) or 0,
            payload=_payload(event.get("data")),
            decoded=_decoded(event.get("object")),
            device_name=_name(device["deviceName"]) if device.get("deviceName") else None,
        )

    def _chirpstack_3(self, event: Event, received: float) -> Uplink:
        radio, records = event.get("txInfo") or {}, _records(event["rxInfo"])
        frequency = _whole_number(radio.get("frequency"), "frequency", 1 << 32) or None
        sf = _whole_number(
            (radio.get("loRaModulationInfo") or {}).get("spreadingFactor"), "spreadingFactor", 13
        )
        rate = _whole_number(radio.get("dr", event.get("dr")), "dr", 16)
        heard = [
            (
                _encoded_gateway(rx.get("gatewayID") or ""),
                rx.get("rssi"),
                rx.get("loRaSNR"),
                stamp.get("time") if (stamp := rx.get("plainFineTimestamp")) else None,
                _position(rx.get("location")),
            )
            for rx in records
        ]
        # Older versions give no time of their own. Loggers add `_date`; the gateways' is the last resort.
        time = _time(event.get("publishedAt"), event.get("_date")) or _time(
            *(rx.get("time") for rx in records)
        )
        return Uplink(
            device=_eui(_hex(event["devEUI"])),
            time=time or received,
            receptions=self._receptions(heard),
            f_cnt=_whole_number(event["fCnt"], "fCnt", 1 << 32),
            sf=sf or _spreading_factor(rate, frequency),
            frequency_hz=frequency,
            port=_whole_number(event.get("fPort"), "fPort", 256) or 0,
            payload=_payload(event.get("data")),
            decoded=_decoded(event.get("object") or event.get("objectJSON")),
            device_name=_name(event["deviceName"]) if event.get("deviceName") else None,
        )

    def named_receptions(self, heard: list[Any]) -> list[Reception]:
        """The receptions in rows of gateway, RSSI, SNR, stamp, latitude and longitude, from any JSON."""
        try:
            named = [
                (
                    _gateway("" if name in (None, "packetbroker") else str(name)),
                    *signals,
                    gateway_position(latitude, longitude),
                )
                for name, *signals, latitude, longitude in heard
            ]
        except ValueError as error:
            raise MalformedUplink(str(error)) from None
        return self._receptions(named)

    def _receptions(self, heard: list[Any]) -> list[Reception]:
        """The strongest copy from each gateway. There is one per antenna, and more for a close sender."""
        strongest: dict[str, Reception] = {}
        for gateway, rssi, snr, stamp, (latitude, longitude) in heard:
            if not gateway:
                self.drops["unnamed_gateway"] += 1
                continue
            arrival_ns = None if stamp is None else arrival_time(stamp)
            if not is_signal(rssi, snr):
                rssi, snr = _number(rssi), _number(snr) if snr is not None else None
                if not is_signal(rssi, None):
                    if arrival_ns is None:
                        self.drops["impossible_signal"] += 1
                        continue
                    rssi = snr = None
                elif not is_signal(rssi, snr):
                    self.drops["impossible_snr"] += 1
                    snr = None
            copy = Reception(gateway, rssi, snr, latitude, longitude, arrival_ns)
            strongest[gateway] = merged_copies(strongest[gateway], copy) if gateway in strongest else copy
        return list(strongest.values())


def _unwrapped(event: Any) -> Any:
    """The Storage Integration wraps a message in `result`, and the console wraps it in `data`."""
    for wrapper in ("result", "data") if isinstance(event, dict) else ():
        if wrapper in event and isinstance(event[wrapper], dict):
            event = event[wrapper]
    return event


def _records(value: Any) -> list[Event]:
    records = list(value or ())
    if len(records) > MAX_RECEPTIONS:
        raise ValueError(f"it has more than {MAX_RECEPTIONS} receptions")
    return records


def _position(location: Any) -> tuple[float, float] | tuple[None, None]:
    """Protobuf's JSON omits a coordinate that is zero."""
    if isinstance(location, dict):
        return gateway_position(location.get("latitude", 0), location.get("longitude", 0))
    return None, None


def _registered(locations: Any) -> tuple[float, float] | None:
    """Where a user has put the device. The Things Stack lists positions that solvers found beside it."""
    for location in locations.values() if isinstance(locations, dict) else ():
        if isinstance(location, dict) and location.get("source") == "SOURCE_REGISTRY":
            latitude, longitude = _position(location)
            if latitude is not None and longitude is not None:
                return latitude, longitude
    return None


def _name(text: str) -> str:
    if not (text.isprintable() and 0 < len(text) <= MAX_NAME):
        raise ValueError(f"{text[:40]!r} is not a name of 1 to {MAX_NAME} printable characters")
    return text


@lru_cache(maxsize=4096)
def _gateway(text: str) -> str:
    return text and gateway_key(_name(text))


@lru_cache(maxsize=4096)
def _encoded_gateway(eui: str) -> str:
    return _gateway(_hex(eui))


@lru_cache(maxsize=4096)
def _eui(text: str) -> str:
    with suppress(ValueError):
        if len(eui := bytes.fromhex(text)) == 8:
            return eui.hex()
    raise ValueError(f"{text[:40]!r} is not an EUI of 16 hex digits")


def _hex(eui: str) -> str:
    """ChirpStack v3 writes an EUI in hex or in base64, depending on its marshaler."""
    return binascii.a2b_base64(eui).hex() if len(eui) == 12 and eui.endswith("=") else eui


def _number(value: Any) -> float:
    """Protobuf's JSON may write any number as a string."""
    with suppress(ValueError, TypeError, OverflowError):
        return math.nan if isinstance(value, bool) else float(value)
    return math.nan


def _whole_number(value: Any, field: str, limit: int) -> int | None:
    """A whole number from 0 to below `limit`. Protobuf's JSON writes large ones as strings."""
    if value is None or (type(value) is int and 0 <= value < limit):
        return value
    with suppress(ValueError, TypeError, OverflowError):
        if 0 <= (number := int(value)) < limit and number == float(value):
            return number
    raise ValueError(f"its {field} is not a whole number from 0 to {limit - 1}")


def _time(*texts: str | None) -> float | None:
    """The first of these RFC 3339 times that comes from a clock that was set."""
    for text in texts:
        if text:
            moment = datetime.fromisoformat(text)
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
            if is_date(seconds):
                return seconds
    return None


def _payload(text: str | None) -> bytes:
    """A payload that a logger has rewritten or redacted counts as empty. The receptions still count."""
    try:
        return binascii.a2b_base64(text or "", strict_mode=True)
    except ValueError:
        return b""


def _decoded(value: Any) -> Event | None:
    if isinstance(value, str):
        with suppress(orjson.JSONDecodeError):
            value = orjson.loads(value)
    return value if isinstance(value, dict) else None


def _spreading_factor(data_rate: int | None, frequency_hz: int | None) -> int | None:
    """Every channel plan counts its 125 kHz rates down from SF12, except US915, which starts at SF10."""
    if data_rate is None or frequency_hz is None:
        return None
    sf = (10 if 902_000_000 <= frequency_hz < 915_000_000 else 12) - data_rate
    return sf if sf >= 7 else None
