"""The built-in network server: checks each merged frame, delivers it, and answers it."""

import asyncio
import binascii
from collections.abc import Collection
from dataclasses import dataclass

from chirpfix.core.uplink import Reception, Uplink
from chirpfix.networks.airtime import airtime_ledger
from chirpfix.networks.builtin import join_frames
from chirpfix.networks.builtin.devices import ADDRESS_BITS, DeviceSessions, LiveSession
from chirpfix.networks.builtin.downlinks import Scheduler
from chirpfix.networks.builtin.forwarders import Forwarders, GatewayLink
from chirpfix.networks.builtin.mac_commands import downlink_commands
from chirpfix.networks.builtin.merging import MIN_RETRY_S, RX1_DELAY_S, MergedFrame, Merger, strength
from chirpfix.networks.builtin.semtech import Packet
from chirpfix.networks.clock import Clock
from chirpfix.networks.source import Deliver, Source
from chirpfix.site import Site
from chirpfix_core.lorawan import frames
from chirpfix_core.lorawan.regions import JOIN_DELAY_S, REGIONS

SYNC_S = 1.0

_EU_RX2_RATE = 3  # SF9, where an echo takes a seventh of the airtime that it does at the default SF12
_ADR_ACK_REQUEST = 0x40  # in FCtrl, the sixth byte
# Downlinks take the uplink's counter, and a device refuses a gap of 16,384 or more in its downlink counter.
_MAX_COUNTER_GAP = 8192
_MAX_RETRIES = 7


@dataclass(slots=True)
class _Reply:
    """The one downlink that an uplink may have."""

    session: LiveSession
    merged: MergedFrame
    data: frames.Data
    sent: bool = False


