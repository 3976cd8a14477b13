"""How much airtime a gateway may take, and how much it has taken."""

from pathlib import Path

from chirpfix.core.uplink import Uplink
from chirpfix.networks.clock import Clock
from chirpfix.networks.ledger import Ledger
from chirpfix_core.lorawan.airtime import airtime_us
from chirpfix_core.lorawan.frames import DATA_OVERHEAD_BYTES
from chirpfix_core.lorawan.regions import Band, Region

_HOUR_S = 3600
# A gateway hears nothing while it transmits, so there is a limit even where the law sets none.
_MAX_BACKGROUND_US = 72_000_000


def airtime_ledger(folder: Path, clock: Clock) -> Ledger:
    """The microseconds that each `account` has spent in the last hour."""
    return Ledger(folder / "airtime.json", _HOUR_S, clock)


def account(gateway: str, band: Band) -> str:
    return f"{gateway} {band.low_hz}"


def allowance_us(band: Band, *, background: bool) -> int:
    """A downlink is sent only while its account stays within this.

    A `background` one, such as a fragment of a model, leaves half of the duty cycle for echoes and joins.
    """
    lawful_us = _HOUR_S * 1_000_000 // band.one_in
    return min(lawful_us // 2, _MAX_BACKGROUND_US) if background else lawful_us


class AirtimeEstimate:
    """An upper bound on each gateway's airtime in RX1, on a network server that picks the gateway itself.

    ChirpStack picks at random among the gateways that heard the uplink well, so all of them are charged
    until it reports which one has sent the downlink.
    """

    def __init__(self, folder: Path, region: Region, clock: Clock) -> None:
        self._ledger = airtime_ledger(folder, clock)
        self._region = region
        self._unconfirmed: dict[str, tuple[list[str], int]] = {}  # by device: who was charged, and how much

    def has_room(self, uplink: Uplink, payload_bytes: int) -> bool:
        """Whether a background downlink of this size may answer the uplink."""
        window = self._rx1(uplink, payload_bytes)
        if window is None:
            return False
        band, length_us = window
        spent_us = max(map(self._ledger.spent, _accounts(uplink, band)), default=0)
        return spent_us + length_us <= allowance_us(band, background=True)

    def spend(self, uplink: Uplink, payload_bytes: int) -> None:
        if window := self._rx1(uplink, payload_bytes):
            band, length_us = window
            accounts = _accounts(uplink, band)
            for each in accounts:
                self._ledger.spend(each, length_us)
            self._unconfirmed[uplink.device] = accounts, length_us

    def note_sent(self, device: str, gateway: str, frequency_hz: int) -> None:
        """Charge only this gateway for the device's latest downlink."""
        band = self._region.band_of(frequency_hz)
        if band and device in self._unconfirmed:
            accounts, length_us = self._unconfirmed.pop(device)
            for each in accounts:
                self._ledger.refund(each, length_us)
            self._ledger.spend(account(gateway, band), length_us)

    async def save(self) -> None:
        await self._ledger.save()

    def _rx1(self, uplink: Uplink, payload_bytes: int) -> tuple[Band, int] | None:
        """The band and airtime of the answer, or None for an uplink outside the region's channel plan."""
        region = self._region
        uplink_rate = region.uplink_rate(uplink.sf or 0)
        if uplink_rate is None or not uplink.frequency_hz:
            return None
        frequency_hz, rate = region.rx1(uplink.frequency_hz, uplink_rate)
        band = region.band_of(frequency_hz)
        if band is None:
            return None
        sf, bandwidth_khz, _ = region.downlink_rates[rate]
        return band, airtime_us(DATA_OVERHEAD_BYTES + payload_bytes, sf, bandwidth_khz, crc=False)


def _accounts(uplink: Uplink, band: Band) -> list[str]:
    return [account(reception.gateway, band) for reception in uplink.receptions]
