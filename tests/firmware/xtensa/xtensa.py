"""Just enough of an ESP32 to run the viper functions of a .mpy file.

The instructions are those of the Xtensa ISA that mpy-cross emits; any other is refused. The helpers are those
of MicroPython's py/nativeglue.h. An unaligned or stray access fails, as it would on the chip.
"""

import io
import itertools
import struct

_WORD = 0xFFFFFFFF
_VIPER = 2
_STACK_BYTES = 4096
_REGION_BITS = 20  # each buffer has a region of its own, so that running off its end is noticed
_AS_INT = 2  # viper's type; those above 3 are pointers
_BRANCHES = {1: int.__eq__, 9: int.__ne__, 2: int.__lt__, 10: int.__ge__}


def signed(value, bits=32):
    return (value & (1 << bits) - 1 ^ 1 << bits - 1) - (1 << bits - 1)


def read_mpy(content):
    """The module's names, and the machine code of its viper functions in the order of the source."""
    stream, codes = io.BytesIO(content[4:]), []

    def number():
        value = 0
        while True:
            byte = stream.read(1)[0]
            value = value << 7 | byte & 0x7F
            if byte < 0x80:
                return value

    def function():
        header = number()
        code = stream.read(header >> 3)
        if header & 3 == _VIPER:
            codes.append(code)
            number()  # its flags
        for _ in range(number() if header & 4 else 0):
            function()

    name_count, constant_count = number(), number()
    names = [
        None if (n := number()) & 1 else stream.read(n // 2 + 1)[:-1].decode() for _ in range(name_count)
    ]
    assert stream.read(constant_count) == b"\0", "the table of helpers should be the only constant"
    function()
    return names, codes


class Esp32:
    """`functions` names the module's viper functions, in order."""

    def __init__(self, mpy, functions):
        self._names, codes = read_mpy(mpy)
        self._codes = dict(zip(functions, codes, strict=True))
        self._regions = [b""]
        self._objects = {}  # by address: a function's name, a buffer's address, or an int beyond 31 bits
        self._addresses = itertools.count(0x4000_0000, 16)
        self._stack = self._place(bytearray(_STACK_BYTES))
        self._globals = 1
        helpers = self._words(*range(50))  # a helper's address is its number
        name_table = self._place(struct.pack(f"<{len(self._names)}H", *range(len(self._names))))
        self._function = self._words(0, self._words(0, 2, name_table, self._words(helpers)))
        self.instructions = self.stack_bytes = 0

    def call(self, name, *arguments):
        """Buffers are changed in place."""
        boxed = [self._box(a) if isinstance(a, int) else self._new(self._place(a)) for a in arguments]
        top = self._stack + _STACK_BYTES
        return self._unbox(self._run(name, len(boxed), self._words(*boxed), top))

    def _place(self, buffer):
        self._regions.append(memoryview(buffer).cast("B"))
        return len(self._regions) - 1 << _REGION_BITS

    def _words(self, *values):
        return self._place(struct.pack(f"<{len(values)}I", *values))

    def _at(self, address, size):
        start = address & (1 << _REGION_BITS) - 1
        cells = self._regions[address >> _REGION_BITS][start : start + size]
        assert len(cells) == size and not address % size, f"bad access of {size} bytes at {address:#x}"
        return cells

    def _load(self, address, size=4):
        return int.from_bytes(self._at(address, size), "little")

    def _store(self, address, value, size=4):
        self._at(address, size)[:] = value.to_bytes(4, "little")[:size]

    def _new(self, content):
        address = next(self._addresses)
        self._objects[address] = content
        return address

    def _box(self, value):
        return (value << 1 | 1) & _WORD if value == signed(value, 31) else self._new(value)

    def _unbox(self, word):
        return signed(word) >> 1 if word & 1 else self._objects[word]

    def _help(self, number, a, b, c, stack):
        match number:
            case 3:  # object to native
                return self._unbox(a) if b else a
            case 4:  # native to object
                assert b == _AS_INT
                return self._box(signed(a))
            case 5:  # swap globals: 0 if they stay the same
                old, self._globals = self._globals, a or self._globals
                return old if old != self._globals else 0
            case 7:  # load a global
                return self._new(self._names[a])
            case 27:
                return self._run(self._objects[a], b, c, stack)
            case 32 | 33 | 49:  # the exception handler's push, pop and setjmp
                return 0
            case 46:
                return signed(a) // signed(b)
            case 47:
                return signed(a) % signed(b)
        raise NotImplementedError(f"helper {number}: the kernel should not work on objects")

    def _run(self, name, count, arguments, stack):
        code, pc, shift = self._codes[name] + b"\0", 0, 0
        a = [0, stack, self._function, count, 0, arguments] + [0xDEAD_BEEF] * 10
        while True:
            self.instructions += 1
            word = int.from_bytes(code[pc : pc + 3], "little")
            op, t, s, r, high = word & 15, word >> 4 & 15, word >> 8 & 15, word >> 12 & 15, word >> 16
            here, pc = pc, pc + (2 if op >= 8 else 3)
            match op:
                case 2 if r < 3:  # l8ui, l16ui, l32i
                    a[t] = self._load(a[s] + (high << r), 1 << r)
                case 2 if r == 5:  # s16i
                    self._store(a[s] + 2 * high, a[t], 2)
                case 2 if r == 6:  # s32i
                    self._store(a[s] + 4 * high, a[t])
                case 2 if r == 10:  # movi
                    a[t] = signed(s << 8 | high, 12) & _WORD
                case 2 if r == 12:  # addi
                    a[t] = a[s] + signed(high, 8) & _WORD
                case 8:  # l32i.n
                    a[t] = self._load(a[s] + 4 * r)
                case 9:  # s32i.n
                    self._store(a[s] + 4 * r, a[t])
                case 10:  # add.n
                    a[r] = a[s] + a[t] & _WORD
                case 12 if t < 8:  # movi.n, from -32 to 95
                    a[s] = ((t << 4 | r) + 32) % 128 - 32 & _WORD
                case 13 if r == 0:  # mov.n
                    a[t] = a[s]
                case 13 if word & 0xFFFF == 0xF01D:  # retw.n
                    return a[2]
                case 1:  # l32r
                    (a[t],) = struct.unpack_from("<I", code, (here + 3 & ~3) + 4 * ((word >> 8) - 0x10000))
                case 6 if t & 3 == 0:  # j
                    pc = here + 4 + signed(word >> 6, 18)
                case 6 if t in (1, 5):  # beqz, bnez
                    if bool(a[s]) == (t == 5):
                        pc = here + 4 + signed(word >> 12, 12)
                case 6 if t == 3:  # entry
                    a[1] -= 8 * (word >> 12)
                    self.stack_bytes = max(self.stack_bytes, self._stack + _STACK_BYTES - a[1])
                case 7 if r in _BRANCHES:
                    if _BRANCHES[r](signed(a[s]), signed(a[t])):
                        pc = here + 4 + signed(high, 8)
                case 0 if (high, r, t) == (0, 0, 14):  # callx8: the callee may spoil a8 and above
                    result = self._help(a[s], a[10], a[11], a[12], a[1]) & _WORD
                    a[8:] = [0xDEAD_BEEF] * 2 + [result] + [0xDEAD_BEEF] * 5
                case 0 if high == 0x40 and r < 2:  # ssr, ssl
                    shift = 32 - (a[s] & 31) if r else a[s] & 31
                case 0:
                    a[r] = _calculate(high, a[s], a[t], shift) & _WORD
                case _:
                    raise NotImplementedError(f"instruction {word:06x} in {name}")


def _calculate(operation, first, second, shift):
    match operation:
        case 0x10:
            return first & second
        case 0x20:
            return first | second
        case 0x82:
            return first * second
        case 0x90 | 0xA0:  # addx2, addx4
            return (first << (operation >> 4) - 8) + second
        case 0xA1:  # sll
            return first << 32 - shift
        case 0xB1:  # sra
            return signed(second) >> shift
        case 0xC0:
            return first - second
    raise NotImplementedError(f"operation {operation:02x}")
