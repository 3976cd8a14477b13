"""An ESP32's or ESP32-S3's serial bootloader and flash, as far as esptool talks to them."""

import hashlib
import struct
import zlib

SYNC, WRITE_REG, READ_REG, MEM_END = 0x08, 0x09, 0x0A, 0x06
DEFLATE_BEGIN, DEFLATE_DATA, MD5, SECURITY_INFO, ERASE, READ_FLASH = 0x10, 0x11, 0x13, 0x14, 0xD0, 0xD2
SYNC_START = b"\xc0\x00\x08\x24\x00"
REGISTERS = {
    0x40001000: 0x00F01D83,  # the chip's magic number
    0x3FF40014: 347,  # the UART divider of a 40 MHz crystal
    0x3FF42080: 0x1640EF,  # what the flash answers when asked for its id: 4 MB
}
S3_REGISTERS = {0x60002058: 0x1740EF}  # the flash's id: 8 MB
S3_OPTION_REGISTER = 0x6000812C


def framed(packet):
    return b"\xc0" + packet.replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc") + b"\xc0"


class Bootloader:
    def __init__(self, on_erase, chip):
        self.is_s3 = chip == "esp32s3"
        self.is_leaving = False  # esptool is about to reset an S3
        self.flash = bytearray(b"\xff" * 0x400000)
        self.on_erase = on_erase
        self.pending = b""
        self.writes = 0

    def receive(self, data):
        *frames, self.pending = (self.pending + data).split(b"\xc0")
        packets = (frame.replace(b"\xdb\xdc", b"\xc0").replace(b"\xdb\xdd", b"\xdb") for frame in frames)
        # Shorter packets only acknowledge what was read.
        return b"".join(self.answer(packet[1], packet[8:]) for packet in packets if len(packet) >= 8)

    def answer(self, command, body):
        def reply(value=0, data=b"", status=b"\0\0"):
            return framed(struct.pack("<BBHI", 1, command, len(data) + 2, value) + data + status)

        words = struct.unpack_from(f"<{min(len(body) // 4, 4)}I", body)
        if command == SYNC:
            return reply(0x20120707) * 8
        if command == SECURITY_INFO and self.is_s3:
            return reply(data=struct.pack("<IB7xII", 0, 0, 9, 0))  # its chip id is 9
        if command == WRITE_REG and words[0] == S3_OPTION_REGISTER:
            self.is_leaving = True
        if command == SECURITY_INFO:
            return reply(status=b"\x01\x05")  # which the original ESP32 does not know
        if command == READ_REG:
            return reply((S3_REGISTERS if self.is_s3 else REGISTERS).get(words[0], 0))
        if command == MEM_END:
            return reply() + framed(b"OHAI")  # the uploaded flasher greets
        if command == MD5:
            return reply(data=hashlib.md5(self.flash[words[0] : words[0] + words[1]]).digest())
        if command == READ_FLASH:
            data, block = self.flash[words[0] : words[0] + words[1]], words[2]
            blocks = b"".join(framed(data[at : at + block]) for at in range(0, len(data), block))
            return reply() + blocks + framed(hashlib.md5(data).digest())
        if command == ERASE:
            self.flash[:] = b"\xff" * len(self.flash)
            self.on_erase()
        elif command == DEFLATE_BEGIN:
            self.address, self.inflater = words[3], zlib.decompressobj()
            self.writes += 1
        elif command == DEFLATE_DATA:
            data = self.inflater.decompress(body[16:])
            self.flash[self.address : self.address + len(data)] = data
            self.address += len(data)
        return reply()