@dataclass(slots=True)
class _Received:
    """An authentic data frame."""

    frame: bytes
    data: frames.Data
    reply: _Reply
    answered: bool = False  # whether the service has had its chance to fill the reply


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
        self._airtime = airtime_ledger(site.folder, clock)
        self._forwarders = Forwarders(clock, self.drops, self._handle_packets, self._handle_tx_error)
        self._merger = Merger(
            clock, self.drops, self._forwarders, self._handle_frame, self._offer_early, self._offer_complete
        )
        self._scheduler = Scheduler(region, clock, self.drops, self._airtime, self._forwarders.transmit)
        self._devices = DeviceSessions(site, self._forwarders.admit)

    async def start(self, deliver: Deliver, answer_early: Deliver | None = None) -> None:
        self._deliver, self._answer_early = deliver, answer_early
        await self._devices.load()
        self.address = self._forwarders.listen(*self.address)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._forwarders.run())
                while True:
                    await asyncio.sleep(SYNC_S)
                    await self.synchronise()
        finally:
            self._merger.flush()
            self._forwarders.close()
            await self._airtime.save()
            await self._devices.close()

    async def synchronise(self) -> None:
        self.fault = self._forwarders.fault
        self._forwarders.count_overflows()
        await asyncio.gather(self._airtime.save(), self._devices.synchronise())

    def answer(self, uplink: Uplink, port: int, payload: bytes, *, background: bool = False) -> bool:
        reply = uplink.route
        if reply is None or reply.sent:
            self.drops["downlink_too_late"] += 1
            return False
        reply.data.port, reply.data.payload = port, payload
        return self._send(reply, background)

    def may_hold_downlink(self, device: str) -> bool:
        return False

    def gateways_seen(self) -> dict[str, float]:
        # Converted only now, so that setting the date does not make gateways look silent.
        offset = self.clock.now() - self.clock.monotonic()
        links = self._forwarders.gateways.values()
        return {link.eui: link.last_seen + offset for link in links if link.last_seen is not None}

    def _handle_packets(self, packets: list[Packet]) -> None:
        self._merger.add(packets)

    def _handle_tx_error(self, gateway: GatewayLink, token: int, error: str) -> None:
        self._scheduler.refused(gateway, token, error)

    def _handle_frame(self, merged: MergedFrame) -> _Received | None:
        strongest = max(merged.copies.values(), key=strength)
        try:
            frame = binascii.a2b_base64(merged.data + "==")
            merged.frequency_hz = round(strongest.frequency_mhz * 10_000) * 100
        except (ValueError, OverflowError):
            self.drops["malformed_packet"] += 1
            return None
        rate = self._rates.get(strongest.data_rate)
        if rate is None or not self._region.band_of(merged.frequency_hz):
            self.drops["outside_channel_plan"] += 1
            return None
        merged.rate = rate
        kind = frames.frame_type(frame)
        try:
            if kind == frames.JOIN_REQUEST:
                self._handle_join(frame, merged)
            elif kind in (frames.UNCONFIRMED_UP, frames.CONFIRMED_UP):
                return self._handle_data(frame, merged)
            else:
                self.drops["not_an_uplink"] += 1
        except frames.FrameError:
            self.drops["malformed_frame"] += 1
        return None

    def _handle_join(self, frame: bytes, merged: MergedFrame) -> None:
        eui = join_frames.parse_join_request(frame).dev_eui.hex()
        if eui not in self._devices.registered:
            self._refuse(eui, "unknown_device", "it is not registered with `chirpfix beacon add`")
            return
        accept = frames.JoinAccept(0, 0, 0, 0, self._rx2_rate, RX1_DELAY_S, self._region.cf_list())
        try:
            accept_frame, saving = self._devices.join(frame, accept, merged.time)
        except frames.MicError:
            self._refuse(eui, "bad_mic", "its AppKey is not the one that is registered")
            return
        except frames.ReplayError:
            self._refuse(eui, "replay", "it reused a DevNonce; if it was reset, remove it and add it again")
            return
        self.refusals.clear(eui)

        def send() -> None:
            if saving.exception():
                self.drops["join_not_saved"] += 1
            else:
                self._scheduler.send(merged, accept_frame, JOIN_DELAY_S, self._region.rx2_rate)

        self.clock.call_after(saving, send)

    def _handle_data(self, frame: bytes, merged: MergedFrame) -> _Received | None:
        address = frames.address_of(frame)
        session = self._devices.by_address.get(address)
        if session is None:
            self.drops["unknown_device"] += 1
            if address < 1 << ADDRESS_BITS:  # any other address is another network's
                self.refusals.add(
                    f"{address:08x}", None, "this address has no session, so it must join again"
                )
            return None
        if frame == session.last_frame:
            self._handle_repeat(session, merged, frames.frame_type(frame) == frames.CONFIRMED_UP)
            return None
        eui = session.saved.dev_eui
        try:
            data = session.open(frame)
        except frames.MicError:
            self._refuse(eui, "bad_mic", "its session key is not the server's, so it must join again")
            return None
        except frames.ReplayError:
            self._refuse(eui, "replay", "it reused a frame counter; if it was reset, it must join again")
            return None
        self.refusals.clear(eui)
        self._devices.note_uplink(session, data.f_cnt)
        session.last_frame, session.last_heard, session.repeats = frame, merged.arrived, 0
        return _Received(frame, data, _Reply(session, merged, frames.Data(data.f_cnt, ack=data.confirmed)))

    def _offer_early(self, received: _Received) -> None:
        self._offer(self._answer_early, [received])

    def _offer_complete(self, complete: list[_Received]) -> None:
        """A device's uplink waits until its previous one is answered, so that the counters rise in order."""
        by_device: dict[str, _Received] = {}
        for received in complete:
            device = received.reply.session.saved.dev_eui
            if device in by_device:
                self._offer(self._deliver, by_device.values())
                by_device = {}
            by_device[device] = received
        self._offer(self._deliver, by_device.values())

    def _offer(self, consumer: Deliver | None, some: Collection[_Received]) -> None:
        """Show the service the uplinks as merged so far. The first time, also send what the MAC owes."""
        unanswered = [received for received in some if not received.answered]
        for received in unanswered:
            reply, data = received.reply, received.data
            reply.data.f_cnt = max(data.f_cnt, reply.session.saved.f_cnt_down)
            reply.data.options = downlink_commands(self._region, reply.session, data, reply.merged)
        if consumer:
            self._hand_over(consumer, *map(self._uplink, some))
        for received in unanswered:
            received.answered, reply, down = True, received.reply, received.reply.data
            counter_gap = down.f_cnt - reply.session.saved.f_cnt_down
            is_asked = down.options or down.ack or received.frame[5] & _ADR_ACK_REQUEST
            if (is_asked or counter_gap >= _MAX_COUNTER_GAP) and not reply.sent:
                down.port, down.payload = None, b""  # there may be room where there was none for an answer
                self._send(reply)

    def _uplink(self, received: _Received) -> Uplink:
        data, reply = received.data, received.reply
        merged = reply.merged
        sf = self._region.uplink_rates[merged.rate][0]
        down = self._scheduler.transmitting(merged, len(received.frame))
        if merged.awaited:
            down += merged.still_to_come(self.clock.monotonic())
        return Uplink(
            device=reply.session.saved.dev_eui,
            time=merged.time,
            receptions=[
                Reception._make((gateway.eui, copy.rssi, copy.snr, *gateway.position, copy.arrival_ns))
                for gateway, copy in merged.copies.items()
            ],
            f_cnt=data.f_cnt,
            sf=sf,
            frequency_hz=merged.frequency_hz,
            port=data.port or 0,
            payload=data.payload if data.port else b"",
            down=tuple(sorted(set(down))) if down else (),
            route=reply,
            answered=received.answered,
        )

    def _handle_repeat(self, session: LiveSession, merged: MergedFrame, confirmed: bool) -> None:
        """A very slow gateway's copy, or a retransmission by a device that missed its acknowledgement."""
        self.drops["late_copy"] += 1
        if (
            confirmed
            and merged.arrived - session.last_heard >= MIN_RETRY_S
            and session.repeats < _MAX_RETRIES
        ):
            session.last_heard, session.repeats = merged.arrived, session.repeats + 1
            # The counter that it missed is still good, and without a payload no key stream is used twice.
            self._send(_Reply(session, merged, frames.Data(session.saved.f_cnt_up - 1, ack=True)))

    def _refuse(self, eui: str, kind: str, reason: str) -> None:
        self.drops[kind] += 1
        device = self._devices.registered.get(eui)
        self.refusals.add(eui, device.name if device else None, reason)

    def _send(self, reply: _Reply, background: bool = False) -> bool:
        saved, data = reply.session.saved, reply.data
        if frames.DATA_OVERHEAD_BYTES + len(data.options) + len(data.payload) > frames.MAX_FRAME_BYTES:
            self.drops["downlink_too_long"] += 1
            return False
        frame = frames.build_data(reply.session.keys, frames.DOWN, data)
        reply.sent = self._scheduler.send(reply.merged, frame, RX1_DELAY_S, self._rx2_rate, background)
        if reply.sent:
            saved.f_cnt_down = max(saved.f_cnt_down, data.f_cnt + 1)
            self._devices.unsaved.add(saved.dev_eui)
        return reply.sent
