"""How a concentrator is tuned in each region. These are The Things Network's plans."""

from dataclasses import dataclass
from typing import Any

from chirpfix_core.lorawan.regions import REGIONS, As923, Region


@dataclass(frozen=True)
class ChannelPlan:
    """A concentrator has two radios, and each channel is an offset from the nearer one."""

    channels_hz: list[int]
    radios_hz: tuple[int, int]
    transmit_hz: tuple[int, int]
    wide_channel: tuple[int, int, int] | None = None  # frequency, bandwidth in Hz, spreading factor
    fsk_hz: int | None = None

    def tuning(self, hz: int) -> dict[str, Any]:
        radio = min((0, 1), key=lambda index: abs(hz - self.radios_hz[index]))
        return {"enable": True, "radio": radio, "if": hz - self.radios_hz[radio]}


def _as923_plan(region: Region) -> ChannelPlan:
    first, second = channels = region.channels()
    (band,) = region.bands
    return ChannelPlan(channels, (first - 200_000, second + 400_000), (band.low_hz, band.high_hz))


PLANS = {
    "EU868": ChannelPlan(
        REGIONS["EU868"].channels(),
        radios_hz=(867_500_000, 868_500_000),
        transmit_hz=(863_000_000, 870_000_000),
        wide_channel=(868_300_000, 250_000, 7),
        fsk_hz=868_800_000,
    ),
    "US915": ChannelPlan(
        REGIONS["US915"].channels(),
        radios_hz=(904_300_000, 905_000_000),
        transmit_hz=(923_000_000, 928_000_000),
        wide_channel=(904_600_000, 500_000, 8),
    ),
    "AU915": ChannelPlan(
        REGIONS["AU915"].channels(),
        radios_hz=(917_200_000, 917_900_000),
        transmit_hz=(915_000_000, 928_000_000),
        wide_channel=(917_500_000, 500_000, 8),
    ),
    **{name: _as923_plan(region) for name, region in REGIONS.items() if isinstance(region, As923)},
    "IN865": ChannelPlan(
        REGIONS["IN865"].channels(),
        radios_hz=(865_200_000, 866_385_000),
        transmit_hz=(865_000_000, 867_000_000),
    ),
}
