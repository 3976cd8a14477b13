"""What each heading of a table means."""

import re
from dataclasses import dataclass, field, replace

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import gateway_key

# Headings in lower case, without punctuation or units. Where a table has several, the earlier one counts.
_HEADINGS = {
    "message": "message messageid msg msgid uplinkid packetid",
    "time": "time rxtime timestamp ts datetime receivedat timeutc utc unixtime epoch",
    "date": "date",
    "device": "device deviceid devid deveui deviceeui devicename nodeaddr devaddr node nodeid beacon phoneid",
    "f_cnt": "fcnt fcntup fcount framecounter framecount",
    "sf": "sf spreadingfactor",
    "datarate": "datarate datr",
    "frequency_mhz": "frequencymhz frequency freq freqmhz frequencyhz freqhz frequencykhz",
    "channel": "channel",
    "gateway": "gateway gatewayid gatewayeui gwaddr gw gwid gweui gatewayname basestation"
    " bsid bssid apid anchor anchorid receiver receiverid macaddress mac ap",
    "rssi": "rssi rssidbm rss channelrssi gatewayrssi",
    "snr": "snr snrdb lsnr lorasnr gatewaysnr",
    "place": "place label location placename placeid locationid locationname",
    "class": "class target",
    "building": "building buildingid",
    "floor": "floor floorid",
    "sector": "sector zone",
    "room": "room roomid",
    "point": "point pointid",
    "latitude": "latitude lat gpslat gpslatitude",
    "longitude": "longitude lon long lng gpslon gpslng gpslongitude",
    "x": "x xm posx xpos positionx locx coordx xcoord xcoordinate easting ecoord",
    "y": "y ym posy ypos positiony locy coordy ycoord ycoordinate northing ncoord",
}
PLACE_LEVELS = ("building", "floor", "sector", "room", "point")
_ROLES = {word: (role, rank) for role, words in _HEADINGS.items() for rank, word in enumerate(words.split())}

_HEADING_CHARACTERS = 200  # that count: the patterns below are slow on long text
_UNIT = re.compile(r"\s*[(\[](dbm?|[kmg]?hz|m|s|ms|utc|deg(rees)?|°|wgs ?84)[)\]]|[\s_]dbm?$", re.IGNORECASE)
_MEASURE = re.compile(r"(rssi|snr)[\s_.:(\[-]*(.+?)[)\]]?|(.+?)[\s_.:(\[-]*(rssi|snr)[)\]]?", re.IGNORECASE)
_PUBLIC_FORMAT = re.compile(r"(bs|wap)[ _]?\d+")
_GATEWAY_NAME = re.compile(r"(bs|wap|ap|gw|gateway|anchor|mac)[ _-]?\d+|[0-9a-f]{16}|(\w\w[:-]){5}\w\w")
_NAMING = re.compile(r"gateway|gtw|gw|bssid|mac|eui|name|ids?(?![a-z])")
_COORDINATE = re.compile(r"(.* )?(lat(itude)?|lon(gitude)?|lng|coord(inate)?)( .*)?|.+ long")
# In a table that has its labels elsewhere, these may as well name a gateway. Their values decide.
_ALSO_NAMES = {"device", "gateway", "class", *PLACE_LEVELS}
_RSSI = re.compile(r"-([3-9]\d|[12]\d\d)([.,]\d+)?")
# Quantities whose values can pass for RSSI.
_LOOKALIKE = re.compile(
    r"noise|temp(erature)?|dew(point)?|windchill|alt(itude)?|elevation|height|depth|(path)?loss|offset|esp|z"
    r"|sensitivity|power|mean|avg|average|median|min|max|best|std|heading|angle"
)


@dataclass
class GatewayColumn:
    name: str
    rssi: int
    certain: bool  # its heading alone says that it is a gateway; otherwise its values must
    snr: int | None = None
    named_by: int | None = None  # a column that says, row by row, which gateway this one holds


@dataclass
class Columns:
    """Positions in a header: of each role, and of the columns that may each hold one gateway."""

    roles: dict[str, int] = field(default_factory=dict)
    gateways: list[GatewayColumn] = field(default_factory=list)

    @property
    def one_row_per_reception(self) -> bool:
        return "gateway" in self.roles and "rssi" in self.roles


