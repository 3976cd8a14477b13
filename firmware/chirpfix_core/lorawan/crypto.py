"""AES-128 and AES-CMAC (RFC 4493), on whichever AES the interpreter has."""

try:
    from cryptolib import aes  # type: ignore[import-not-found, unused-ignore]

    class _Ecb:
        def __init__(self, key: bytes, decrypt: bool = False) -> None:
            cipher = aes(key, 1)
            self.update = cipher.decrypt if decrypt else cipher.encrypt

except ImportError:
    from cryptography.hazmat.primitives import ciphers  # type: ignore[import-not-found, unused-ignore]

    class _Ecb:  # type: ignore[no-redef]
        def __init__(self, key: bytes, decrypt: bool = False) -> None:
            cipher = ciphers.Cipher(ciphers.algorithms.AES(key), ciphers.modes.ECB())
            self.update = (cipher.decryptor() if decrypt else cipher.encryptor()).update


BLOCK = 16


class Key:
    """An AES key, ready for use. Setting one up takes longer than encrypting a frame, so reuse it."""

    def __init__(self, secret: bytes) -> None:
        self.secret = secret
        self._encrypt = _Ecb(secret).update
        self._whole_subkey = _double(int.from_bytes(self.encrypt(bytes(BLOCK)), "big"))
        self._padded_subkey = _double(self._whole_subkey)

    def encrypt(self, blocks: bytes) -> bytes:
        encrypted: bytes = self._encrypt(blocks)
        return encrypted

    def decrypt(self, blocks: bytes) -> bytes:
        decrypted: bytes = _Ecb(self.secret, True).update(blocks)
        return decrypted

    def cmac(self, message: bytes) -> bytes:
        subkey = self._whole_subkey
        if len(message) % BLOCK or not message:
            message += b"\x80" + bytes(BLOCK - 1 - len(message) % BLOCK)
            subkey = self._padded_subkey
        chain = b"\0"
        for start in range(0, len(message), BLOCK):
            block = int.from_bytes(message[start : start + BLOCK], "big") ^ int.from_bytes(chain, "big")
            if start + BLOCK == len(message):
                block ^= subkey
            chain = self.encrypt(block.to_bytes(BLOCK, "big"))
        return chain


def _double(block: int) -> int:
    """Multiply by x in GF(2^128)."""
    return block << 1 ^ (1 << 128 | 0x87 if block >> 127 else 0)
