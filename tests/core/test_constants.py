from chirpfix.core.micropython.constants import inline_constants

SIZES = b"""from micropython import const
BYTES = const(4)
FIRST, SECOND = range(2)
NAME = "sizes"
UNKNOWN = len(NAME)
"""
USER = b"""from . import sizes
from .sizes import (
    BYTES,
    NAME,
)
LESS = -BYTES - sizes.SECOND
def describe(self):
    from box.sizes import FIRST
    return f"BYTES {BYTES} {NAME}", LESS ** 2, FIRST, self.BYTES, sizes.UNKNOWN
"""


def test_integer_constants_are_inlined_and_every_line_keeps_its_number():
    inlined = inline_constants({"box/__init__.py": b"", "box/user.py": USER, "box/sizes.py": SIZES})
    assert inlined["box/sizes.py"] == b'pass\npass\npass\nNAME = "sizes"\nUNKNOWN = len(NAME)\n'
    assert inlined["box/user.py"].decode().splitlines() == [
        "from . import sizes",
        "from .sizes import NAME",
        *[""] * 3,
        "pass",
        "def describe(self):",
        "    pass",
        '    return f"BYTES {(4)} {NAME}", (-5) ** 2, (0), self.BYTES, sizes.UNKNOWN',
    ]
