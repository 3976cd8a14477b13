"""The headings that tables and JSON records use for each role, and those that the user has chosen."""

import logging
import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.phrases import listed
from chirpfix.formats.logs.gps import NOT_OF_THE_UPLINK
from chirpfix.formats.options import PLACE_LEVELS, ReadOptions

# As `heading_word` spells them. Where a table has several for one role, the earlier one is used.
SEQUENCE_NUMBERS = "seqno seq seqnum seqnumber sequence sequencenumber counter"
# Such as "Received Time", "recvTime" and "rx_timestamp_ms".
_RECEPTION_TIMES = " ".join(
    event + moment + unit
    for event in ("rx", "recv", "receive", "received", "reception", "transceived", "uplink", "packet")
    for moment in ("time", "timestamp", "at")
    for unit in ("", "utc", "ms", "us")
)
_HEADINGS = {
    "message": "message messageid msg msgid uplinkid packetid",
    "time": "time rxtime timestamp ts datetime receivedat reportedat timeutc utc unixtime epoch"
    f" timestamputc timestampms {_RECEPTION_TIMES}",
    "date": "date",
    "device": "device deviceid devid deveui deviceeui devicename nodeaddr devaddr node nodeid beacon phoneid",
    "f_cnt": f"fcnt fcntup fcount framecounter framecount framecounterup framecountup {SEQUENCE_NUMBERS}",
    "sf": "sf spreadingfactor",
    "datarate": "datarate datr dr spreading",
    "frequency_mhz": "frequencymhz frequency freq freqmhz frequencyhz freqhz frequencykhz"
    " ulfrequency uplinkfrequency rxfrequency",
    "gateway": "gateway gatewayid gatewayeui gwaddr gw gwid gweui gtwid gatewayname basestation"
    " bsid bssid apid anchor anchorid receiver receiverid routeridhex routerid macaddress mac ap",
    "rssi": "rssi rssidbm rss channelrssi gatewayrssi",
    "snr": "snr snrdb lsnr lorasnr gatewaysnr",
    "arrival_ns": "arrivalns arrivaltimens finetimestamp finetimestampns ftime fts finetimesincegpsepoch",
    "place": "place label location placename placeid locationid locationname",
    "class": "class target",
    "building": "building buildingid",
    "floor": "floor floorid",
    "sector": "sector zone",
    "room": "room roomid",
    "point": "point pointid",
    "latitude": "latitude lat gpslat gpslatitude devicelat devicelatitude",
    "longitude": "longitude lon long lng gpslon gpslng gpslongitude devicelon devicelongitude",
    "x": "x xm posx xpos positionx locx coordx xcoord xcoordinate easting ecoord",
    "y": "y ym posy ypos positiony locy coordy ycoord ycoordinate northing ncoord",
}
# The role of each word, and its rank among the words for that role.
ROLES = {
    word: (role, rank)
    for role, words in _HEADINGS.items()
    for rank, word in enumerate(dict.fromkeys(words.split()))
}
# In a payload, these keys are more often a sensor's readings than labels.
LABELS = ("place", *PLACE_LEVELS, "x", "y")
_LABEL_PARENTS = ("", "position", "location", "label", "labels", "truth")

_MAX_HEADING_CHARACTERS = 200  # the rest is not looked at, because the patterns are slow on long text
_UNIT = re.compile(r"\s*[(\[](dbm?|[kmg]?hz|m|s|ms|utc|deg(rees)?|°|wgs ?84)[)\]]|[\s_]dbm?$", re.IGNORECASE)

log = logging.getLogger(__name__)


def without_unit(heading: str) -> str:
    plain = unicodedata.normalize("NFKC", heading[:_MAX_HEADING_CHARACTERS])  # without full-width brackets
    return _UNIT.sub("", plain).strip("# ")


@lru_cache(maxsize=4096)
def heading_word(heading: str) -> str:
    """The heading in lower case, without its unit, spaces or punctuation."""
    return re.sub(r"[\W_]", "", without_unit(heading).casefold())


def last_word(path: str) -> str:
    """The word of a dotted path's last key, or of the last two if these have a role, as `device.id` has."""
    words = [heading_word(key) for key in path.split(".")[-2:]]
    return "".join(words) if words[-1] not in ROLES and "".join(words) in ROLES else words[-1]


def describes_message(path: str, role: str) -> bool:
    """Whether the field at this dotted path is about its message, and not a gateway or a sensor's reading."""
    *parents, _ = path.split(".")
    if role in LABELS:
        return ".".join(parents) in _LABEL_PARENTS
    return not any(map(NOT_OF_THE_UPLINK.search, parents))


def chosen_positions(header: Sequence[str], options: ReadOptions, source: str) -> dict[str, int]:
    """The column for each role that `--column` names. Case and punctuation only break a tie."""
    positions = {}
    for role, wanted in options.columns.items():
        if not wanted:
            continue
        found = [i for i, heading in enumerate(header) if heading == wanted]
        found = found or [
            i for i, heading in enumerate(header) if heading_word(heading) == heading_word(wanted)
        ]
        found = found or [i for i, heading in enumerate(header) if heading.endswith(f".{wanted}")]
        if len(found) != 1:
            problem = "several columns have" if found else "no column has"
            raise ChirpfixError(
                f"{source}: --column {role}={wanted[:60]}, but {problem} that heading. "
                f"The columns are {listed(header, 20)}."
            )
        positions[role] = found[0]
    return positions


def report_reading(
    source: str, content: str, headings: Mapping[str, str], ignored: Sequence[str] = (), noun: str = "column"
) -> None:
    """Say in one line how a file was read. `headings` holds the heading or key of each role."""
    parts = [f"read {content}"]
    if headings:
        used = (role if heading == role else f"{role}={heading}" for role, heading in headings.items())
        parts.append("used " + ", ".join(used))
    if ignored:
        parts.append(f"ignored {len(ignored)} {noun}(s): {listed(ignored, 20)}")
    log.log(logging.WARNING if ignored else logging.INFO, "%s: %s", source, "; ".join(parts))
