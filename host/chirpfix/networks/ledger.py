"""Recent use of a downlink allowance, saved to a file so that a restart does not reset it."""

import asyncio
import logging
from pathlib import Path

import orjson

from chirpfix.core.output import write_atomically
from chirpfix.networks.clock import Clock

log = logging.getLogger(__name__)

FORMAT = 1


class Ledger:
    """Amounts by account over a sliding window. They are summed by the minute, and expire slightly late."""

    def __init__(self, path: Path, window_s: int, clock: Clock) -> None:
        self._path, self._window_s, self._clock = path, window_s, clock
        # Expiry times are on the monotonic clock, so that setting the date forgives nothing.
        self._accounts: dict[str, list[list[int]]] = {}  # [expiry, amount], oldest first
        self._changed = False
        try:
            saved = orjson.loads(path.read_bytes())
            if saved["format"] != FORMAT:
                raise ValueError
            offset, latest = self._date_offset(), self._expiry()  # the date may have been set back since
            self._accounts = {
                account: [[min(int(expiry) - offset, latest), int(amount)] for expiry, amount in entries]
                for account, entries in saved["accounts"].items()
            }
        except FileNotFoundError:
            pass
        except (ValueError, KeyError, TypeError, AttributeError):
            log.warning("%s is damaged or of another version; counting downlinks from zero", path)

    def spent(self, account: str) -> int:
        entries, now = self._accounts.get(account, []), self._clock.monotonic()
        while entries and entries[0][0] <= now:
            del entries[0]
        return sum([amount for _, amount in entries])

    def spend(self, account: str, amount: int) -> None:
        entries, expiry = self._accounts.setdefault(account, []), self._expiry()
        if entries and entries[-1][0] >= expiry:
            entries[-1][1] += amount
        else:
            entries.append([expiry, amount])
        self._changed = True

    def refund(self, account: str, amount: int) -> None:
        """Take back what was spent a moment ago."""
        if entries := self._accounts.get(account):
            entries[-1][1] = max(entries[-1][1] - amount, 0)
            self._changed = True

    async def save(self) -> None:
        if not self._changed:
            return
        self._changed, now = False, self._clock.monotonic()
        self._accounts = {name: kept for name, kept in self._accounts.items() if kept and kept[-1][0] > now}
        offset = self._date_offset()
        dated = {
            account: [[expiry + offset, amount] for expiry, amount in entries]
            for account, entries in self._accounts.items()
        }
        content = orjson.dumps({"format": FORMAT, "accounts": dated})
        try:
            await asyncio.to_thread(write_atomically, self._path, content)
        except OSError as error:
            log.warning("cannot save %s: %s", self._path, error.strerror)

    def _date_offset(self) -> int:
        return round(self._clock.now() - self._clock.monotonic())

    def _expiry(self) -> int:
        # Ten seconds cover the wait for a receive window and the transmission itself.
        return int(self._clock.monotonic() + 10) // 60 * 60 + 60 + self._window_s
