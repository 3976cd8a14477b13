"""Sending events to the receivers of the site's rules.

Each rule follows the stored events on its own, and saves its place after each one that it sends. A receiver
that is down therefore holds up nothing else, and gets its events in order once it is back.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from chirpfix.core.errors import ChirpfixError
from chirpfix.service.history.events import EventStream
from chirpfix.service.outputs.receivers import Receiver
from chirpfix.site import Site
from chirpfix.site.database import DatabaseUnavailable
from chirpfix.site.history.events import StoredEvent
from chirpfix.site.registers.notification_rules import NotificationRules, Rule

FIRST_RETRY_S = 2.0
MAX_RETRY_S = 300.0
_MAX_UNSAVED_EVENTS = 1000  # passing them over again after a restart is harmless

Result = TypeVar("Result")

log = logging.getLogger(__name__)


class Sender:
    """Sends the events of one rule."""

    def __init__(self, rule: Rule, title: str, events: EventStream, store: NotificationRules) -> None:
        self.rule = rule
        self.receiver: Receiver | None = None
        self.fault: str | None = None
        self.sent = 0
        self.last_event = self._saved_event = rule.last_event
        self._title = title
        self._events = events
        self._store = store
        # A hanging receiver must not take up the shared threads, in which messages are stored.
        self._thread = ThreadPoolExecutor(1, "notification")
        self._retry_now = asyncio.Event()
        self._sending = asyncio.Lock()
        self._task = asyncio.create_task(self._run())

    async def test(self) -> None:
        """Send a test message. If it arrives, events that wait for a retry follow at once."""
        if fault := await self._send(f'This is a test of the rule "{self.rule.name}".'):
            raise ChirpfixError(f"The test did not reach the receiver: {fault}.")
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
        while True:
            await self._events.wait_for_new(self.last_event)
            batch, end = await self._events.read_after(self.last_event)
            for event in filter(self.rule.matches, batch):
                await self._deliver(event)
            self.last_event = end
            if self.last_event - self._saved_event > _MAX_UNSAVED_EVENTS:
                await self._save_progress()

    async def _deliver(self, event: StoredEvent) -> None:
        described = self._events.describe(event)
        body = f"{described['text']} ({described['time'].astimezone():%Y-%m-%d %H:%M %Z})"
        delay_s = FIRST_RETRY_S
        while True:
            self._retry_now.clear()
            async with self._sending:
                fault = await self._send(body)
                self._report(fault)
                if fault is None:
                    self.sent += 1
                    self.last_event = event.id
                    await self._save_progress()
                    return
            with suppress(TimeoutError):
                async with asyncio.timeout(delay_s):
                    await self._retry_now.wait()
            delay_s = min(2 * delay_s, MAX_RETRY_S)

    async def _send(self, body: str) -> str | None:
        try:
            receiver = await self._connect()
        except ChirpfixError:  # a newer Apprise may have dropped the service
            return "Apprise does not understand its URL"
        return await self._in_thread(lambda: receiver.send(self._title, body))

    async def _connect(self) -> Receiver:
        if self.receiver is None:
            self.receiver = await self._in_thread(lambda: Receiver(self.rule.url))
        return self.receiver

    async def _in_thread(self, job: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, job)

    async def _save_progress(self) -> None:
        if (last_event := self.last_event) != self._saved_event:
            with suppress(DatabaseUnavailable):  # the next event or the stop saves it
                await asyncio.to_thread(self._store.save_progress, self.rule.number, last_event)
                self._saved_event = last_event

    def _report(self, fault: str | None) -> None:
        if fault and fault != self.fault:
            log.warning("The receiver of rule %r is tried again later: %s.", self.rule.name, fault)
        elif self.fault and not fault:
            log.info("The receiver of rule %r works again.", self.rule.name)
        self.fault = fault


class Notifier:
    """The site's rules, each with its sender. Rules are changed through it while the site is served."""

    def __init__(self, site: Site, events: EventStream) -> None:
        self.senders: dict[int, Sender] = {}
        self._title = f"chirpfix: {site.folder.resolve().name}"
        self._events = events
        self._store = NotificationRules(site.database)
        self._editing = asyncio.Lock()

    def start(self) -> None:
        for rule in self._store.all():
            self._start(rule)

    async def stop(self) -> None:
        async with self._editing:
            await asyncio.gather(*(sender.stop() for sender in self.senders.values()))

    def warning(self) -> str | None:
        failing = [sender for sender in self.senders.values() if sender.fault]
        sentences = [f'Notifications of "{one.rule.name}" are waiting: {one.fault}.' for one in failing]
        return " ".join(sentences) or None

    def sender(self, number: int) -> Sender:
        if number not in self.senders:
            raise ChirpfixError("There is no such rule. Somebody may have removed it.")
        return self.senders[number]

    async def add(self, rule: Rule) -> Sender:
        """A new rule sends the events that happen from now on."""
        receiver = await asyncio.to_thread(Receiver, rule.url)
        async with self._editing:
            rule = await asyncio.to_thread(self._store.add, replace(rule, last_event=self._events.last_id))
            return self._start(rule, receiver)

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
                self._start(replace(old.rule, last_event=old.last_event))
                raise
            return self._start(rule, receiver or old.receiver)

    async def remove(self, number: int) -> None:
        async with self._editing:
            sender = self.sender(number)
            await asyncio.to_thread(self._store.remove, number)
            del self.senders[number]
            await sender.stop()

    def _start(self, rule: Rule, receiver: Receiver | None = None) -> Sender:
        sender = self.senders[rule.number] = Sender(rule, self._title, self._events, self._store)
        sender.receiver = receiver
        return sender
