"""The built-in source: merges the gateways' copies of a frame, checks it, and answers it."""

import asyncio
import binascii
import math
from dataclasses import dataclass
from typing import Any

from chirpfix.core.uplink import Reception, Uplink, is_signal
from chirpfix.networks.builtin.devices import Joined, JoinedDevices
from chirpfix.networks.builtin.downlinks import HOUR_S, Copy, Heard, Scheduler
from chirpfix.networks.builtin.semtech import COUNTER_WRAP, Forwarders, Gateway
from chirpfix.networks.clock import Clock
from chirpfix.networks.ledger import Ledger
from chirpfix.networks.source import Deliver, Source
from chirpfix.site import Site
from chirpfix_core.lorawan import commands, frames
from chirpfix_core.lorawan.airtime import airtime_us
from chirpfix_core.lorawan.regions import JOIN_DELAY_S, REGIONS

MERGE_S = 0.2  # how long the copies of a frame are waited for, as in The Things Stack
MERGE_STEP_S = 0.005  # frames that fall due within this time are finished together
RX1_DELAY_S = 1
SYNC_S = 1.0

_EU_RX2_RATE = 3  # SF9, where an echo takes a seventh of the airtime that it does at the default SF12
_ADR_ACK_REQUEST = 0x40
# Downlinks take the uplink's counter, and a device accepts only so long a leap in theirs.
_MAX_LEAP = 8192
_MIN_RETRY_S = 3  # of a confirmed uplink: after RX2, and a second more
_MAX_RETRIES = 7
_MAX_QUEUED_DATAGRAMS = 10_000


@dataclass(slots=True)
class _Reply:
    """The one downlink that an uplink may have."""

    device: Joined
    heard: Heard
    data: frames.Data
    used: bool = False


