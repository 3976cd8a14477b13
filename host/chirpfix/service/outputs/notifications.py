"""Sending events to the receivers of the site's rules.

Each rule follows the stored events on its own, and saves its place after each one that it sends. A receiver
that is down therefore holds up nothing else, and gets its events in order once it is back. An event that the
receiver refuses, or does not answer, is postponed, so that it does not hold up the rest.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from chirpfix.core.errors import ChirpfixError, DatabaseUnavailable
from chirpfix.core.phrases import counted
from chirpfix.service.live_site import LiveSite
from chirpfix.service.outputs.postponed import MAX_TRIES, Postponed
from chirpfix.service.outputs.receivers import Failure, Receiver
from chirpfix.site.history.events import Crossing, DeviceEvent, StoredEvent
from chirpfix.site.registers.notification_rules import Rule

FIRST_RETRY_S = 2.0
MAX_RETRY_S = 300.0
_LOOK_FOR_DUE_S = 0.25  # so that postponed alerts follow a test at once
_MAX_UNSAVED_EVENTS = 1000  # passing them over again after a restart is harmless

Result = TypeVar("Result")

log = logging.getLogger(__name__)


class Sender:
    """Sends the events of one rule."""

    def __init__(self, rule: Rule, live: LiveSite, postponed: Postponed) -> None:
        self.rule = rule
        self.postponed = postponed
        self.receiver: Receiver | None = None
        self.fault: str | None = None  # why events are waiting
        self.last_event = self._saved_event = rule.last_event
        self._given_up = 0  # since the start, or the last test that arrived
        self._refusal = "it did not take them before the restart"
        self._live = live
        self._title = f"chirpfix: {live.site.folder.resolve().name}"
        # A hanging receiver must not take up the shared threads, in which messages are stored.
        self._thread = ThreadPoolExecutor(1, "notification")
        self._retry_now = asyncio.Event()
        self._sending = asyncio.Lock()
        self._task = asyncio.create_task(self._run())

    def warning(self) -> str | None:
        """Why some events have not been sent, if that is so."""
        if lost := self._lost_limit():
            return f"{lost}."
        if self._given_up:
            return f"Gave up on {counted(self._given_up, 'alert')} after {MAX_TRIES} tries: {self._refusal}."
        if self.postponed:
            return f"{counted(len(self.postponed), 'alert')} will be sent again: {self._refusal}."
        return None

    async def test(self) -> None:
        """Send a test message. If it arrives, events that wait for a retry follow at once."""
        if lost := self._lost_limit():
            raise ChirpfixError(f"{lost}. Edit the rule.")
        if failure := await self._send(f'This is a test of the rule "{self.rule.name}".'):
            raise ChirpfixError(f"The test did not reach the receiver: {failure.cause}.")
        self._given_up = 0
        self.postponed.start_afresh()
        self._retry_now.set()

    async def stop(self) -> None:
        """A message that is on its way is waited for, so that it is not sent again after a restart."""
        async with self._sending:
            self._task.cancel()
        with suppress(asyncio.CancelledError):
            await self._task
        await self._save_progress()

    async def _run(self) -> None:
        with suppress(ChirpfixError):  # the first event reports it
            await self._connect()
        delay_s = FIRST_RETRY_S
        while True:
            # It is read again before each try, since its device may have been erased meanwhile.
            if (stored := await self._next_event()) is None:
                continue
            if await self._deliver(stored):
                delay_s = FIRST_RETRY_S
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(delay_s):
                        await self._retry_now.wait()
                delay_s = min(2 * delay_s, MAX_RETRY_S)

    async def _next_event(self) -> StoredEvent | None:
        """New events come before postponed ones. None if there is nothing to send yet."""
        events = self._live.events
        if events.last_id > self.last_event and not self.postponed.is_full:
            return await self._next_new()
        if due := self.postponed.first_due():
            return await self._read_postponed(due)
        newest = events.last_id if self.postponed.is_full else self.last_event
        await events.wait_for_new(newest, _LOOK_FOR_DUE_S if self.postponed else None)
        return None

    async def _next_new(self) -> StoredEvent | None:
        batch, end = await self._live.events.read_after(self.last_event)
        if stored := next(filter(self._is_wanted, batch), None):
            return stored
        self.last_event, self.fault = end, None
        if self.last_event - self._saved_event > _MAX_UNSAVED_EVENTS:
            await self._save_progress()
        return None

    async def _read_postponed(self, event: int) -> StoredEvent | None:
        batch, end = await self._live.events.read_after(event - 1)
        if batch and batch[0].id == event and self._is_wanted(batch[0]):
            return batch[0]
        if end >= event:  # it was erased, or the rule was edited
            self.postponed.discard(event)
            self.fault = None
            await self._save_progress()
        return None

    def _is_wanted(self, stored: StoredEvent) -> bool:
        rule, event, registry = self.rule, stored.event, self._live.registry
        if event.kind not in rule.kinds:
            return False
        if not isinstance(event, DeviceEvent):
            return True
        if rule.device not in (None, stored.device):
            return False
        if rule.type and not registry.devices[stored.device or 0].is_of_type(rule.type):
            return False
        if rule.zone is None:
            return True
        if isinstance(event, Crossing) or event.place or event.latitude is not None:
            return registry.geofences.concerns(rule.zone, event)
        # The event does not say where it happened, so the device's last zones must do.
        state = self._live.roster.states.get(registry.devices[stored.device or 0].id)
        return state is not None and rule.zone in state.last_zones(registry.geofences)

    def _lost_limit(self) -> str | None:
        """Says so if the rule is limited to a zone, a device or a type that is gone."""
        registry = self._live.registry
        zone, device = (
            registry.geofences.by_number.get(self.rule.zone or 0),
            registry.devices.get(self.rule.device or 0),
        )
        for what, limit in (("zone", zone), ("device", device)):
            if limit and limit.removed:
                return f"The {what} {limit.name} was removed, so no device's events are sent"
        try:
            registry.type_named(self.rule.type)
        except ChirpfixError:
            return f"No device has the type {self.rule.type} now, so no device's events are sent"
        return None

    async def _deliver(self, stored: StoredEvent) -> bool:
        """Try once. Returns False if the receiver is down."""
        described = self._live.events.describe(stored)
        body = f"{described['text']} ({described['time'].astimezone():%Y-%m-%d %H:%M %Z})"
        self._retry_now.clear()
        async with self._sending:
            failure = await self._send(body, patient=stored.id in self.postponed)
            if failure and failure.is_down:
                self._report(failure.cause)
                return False
            self._report(None)
            if failure:
                self._postpone(stored.id, failure.cause)
            else:
                self.postponed.discard(stored.id)
            self.last_event = max(self.last_event, stored.id)
            await self._save_progress()
            return True

    def _postpone(self, event: int, cause: str) -> None:
        self._refusal = cause
        if self.postponed.add_try(event):
            log.warning("Rule %r sends event %d again later: %s.", self.rule.name, event, cause)
        else:
            self._given_up += 1
            log.warning("Rule %r gives up on event %d: %s.", self.rule.name, event, cause)

    async def _send(self, body: str, *, patient: bool = False) -> Failure | None:
        try:
            receiver = await self._connect()
        except ChirpfixError:  # a newer Apprise may have dropped the service
            return Failure("Apprise does not understand its URL", is_down=True)
        return await self._in_thread(lambda: receiver.send(self._title, body, patient=patient))

    async def _connect(self) -> Receiver:
        if self.receiver is None:
            self.receiver = await self._in_thread(lambda: Receiver(self.rule.url))
        return self.receiver

    async def _in_thread(self, job: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, job)

    async def _save_progress(self) -> None:
        last_event = self.last_event
        with suppress(DatabaseUnavailable):  # the next event or the stop saves it
            await asyncio.to_thread(self.postponed.save)  # first, so that a crash in between loses none
            if last_event != self._saved_event:
                await asyncio.to_thread(self._live.site.rules.save_progress, self.rule.number, last_event)
                self._saved_event = last_event

    def _report(self, fault: str | None) -> None:
        if fault and fault != self.fault:
            log.warning("The receiver of rule %r is tried again later: %s.", self.rule.name, fault)
        elif self.fault and not fault:
            log.info("The receiver of rule %r works again.", self.rule.name)
        self.fault = fault


class Notifier:
    """The site's rules, each with its sender. Rules are changed through it while the site is served."""

    def __init__(self, live: LiveSite) -> None:
        self.senders: dict[int, Sender] = {}
        self._live = live
        self._store = live.site.rules
        self._editing = asyncio.Lock()

    def start(self) -> None:
        for rule in self._store.all():
            self._start(rule, self._load_postponed(rule))

    async def stop(self) -> None:
        async with self._editing:
            await asyncio.gather(*(sender.stop() for sender in self.senders.values()))

    def warning(self) -> str | None:
        sentences = []
        for sender in self.senders.values():
            if sender.fault:
                sentences.append(f'Notifications of "{sender.rule.name}" are waiting: {sender.fault}.')
            if warning := sender.warning():
                sentences.append(f'Rule "{sender.rule.name}": {warning}')
        return " ".join(sentences) or None

    def sender(self, number: int) -> Sender:
        if number not in self.senders:
            raise ChirpfixError("There is no such rule. Somebody may have removed it.")
        return self.senders[number]

    async def add(self, rule: Rule) -> Sender:
        """A new rule sends the events that happen from now on."""
        receiver = await asyncio.to_thread(Receiver, rule.url)
        async with self._editing:
            rule = await asyncio.to_thread(
                self._store.add, replace(rule, last_event=self._live.events.last_id)
            )
            postponed = await asyncio.to_thread(self._load_postponed, rule)
            return self._start(rule, postponed, receiver)

    async def update(self, number: int, edited: Rule) -> Sender:
        """An empty URL keeps the present one. Events that were waiting go to the new receiver."""
        receiver = await asyncio.to_thread(Receiver, edited.url) if edited.url else None
        async with self._editing:
            old = self.sender(number)
            await old.stop()
            rule = replace(edited, url=edited.url or old.rule.url, number=number, last_event=old.last_event)
            try:
                await asyncio.to_thread(self._store.update, rule)
            except ChirpfixError:
                self._start(replace(old.rule, last_event=old.last_event), old.postponed)
                raise
            old.postponed.start_afresh()
            return self._start(rule, old.postponed, receiver or old.receiver)

    async def remove(self, number: int) -> None:
        async with self._editing:
            sender = self.sender(number)
            await asyncio.to_thread(self._store.remove, number)
            del self.senders[number]
            await sender.stop()

    def _load_postponed(self, rule: Rule) -> Postponed:
        return Postponed(self._live.site, f"alerts of rule {rule.number}")

    def _start(self, rule: Rule, postponed: Postponed, receiver: Receiver | None = None) -> Sender:
        sender = self.senders[rule.number] = Sender(rule, self._live, postponed)
        sender.receiver = receiver
        return sender
