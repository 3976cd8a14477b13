"""The regional parameters (RP002-1.0.4) as data. A "rate" is LoRaWAN's data rate index, DR."""

JOIN_DELAY_S = 5  # to RX1 of a join-request; RX2 is always a second after RX1
SUB_BAND = 2  # of US915 and AU915: the one that The Things Network and our gateways use
FIXED_CHANNELS = 64
UPLINK_DWELL, DOWNLINK_DWELL = 1, 2  # bits that say in which direction a frame may last only 400 ms
_FIXED_SPACING_HZ = 200_000
_MIN_DWELL_RATE = 2


class Band:
    """A stretch of spectrum in which a transmitter may be on for one part in `one_in` of an hour."""

    def __init__(self, low_hz: int, high_hz: int, one_in: int) -> None:
        self.low_hz = low_hz
        self.high_hz = high_hz
        self.one_in = one_in


class Region:
    """EU868, and the base of the other regions. It has a few default channels, and the network adds more."""

    name = "EU868"
    fixed_plan = False
    max_eirp_dbm = 16
    # Rate: spreading factor, bandwidth in kHz, max bytes of payload and MAC commands together.
    uplink_rates = {
        0: (12, 125, 51),
        1: (11, 125, 51),
        2: (10, 125, 51),
        3: (9, 125, 115),
        4: (8, 125, 242),
        5: (7, 125, 242),
        6: (7, 250, 242),
    }
    downlink_rates = uplink_rates
    join_sf = 7
    max_rx1_offset = 5
    rx2_hz = 869_525_000
    rx2_rate = 0
    dwell_limits = 0  # those that apply until the network sends TxParamSetupReq
    takes_tx_params = False
    bands: "tuple[Band, ...]" = (
        Band(863_000_000, 865_000_000, 1000),
        Band(865_000_000, 868_000_000, 100),
        Band(868_000_000, 868_600_000, 100),
        Band(868_700_000, 869_200_000, 1000),
        Band(869_400_000, 869_650_000, 10),
        Band(869_700_000, 870_000_000, 100),
    )

    def join_channels(self, sub_band: int = SUB_BAND) -> "list[int]":
        """The frequencies, in Hz, that a device may use before the network has said anything."""
        return [868_100_000, 868_300_000, 868_500_000]

    def channels(self, sub_band: int = SUB_BAND) -> "list[int]":
        """The 125 kHz channels that our gateways listen on, the join channels first."""
        return self.join_channels() + [867_100_000 + 200_000 * n for n in range(5)]

    def cf_list(self, sub_band: int = SUB_BAND) -> bytes:
        """The end of a join-accept that gives a device those channels."""
        extra = self.channels()[len(self.join_channels()) :]
        return b"".join([(hz // 100).to_bytes(3, "little") for hz in extra]) + b"\0" if extra else b""

    def rx1(
        self, uplink_hz: int, uplink_rate: int, offset: int = 0, dwell_limits: int = 0
    ) -> "tuple[int, int]":
        """The frequency and rate of the first receive window."""
        if offset > 5:  # AS923 and IN865 raise the rate by 1 or 2. We cannot follow that into FSK.
            return uplink_hz, min(uplink_rate + offset - 5, max(self.downlink_rates))
        return uplink_hz, max(uplink_rate - offset, _MIN_DWELL_RATE if dwell_limits & DOWNLINK_DWELL else 0)

    def uplink_rate(self, sf: int, bandwidth_khz: int = 125) -> "int | None":
        for rate, (rate_sf, rate_khz, _) in self.uplink_rates.items():
            if rate_sf == sf and rate_khz == bandwidth_khz:
                return rate
        return None

    def band_of(self, frequency_hz: int) -> "Band | None":
        """The band that holds the whole of a 125 kHz channel; None where nothing may be sent."""
        for band in self.bands:
            if band.low_hz + 62_500 <= frequency_hz <= band.high_hz - 62_500:
                return band
        return None


class Us915(Region):
    """64 fixed channels of 125 kHz, in sub-bands of eight, and eight of 500 kHz that we never send on."""

    name = "US915"
    fixed_plan = True
    max_eirp_dbm = 30
    first_hz = 902_300_000
    first_wide_hz = 903_000_000
    uplink_rates = {0: (10, 125, 11), 1: (9, 125, 53), 2: (8, 125, 125), 3: (7, 125, 242), 4: (8, 500, 242)}
    downlink_rates = {
        8: (12, 500, 53),
        9: (11, 500, 129),
        10: (10, 500, 242),
        11: (9, 500, 242),
        12: (8, 500, 242),
        13: (7, 500, 242),
    }
    join_sf = 10
    max_rx1_offset = 3
    rx1_rate_of_rate_0 = 10
    rx2_hz = 923_300_000
    rx2_rate = 8
    bands = (Band(902_000_000, 928_000_000, 1),)

    def channel_hz(self, channel: int) -> int:
        return self.first_hz + _FIXED_SPACING_HZ * channel

    def join_channels(self, sub_band: int = SUB_BAND) -> "list[int]":
        return [self.channel_hz(8 * (sub_band - 1) + n) for n in range(8)]

    def channels(self, sub_band: int = SUB_BAND) -> "list[int]":
        return self.join_channels(sub_band)

    def cf_list(self, sub_band: int = SUB_BAND) -> bytes:
        mask = 0xFF << 8 * (sub_band - 1) | 1 << FIXED_CHANNELS + sub_band - 1
        return mask.to_bytes(15, "little") + b"\x01"

    def rx1(
        self, uplink_hz: int, uplink_rate: int, offset: int = 0, dwell_limits: int = 0
    ) -> "tuple[int, int]":
        if self.uplink_rates[uplink_rate][1] == 500:
            channel = (uplink_hz - self.first_wide_hz + 800_000) // 1_600_000
        else:
            channel = (uplink_hz - self.first_hz + _FIXED_SPACING_HZ // 2) // _FIXED_SPACING_HZ
        rate = min(max(self.rx1_rate_of_rate_0 + uplink_rate - offset, 8), 13)
        return 923_300_000 + 600_000 * (channel % 8), rate


class Au915(Us915):
    name = "AU915"
    first_hz = 915_200_000
    first_wide_hz = 915_900_000
    uplink_rates = dict(Region.uplink_rates)
    uplink_rates[6] = (8, 500, 242)
    max_rx1_offset = 5
    rx1_rate_of_rate_0 = 8
    dwell_limits = UPLINK_DWELL
    takes_tx_params = True
    bands = (Band(915_000_000, 928_000_000, 1),)


class As923(Region):
    """Four groups that differ only in frequency.

    Which further channels are lawful differs between the countries of one group, so we use only the two
    default ones. A network server that knows the country may add more.
    """

    uplink_rates = dict(Region.uplink_rates)
    uplink_rates[2] = (10, 125, 115)
    downlink_rates = uplink_rates
    max_rx1_offset = 7
    rx2_rate = 2
    dwell_limits = UPLINK_DWELL
    takes_tx_params = True

    def __init__(self, name: str, first_hz: int, low_mhz: int, high_mhz: int) -> None:
        self.name = name
        self.rx2_hz = first_hz
        self.bands = (Band(low_mhz * 1_000_000, high_mhz * 1_000_000, 100),)

    def join_channels(self, sub_band: int = SUB_BAND) -> "list[int]":
        return [self.rx2_hz, self.rx2_hz + 200_000]

    def channels(self, sub_band: int = SUB_BAND) -> "list[int]":
        return self.join_channels()


class In865(Region):
    name = "IN865"
    max_eirp_dbm = 30
    uplink_rates = dict(Region.uplink_rates)
    del uplink_rates[6]
    downlink_rates = uplink_rates
    max_rx1_offset = 7
    rx2_hz = 866_550_000
    rx2_rate = 2
    bands = (Band(865_000_000, 867_000_000, 1),)

    def join_channels(self, sub_band: int = SUB_BAND) -> "list[int]":
        return [865_062_500, 865_402_500, 865_985_000]

    def channels(self, sub_band: int = SUB_BAND) -> "list[int]":
        return self.join_channels() + [865_232_500, 866_185_000, 866_385_000, 866_585_000, 866_785_000]


REGIONS = {
    region.name: region
    for region in (
        Region(),
        Us915(),
        Au915(),
        As923("AS923", 923_200_000, 915, 928),
        As923("AS923-2", 921_400_000, 920, 923),
        As923("AS923-3", 916_600_000, 915, 921),
        As923("AS923-4", 917_300_000, 917, 920),
        In865(),
    )
}