class BuiltinSource(Source):
    name = "builtin"
    queues_downlinks = False
    address: tuple[str, int]

    def __init__(self, site: Site, udp: tuple[str, int], clock: Clock) -> None:
        super().__init__(clock)
        self.address = udp
        self._region = region = REGIONS[site.settings.region]
        self._rx2_rate = _EU_RX2_RATE if region.name == "EU868" else region.rx2_rate
        self._rates = {f"SF{sf}BW{khz}": rate for rate, (sf, khz, _) in region.uplink_rates.items()}
        self._airtime = Ledger(site.folder / "airtime.json", HOUR_S, clock)
        self._forwarders = Forwarders(clock, self.drops, self._collect, self._refused)
        self._scheduler = Scheduler(region, clock, self.drops, self._airtime, self._forwarders.transmit)
        self._devices = JoinedDevices(site, self._forwarders.admit)
        self._merging: dict[str, Heard] = {}  # by the frame in base64, oldest first
        self._waiting = False

    async def start(self, deliver: Deliver) -> None:
        self._deliver = deliver
        await self._devices.load()
        self.address = self._forwarders.listen(*self.address)

    async def run(self) -> None:
        try:
            while True:
                await asyncio.sleep(SYNC_S)
                await self.synchronise()
        finally:
            self._forwarders.read(_MAX_QUEUED_DATAGRAMS)
            self._finish_until(math.inf)
            self._forwarders.close()
            await self._airtime.save()
            await self._devices.close()

    async def synchronise(self) -> None:
        self._forwarders.count_overflows()
        await asyncio.gather(self._airtime.save(), self._devices.synchronise())

    def answer(self, uplink: Uplink, port: int, payload: bytes) -> bool:
        reply = uplink.route
        if reply is None or reply.used:
            self.drops["downlink_too_late"] += 1
            return False
        reply.data.port, reply.data.payload = port, payload
        return self._send(reply)

    def gateways_seen(self) -> dict[str, float]:
        return {gateway.eui: gateway.seen for gateway in self._forwarders.gateways.values() if gateway.seen}

    def _refused(self, gateway: Gateway, token: bytes, error: str) -> None:
        self._scheduler.refused(gateway, token, error)

    def _collect(self, gateway: Gateway, packet: Any) -> None:
        if packet["stat"] != 1:
            self.drops["bad_crc"] += 1
            return
        if packet["modu"] != "LORA":
            self.drops["outside_channel_plan"] += 1
            return
        rssi, snr, counter_us, data = packet["rssi"], packet["lsnr"], packet["tmst"], packet["data"]
        if snr is None or not is_signal(rssi, snr):
            self.drops["impossible_signal"] += 1
            return
        if type(counter_us) is not int or not 0 <= counter_us < COUNTER_WRAP:
            raise ValueError
        copy = Copy(rssi, snr, counter_us, packet)
        if heard := self._merging.get(data):
            # A gateway near a beacon hears it on other channels too, more weakly.
            if (other := heard.copies.get(gateway)) is None or copy[:2] > other[:2]:
                heard.copies[gateway] = copy
            return
        self._merging[data] = Heard(self.clock.now(), self.clock.monotonic(), {gateway: copy})
        if not self._waiting:
            self._waiting = True
            self.clock.call_later(MERGE_S + MERGE_STEP_S, self._finish_due)

    def _finish_due(self) -> None:
        try:
            now = self.clock.monotonic()
            # If the process was held up, copies that came in time are still in the socket.
            self._forwarders.read(_MAX_QUEUED_DATAGRAMS)
            self._finish_until(now - MERGE_S)
        finally:
            self._waiting = bool(self._merging)
            if self._waiting:
                due = next(iter(self._merging.values())).monotonic + MERGE_S
                self.clock.call_later(max(due - self.clock.monotonic(), 0) + MERGE_STEP_S, self._finish_due)

    def _finish_until(self, arrival: float) -> None:
        due = []
        for data, heard in self._merging.items():
            if heard.monotonic > arrival:
                break
            due.append(data)
        for data in due:
            try:
                self._finish(data, self._merging.pop(data))
            except frames.ReplayError:
                self.drops["replay"] += 1
            except frames.MicError:
                self.drops["bad_mic"] += 1
            except frames.FrameError:
                self.drops["malformed_frame"] += 1

    def _finish(self, data: str, heard: Heard) -> None:
        strongest = max(heard.copies.values(), key=lambda copy: copy[:2]).packet
        try:
            frame = binascii.a2b_base64(data + "==")  # the padding is optional
            heard.frequency_hz = round(strongest["freq"] * 10_000) * 100
            rate = self._rates.get(strongest["datr"])
        except (KeyError, TypeError, ValueError, OverflowError):
            self.drops["malformed_packet"] += 1
            return
        kind = frames.frame_type(frame)
        if rate is None or not self._region.band_of(heard.frequency_hz):
            self.drops["outside_channel_plan"] += 1
            return
        heard.rate = rate
        if kind == frames.JOIN_REQUEST:
            self._join(frame, heard)
        elif kind not in (frames.UNCONFIRMED_UP, frames.CONFIRMED_UP):
            self.drops["not_an_uplink"] += 1
        elif (device := self._devices.by_address.get(frames.address_of(frame))) is None:
            self.drops["unknown_device"] += 1
        elif frame == device.last_frame:
            self._repeat(device, heard, kind == frames.CONFIRMED_UP)
        else:
            self._uplink(device, frame, heard)

    def _join(self, frame: bytes, heard: Heard) -> None:
        accept = frames.JoinAccept(0, 0, 0, 0, self._rx2_rate, RX1_DELAY_S, self._region.cf_list())
        joined = self._devices.join(frame, accept, heard.time)
        if joined is None:
            self.drops["unknown_device"] += 1
            return
        accept_frame, saving = joined

        def send() -> None:
            if saving.exception():
                self.drops["join_not_saved"] += 1
            else:
                self._scheduler.send(heard, accept_frame, JOIN_DELAY_S, self._region.rx2_rate)

        self.clock.call_after(saving, send)

    def _uplink(self, device: Joined, frame: bytes, heard: Heard) -> None:
        data, session = device.open(frame), device.session
        self._devices.note_uplink(device, data.f_cnt)
        device.last_frame, device.last_heard, device.repeats = frame, heard.monotonic, 0
        sf, khz, _ = self._region.uplink_rates[heard.rate]
        down = frames.Data(max(data.f_cnt, session.f_cnt_down), ack=data.confirmed)
        if data.commands and (commands.LINK_CHECK, b"") in commands.split(data.commands, frames.UP):
            # The lowest SNR that can be received is -7.5 dB at SF7, and 2.5 dB less with each step.
            margin = max(copy.snr for copy in heard.copies.values()) + 2.5 * (sf - 4)
            down.options = bytes((commands.LINK_CHECK, max(int(margin), 0), min(len(heard.copies), 255)))
        reply = _Reply(device, heard, down)
        uplink = Uplink(
            device=session.dev_eui,
            time=heard.time,
            receptions=[
                Reception(gateway.eui, copy.rssi, copy.snr) for gateway, copy in heard.copies.items()
            ],
            f_cnt=data.f_cnt,
            sf=sf,
            frequency_hz=heard.frequency_hz,
            port=data.port or 0,
            payload=data.payload if data.port else b"",
            down=self._scheduler.deaf(heard, airtime_us(len(frame), sf, khz)),
            route=reply,
        )
        self._hand_over(self._deliver, uplink)
        owed = down.options or down.ack or frame[5] & _ADR_ACK_REQUEST
        if not reply.used and (owed or down.f_cnt - session.f_cnt_down >= _MAX_LEAP):
            down.port, down.payload = None, b""  # there may be room where there was none for an answer
            self._send(reply)

    def _repeat(self, device: Joined, heard: Heard, confirmed: bool) -> None:
        """A slow gateway's copy, or a device that has missed its acknowledgement."""
        self.drops["late_copy"] += 1
        if (
            confirmed
            and heard.monotonic - device.last_heard >= _MIN_RETRY_S
            and device.repeats < _MAX_RETRIES
        ):
            device.last_heard, device.repeats = heard.monotonic, device.repeats + 1
            # The counter that it missed is still good, and without a payload no key stream is used twice.
            self._send(_Reply(device, heard, frames.Data(device.session.f_cnt_up - 1, ack=True)))

    def _send(self, reply: _Reply) -> bool:
        session = reply.device.session
        if (
            len(reply.data.options) + len(reply.data.payload) + frames.DATA_OVERHEAD_BYTES
            > frames.MAX_FRAME_BYTES
        ):
            self.drops["downlink_too_long"] += 1
            return False
        frame = frames.build_data(reply.device.keys, frames.DOWN, reply.data)
        reply.used = self._scheduler.send(reply.heard, frame, RX1_DELAY_S, self._rx2_rate)
        if reply.used:
            session.f_cnt_down = max(session.f_cnt_down, reply.data.f_cnt + 1)
            self._devices.unsaved.add(session.dev_eui)
        return reply.used
