"""The main loop: run the jobs that are due, and between them handle the button and screen, or sleep."""

import time

from machine import WDT
from micropython import const

from .buttons import ACT, NEXT, Buttons
from .hardware import Hardware
from .screen.canvas import Canvas
from .sender import Sender
from .survey import PICKING, SENDING, SETTING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Page = Callable[["Beacon", int], None]  # draws it, given the time in milliseconds

_POSITION = const(0)
_STATUS = const(1)
_SURVEY = const(2)
_REFUSAL = const(3)

_HANDHELD_LIT_MS = const(300_000)
_TRACKER_LIT_MS = const(30_000)
_POLL_MS = const(20)
_REDRAW_MS = const(1000)
_MAX_DRAW_MS = const(400)  # the longest that drawing a page may take
_MIN_LIGHT_SLEEP_MS = const(100)
_MAX_LIGHT_SLEEP_MS = const(60_000)  # within the watchdog's time


class Beacon:
    def __init__(
        self,
        name: str,
        is_tracker: bool,
        hardware: Hardware,
        canvas: Canvas,
        watchdog: WDT,
        schedule: Sender,
        pages: "list[Page]",
    ) -> None:
        self.name = name
        self._is_tracker = is_tracker
        self._hardware = hardware
        self.canvas = canvas
        self._watchdog = watchdog
        self.schedule = schedule
        self.mac, self.survey = schedule.mac, schedule.survey
        self._store = schedule.store
        self.pages = pages  # in the order of the numbers above; the last only after a refused update
        self._buttons = Buttons()
        self._page = _POSITION if schedule.position.lookup or schedule.position.failure else _STATUS
        if len(pages) > _REFUSAL:
            self._page = _REFUSAL
        self._lit, self._lit_ms = False, _TRACKER_LIT_MS if is_tracker else _HANDHELD_LIT_MS
        self._dark_at_ms = self._redraw_at_ms = self.due_ms = 0

    def run(self, attended: bool) -> None:
        if attended:
            self._light()
        store = self._store
        while True:
            now_ms = store.now_ms()
            self.due_ms, job = self.schedule.next(now_ms, self._page if self._lit else None)
            left_ms = self.due_ms - now_ms
            if left_ms <= 0:
                self.mac.battery_percent = self._hardware.battery_percent()
                job()
                self._redraw_at_ms = 0
            elif self._may_deep_sleep(left_ms):
                store.save()
                self._hardware.deep_sleep(left_ms)
            elif not self._update_screen():
                self._idle(min(left_ms, _REDRAW_MS if self._lit else _MAX_LIGHT_SLEEP_MS), True)

    def _may_deep_sleep(self, left_ms: int) -> bool:
        busy = self._lit or self.schedule.is_busy() or self.schedule.updates.is_busy()
        return self._is_tracker and not busy and left_ms >= self._hardware.min_deep_sleep_ms

    def wait(self, ms: int) -> None:
        """Pass the time within an exchange. A press that comes too near a window is kept for later."""
        until = time.ticks_add(time.ticks_ms(), ms)
        while ms > 0:
            if ms > _MAX_DRAW_MS:
                self._update_screen()
            ms = time.ticks_diff(until, time.ticks_ms())
            self._idle(min(ms, _REDRAW_MS) if self._lit else ms, ms > _MAX_DRAW_MS)
            ms = time.ticks_diff(until, time.ticks_ms())

    def _idle(self, ms: int, until_pressed: bool) -> None:
        hardware, buttons = self._hardware, self._buttons
        self._watchdog.feed()
        if (
            not self._lit
            and ms >= _MIN_LIGHT_SLEEP_MS
            and not (buttons.presses or self.schedule.is_listening())
        ):
            if hardware.light_sleep(ms - _POLL_MS):
                buttons.ignore_until_release()
                self._light()
            buttons.poll(hardware.buttons, self._lit)
            return
        until = time.ticks_add(time.ticks_ms(), ms)
        while ms > 0 and not (until_pressed and buttons.presses):
            time.sleep_ms(min(ms, _POLL_MS))
            buttons.poll(hardware.buttons, self._lit)
            self.schedule.poll()
            ms = time.ticks_diff(until, time.ticks_ms())

    def _update_screen(self) -> bool:
        """Take one press, and bring the screen up to date. True if that may have changed what is due."""
        now_ms, pressed = self._store.now_ms(), bool(self._buttons.presses)
        if pressed:
            self._light()
            self._handle_press(self._buttons.presses.pop(0), now_ms)
        if self.survey.step == SENDING:
            self._dark_at_ms = max(self._dark_at_ms, now_ms + _TRACKER_LIT_MS)
        if self._lit and now_ms >= max(self._dark_at_ms, self.schedule.active_ms + self._lit_ms):
            self._lit = False
            self.canvas.off()
            return True
        if self._lit and now_ms >= self._redraw_at_ms:
            self._redraw_at_ms = now_ms + _REDRAW_MS
            self.canvas.clear()
            self.pages[self._page](self, now_ms)
            self.canvas.show()
        return pressed

    def _handle_press(self, press: int, now_ms: int) -> None:
        if press == NEXT and self._page == _SURVEY and self.survey.step in (PICKING, SETTING):
            self.survey.next()
        elif press == NEXT:
            self._page = (self._page + 1) % len(self.pages)
        elif press == ACT and self._page == _SURVEY:
            self.survey.act(now_ms)
        elif press == ACT:
            self.schedule.act(self._page)

    def _light(self) -> None:
        self._lit, self._dark_at_ms, self._redraw_at_ms = True, self._store.now_ms() + self._lit_ms, 0
        self.mac.battery_percent = self._hardware.battery_percent()
