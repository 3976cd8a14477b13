"""The names of a beacon's files, and the settings that it accepts. Flashing and the firmware both use these.

The files lie beside main.py. Each JSON file is one UTF-8 object, and keys that are not listed are ignored.

    board.json      A board's description from boards/, with absent parts left out.
    identity.json   {"format": 1, "name": "parcel-1", "dev_eui": HEX16, "join_eui": HEX16, "app_key": HEX32}
                    Written for a new beacon; afterwards it tells flashing which beacon this is.
                    In the roles listen and anchor also "ping_key": HEX32, and in the last "anchor": NUMBER.
    settings.json   {"format": 1, "region": "EU868", "network": "builtin" | "ttn" | "chirpstack"}
                    and any of DEFAULTS below. With "ttn" the beacon keeps to that network's fair use.
                    A change of region, network or sub-band makes it join again.
    lookup.bin      The model's table. Absent until the site has a model; within layout.beacon_room,
                    and of the role's kind.
    places.txt      A line "NUMBER<tab>PATH" for each place of the site, in the order in which the survey
                    screen offers them. UTF-8; may be absent. The screen draws ASCII and the accented Latin
                    letters below U+0180, so flashing spells other characters in ASCII.

The beacon keeps its DevNonce, session, counters and survey log in the folder state/, which flashing never
touches. An update by downlink replaces the last three files above, and has files of its own (updates.py).
"""

from .lorawan.regions import REGIONS, SUB_BAND

FORMAT = 1
BOARD_FILE = "board.json"
IDENTITY_FILE = "identity.json"
SETTINGS_FILE = "settings.json"
LOOKUP_FILE = "lookup.bin"
PLACES_FILE = "places.txt"
STATE_FOLDER = "state"
LOG_FILE = STATE_FOLDER + "/survey.log"

ROLES = ("echo", "listen", "anchor")
MODES = ("handheld", "tracker")  # a tracker deep-sleeps through long gaps between uplinks
DEFAULTS = {
    "role": "echo",
    "mode": "handheld",
    "report": False,  # whether a listening beacon sends its position every interval
    "scan": "off",  # "wifi" has an echo beacon add the access points that it hears to its uplinks
    "interval_s": 300,  # between uplinks when nobody presses the button
    "antenna_gain_db": 2,
    "sub_band": SUB_BAND,  # US915 and AU915
    "burst": 20,  # uplinks in a survey burst, until another count is chosen on the screen
}
RANGES = {"interval_s": (10, 86_400), "antenna_gain_db": (-10, 14), "sub_band": (1, 8), "burst": (1, 999)}
CHOICES: "dict[str, tuple[object, ...]]" = {
    "format": (FORMAT,),
    "region": tuple(REGIONS),
    "role": ROLES,
    "mode": MODES,
    "report": (False, True),
    "scan": ("off", "wifi"),
}


def is_allowed(key: str, value: object) -> bool:
    """Whether a setting may have this value. `key` is one of RANGES or CHOICES."""
    if key in CHOICES:
        return value in CHOICES[key]
    low, high = RANGES[key]
    return isinstance(value, (int, float)) and low <= value <= high
