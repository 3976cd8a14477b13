"""Choosing a place, a spreading factor and a count with one button, and counting the burst."""

from chirpfix_core.lorawan.mac import Mac
from chirpfix_core.payloads import PLAIN, SURVEY_GPS, SURVEY_PLACE

from .hardware import Hardware
from .places import count_places, read_place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from drivers.gps import Gps

CLOSED, PICKING, SETTING, SENDING = range(4)
START, SF, COUNT, CANCEL = range(4)  # the rows while SETTING

MAX_WAIT_MS = 600_000  # a burst that resumed later than this would label the wrong place
_SPREADING_FACTORS = (7, 9, 11)
_COUNTS = (10, 20, 30, 100, 300)


class Survey:
    def __init__(self, hardware: Hardware, mac: Mac, count: int, listen: bool) -> None:
        self._hardware = hardware
        self._mac = mac
        self._unplaced = [(PLAIN, "No label")] + ([(SURVEY_GPS, "GPS")] if "gps" in hardware.board else [])
        self.rows = [START, SF, COUNT, CANCEL]
        if listen:  # only the beacon can label what it logs, and the anchors set the spreading factor
            self._unplaced, self.rows = [], [START, COUNT, CANCEL]
        self._counts = sorted(set(_COUNTS + (count,)))
        self.step = CLOSED
        self.row = START
        self.choice = self.place = 0
        self.choices = len(self._unplaced) + count_places()
        self._next_offset = 0  # in the places file
        self.kind, self.path = PLAIN, ""
        self.sf = _SPREADING_FACTORS[0]
        self.count = count
        self.sent = 0
        self.outcome = ""
        self.progress_ms = 0
        self.gps: Gps | None = None

    def next(self) -> None:
        """A short press, while PICKING or SETTING."""
        if self.step == PICKING:
            self._choose((self.choice + 1) % self.choices)
        else:
            self.row = _after(self.row, self.rows)

    def act(self, now_ms: int) -> None:
        if self.step == CLOSED:
            self.step, self.outcome = PICKING if self.choices else CLOSED, ""
            if self.choices and not self.path:
                self._choose(0)
        elif self.step == PICKING:
            self.step, self.row = SETTING, START
        elif self.step == SENDING:
            self.stop("Stopped")
        elif self.row == START:
            self.step, self.sent, self.progress_ms = SENDING, 0, now_ms
            if self.kind == SURVEY_GPS:
                self.gps = self._hardware.open_gps()
        elif self.row == SF:
            self.sf = _after(self.sf, [sf for sf in _SPREADING_FACTORS if self._mac.allows(sf)])
        elif self.row == COUNT:
            self.count = _after(self.count, self._counts)
        else:
            self.step = CLOSED

    def count_one(self, now_ms: int) -> None:
        self.sent += 1
        self.progress_ms = now_ms
        if self.sent >= self.count:
            self.stop("Done")

    def stop(self, outcome: str) -> None:
        self.step, self.outcome, self.gps = CLOSED, outcome, None
        self._hardware.close_gps()

    def _choose(self, choice: int) -> None:
        """Go to the first choice, or to the one after the present one."""
        self.choice = choice
        if choice == 0:
            self._next_offset = 0
        if choice < len(self._unplaced):
            self.place, (self.kind, self.path) = 0, self._unplaced[choice]
        else:
            self.kind = SURVEY_PLACE
            self.place, self.path, self._next_offset = read_place(self._next_offset)


def _after(value: int, rising: "list[int]") -> int:
    """The next greater value in the list, or its first after its last."""
    for other in rising:
        if other > value:
            return other
    return rising[0]