def interpret(header: list[str], sample: list[list[str]], source: str) -> Columns:
    headings = [_UNIT.sub("", heading[:_HEADING_CHARACTERS]).strip("# ") for heading in header]
    words = [re.sub(r"[\W_]", "", heading.casefold()) for heading in headings]
    if {"wap001", "relativeposition"} <= set(words):  # UJIIndoorLoc's degrees are metres
        words = [{"longitude": "x", "latitude": "y"}.get(word, word) for word in words]
    claimed = {i: _ROLES[word] for i, word in enumerate(words) if word in _ROLES}
    found = {role for role, _ in claimed.values()}
    if "rssi" not in found and found & {"place", "latitude", "x"}:
        claimed = {
            i: to for i, to in claimed.items() if not (to[0] in _ALSO_NAMES and _holds_rssi(sample, i))
        }
    columns = Columns()
    for (role, _), position in sorted((role, i) for i, role in claimed.items()):
        if (
            words[columns.roles.setdefault(role, position)] == words[position]
            and columns.roles[role] != position
        ):
            raise ChirpfixError(f"{source}: two columns are headed {header[position]!r}. Remove one.")
    for one, other in (("latitude", "longitude"), ("longitude", "latitude"), ("x", "y"), ("y", "x")):
        if one in columns.roles and other not in columns.roles:
            raise ChirpfixError(f"{source}: there is a column for {one} but none for {other}.")
    roles = columns.roles
    if not columns.one_row_per_reception:
        unclaimed = {i: heading for i, heading in enumerate(headings) if heading and i not in claimed}
        columns.gateways = _named_by_rows(_gateway_columns(unclaimed), unclaimed, sample)
        if "class" in roles and not roles.keys() & {"place", "latitude", "x", *PLACE_LEVELS}:
            roles["place"] = roles.pop("class")
    elif {"bssid", "ssid"} & set(words):  # one Wi-Fi scan spans many channels
        roles.pop("frequency_mhz", None)
        roles.pop("channel", None)
    return columns


def _holds_rssi(sample: list[list[str]], position: int) -> bool:
    cells = {row[position] for row in sample if position < len(row)} - {"", "0", "100", "NaN"}
    return bool(cells) and all(map(_RSSI.fullmatch, cells))


def _gateway_columns(headings: dict[int, str]) -> list[GatewayColumn]:
    marked, plain, snr = [], [], {}
    for position, heading in headings.items():
        measure = _MEASURE.fullmatch(heading)
        name = (measure[2] or measure[3]) if measure else heading
        words = re.findall("[a-z]+", name.casefold())
        axis = not measure and len(words) > 1 and bool({"x", "y"} & {words[0], words[-1]})
        lookalike = (axis or any(map(_LOOKALIKE.fullmatch, words))) and not {"gw", "gateway"} & set(words)
        if lookalike or _COORDINATE.fullmatch(" ".join(words)):
            continue
        if not measure:
            plain.append(GatewayColumn(name, position, bool(_GATEWAY_NAME.fullmatch(gateway_key(name)))))
        elif (measure[1] or measure[4]).casefold() == "snr":
            snr[gateway_key(name)] = position
        else:
            marked.append(GatewayColumn(name, position, certain=True))
    # Where the headings mark their gateways, no other column is one, whatever it holds.
    gateways = marked or [c for c in plain if _PUBLIC_FORMAT.fullmatch(gateway_key(c.name))] or plain
    for column in gateways:
        column.snr = snr.get(gateway_key(column.name))
    return gateways


def _named_by_rows(
    gateways: list[GatewayColumn], headings: dict[int, str], sample: list[list[str]]
) -> list[GatewayColumn]:
    """In `gateway_1, rssi_1, gateway_2, rssi_2`, as of a flattened log, 1 and 2 are no gateways but slots."""

    def slot(heading: str) -> str:
        return re.sub(r"[\W_]", "", _NAMING.sub("", heading.casefold()))

    taken = {position for column in gateways for position in (column.rssi, column.snr)}
    naming = {
        slot(heading): i
        for i, heading in headings.items()
        if i not in taken and _NAMING.search(heading.casefold()) and not _holds_rssi(sample, i)
    }
    naming.pop("", None)
    slots = [replace(column, named_by=naming.get(slot(column.name))) for column in gateways if column.certain]
    return [column for column in slots if column.named_by is not None] or gateways
