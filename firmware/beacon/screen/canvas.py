"""Text on the screen, in MicroPython's ASCII font with accents added. It is copied to the serial port."""

from framebuf import MONO_VLSB, FrameBuffer

from drivers.ssd1306 import FRAME_PREFIX, HEIGHT, WIDTH, Ssd1306

LINE = 9  # pixels from one line of text to the next
_SERIAL_PREFIX = "[screen]"

# A line for each accent: its top row (0 is just above the letter) and its six columns' bits, the letters
# that have it, and their bare forms. It is one text because that takes a quarter of the heap of a table.
_ACCENTS = (
    "0011200 ÀÈÌÒÙàèìòù AEIOUaeiou\n"
    "0002110 ÁÉÍÓÚÝáéíóúýĆćĹĺŃńŔŕŚśŹź AEIOUYaeiouyCcLlNnRrSsZz\n"
    "0021120 ÂÊÎÔÛâêîôûĈĉĜĝĤĥĴĵŜŝŴŵŶŷ AEIOUaeiouCcGgHhJjSsWwYy\n"
    "0211221 ÃÑÕãñõĨĩŨũ ANOanoIiUu\n"
    "0220022 ÄËÏÖÜäëïöüÿŸ AEIOUaeiouyY\n"
    "0003300 ÅåŮůĊċĖėĠġİŻż AaUuCcEeGgIZz\n"
    "0022220 ĀāĒēĪīŌōŪū AaEeIiOoUu\n"
    "0012210 ĂăĔĕĞğĬĭŎŏŬŭČčĎďĚěĽľŇňŘřŠšŤťŽž AaEeGgIiOoUuCcDdEeLlNnRrSsTtZz\n"
    "0021021 ŐőŰű OoUu\n"
    "8002300 ÇçĢģĶķĻļŅņŖŗŞşŢţĄąĘęĮįŲų CcGgKkLlNnRrSsTtAaEeIiUu\n"
    "3884211 ØøŁłĐđÐðĦħŦŧ OoLlDdDdHhTt\n"
)
_SPELT = "ßss ÆAE æae ŒOE œoe ÞTh þth ĲIJ ĳij ıi ĸk ĿL ŀl ŉn ŊN ŋn ſs ×x °o ²2 ³3 µu ªa ºo ´' ·. «< »>"  # noqa: RUF001


class Canvas(FrameBuffer):
    """It also works without a display, or with one that stops answering."""

    def __init__(self, display: "Ssd1306 | None", to_serial: bool = True) -> None:
        self._frame = bytearray(FRAME_PREFIX + bytes(WIDTH * HEIGHT // 8))
        super().__init__(memoryview(self._frame)[len(FRAME_PREFIX) :], WIDTH, HEIGHT, MONO_VLSB)
        self._display = display
        self._to_serial = to_serial
        self._glyph = bytearray(8)
        self._glyph_canvas = FrameBuffer(self._glyph, 8, 8, MONO_VLSB)
        self._texts: list[str] = []
        self._shown: list[str] = []

    def clear(self) -> None:
        self.fill(0)
        self._texts = []

    def write(self, text: str, x: int, y: int, width: int = WIDTH, wide: int = 1, tall: int = 1) -> None:
        """One line, 8 * `tall` pixels high. What would not fit in `width` loses its middle."""
        if not text:
            return
        text = _fitted(_spelt(text), min(width, WIDTH - x) // wide)
        self._texts.append(text)
        for letter in text:
            bare = letter
            if letter > "~":
                bare = self._accent(letter, x, y, wide, tall)
            if tall == 1:
                self.text(bare, x - 1, y, 1)  # the font leaves its first column empty
            else:
                self._glyph_canvas.fill(0)
                self._glyph_canvas.text(bare, 0, 0, 1)
                self._columns(self._glyph, x - wide, y, wide, tall)
            x += _advance(letter) * wide

    def write_large(self, text: str, y: int) -> None:
        self.write(text, 0, y, WIDTH, 2 if 2 * width_of(text) <= WIDTH else 1, 2)

    def write_wrapped(self, text: str, y: int) -> None:
        line = ""
        for word in text.split():
            if line and width_of(line + " " + word) > WIDTH:
                self.write(line, 0, y)
                line, y = "", y + LINE
            line += " " + word if line else word
        self.write(line, 0, y)

    def show(self) -> None:
        try:
            if self._display:
                self._display.show(self._frame)
        except OSError:
            pass
        self._report(self._texts)

    def off(self) -> None:
        try:
            if self._display:
                self._display.off()
        except OSError:
            pass
        self._report([])

    def _report(self, texts: "list[str]") -> None:
        if self._to_serial and texts != self._shown:
            self._shown = texts
            print(_SERIAL_PREFIX, "\t".join(texts))

    def _accent(self, letter: str, x: int, y: int, wide: int, tall: int) -> str:
        at = _ACCENTS.find(letter)
        if at < 0:
            return "?"
        shape, letters, bare_forms = _ACCENTS[
            _ACCENTS.rfind("\n", 0, at) + 1 : _ACCENTS.find("\n", at)
        ].split()
        bare, row = bare_forms[letters.index(letter)], int(shape[0]) - 1
        if row < 0 and (bare.isupper() or bare in "dhijlt"):
            row -= 2
        self._columns(bytes(map(int, shape[1:])), x, y + row * tall, wide, tall)
        return bare

    def _columns(self, columns: "bytes | bytearray", x: int, y: int, wide: int, tall: int) -> None:
        for column in columns:
            for row in range(8):
                if column >> row & 1:
                    self.fill_rect(x, y + row * tall, wide, tall, 1)
            x += wide


def width_of(text: str) -> int:
    return sum([_advance(letter) for letter in _spelt(text)]) - 1


def _advance(letter: str) -> int:
    return 4 if letter == " " else 8 if letter in "MWmw4#&*/_" else 7


def _spelt(text: str) -> str:
    if len(text.encode()) > len(text):
        for spelling in _SPELT.split():
            text = text.replace(spelling[0], spelling[1:])
    return text


def _fitted(text: str, width: int) -> str:
    """Names of neighbouring places tend to differ at their ends, so both ends stay."""
    fitted, kept = text, min(len(text), width // 4)
    while 8 * len(fitted) > width and width_of(fitted) > width:
        kept -= 1
        fitted = text[: (kept + 1) // 2] + "~" + text[len(text) - kept // 2 :]
    return fitted
