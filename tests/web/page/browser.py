"""Real Chromium on the page, and a picture of the simulated floor to give it."""

import io
import os
from contextlib import asynccontextmanager
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from playwright.async_api import async_playwright, expect

from chirpfix.simulation.floor import ROOM_M
from tests.servers import chromium
from tests.service.rig import FLOOR

PHONE = {"viewport": {"width": 390, "height": 780}, "is_mobile": True, "has_touch": True}
DESKTOP = {"viewport": {"width": 1200, "height": 700}}
MARGIN_M, WIDTH_M, HEIGHT_M = 1, 26, 19
TIMEOUT_MS = 60_000

expect.set_options(timeout=TIMEOUT_MS)


def plan_png(pixels_per_m=50):
    picture = Image.new("RGB", (WIDTH_M * pixels_per_m, HEIGHT_M * pixels_per_m), "white")
    pen = ImageDraw.Draw(picture)

    def at(x, y):
        return (x + MARGIN_M) * pixels_per_m, (HEIGHT_M - MARGIN_M - y) * pixels_per_m

    pen.rectangle([at(0, 17), at(24, 0)], "#f4f1ea", "#44535a", 8)
    for path, (x, y) in FLOOR.rooms.items():
        pen.rectangle([at(x, y + ROOM_M[1]), at(x + ROOM_M[0], y)], "white", "#44535a", 5)
        pen.text(at(x + 4, y + 3.5), path[2:], "#a9b4b8", ImageFont.load_default(40), "mm")
    picture.save(saved := io.BytesIO(), "PNG")
    return saved.getvalue()


class Tab:
    """One person's browser. Requests to anywhere but the server are noted in `outside`, and never sent."""

    def __init__(self, page, url):
        self.page, self.url, self.errors, self.outside = page, url, [], []
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("console", lambda note: "Content Security" in note.text and self.errors.append(note.text))

    async def open(self, fragment=""):
        await self.page.route(lambda url: not url.startswith(self.url), self._block)
        await self.page.goto(f"{self.url}/{fragment}")
        return self

    async def _block(self, route):
        self.outside.append(route.request.url)
        await route.abort()

    async def press(self, name, role="button"):
        await self.page.get_by_role(role, name=name, exact=True).click()

    async def go(self, view):
        await self.press(view, "link")

    async def sees(self, text, within="body"):
        await expect(self.page.locator(within)).to_contain_text(text, use_inner_text=True)

    async def answer(self, button, **fields):
        """Fill in the open dialog, and wait until it has been accepted."""
        for label, value in fields.items():
            await self.page.locator("dialog").get_by_label(label).fill(value)
        await self.press(button)
        await expect(self.page.locator("dialog")).to_have_count(0)

    async def upload(self, content):
        await self.page.get_by_label("Picture").set_input_files(
            {"name": "plan.png", "mimeType": "image/png", "buffer": content}
        )
        await self.press("Upload")

    async def pixel_of(self, x, y):
        box = await self.page.locator(".leaflet-image-layer").bounding_box()
        across, up = (x + MARGIN_M) / WIDTH_M, (y + MARGIN_M) / HEIGHT_M
        return box["x"] + across * box["width"], box["y"] + (1 - up) * box["height"]

    async def tap(self, x, y):
        """Tap a point of the simulated floor."""
        await self.page.mouse.click(*await self.pixel_of(x, y))

    async def picture(self, name):
        """Nothing may stick out sideways. Set PAGE_PICTURES to a folder to look at the rest yourself."""
        assert await self.page.evaluate(
            "[...document.querySelectorAll('html, main, dialog')].every(e => e.scrollWidth <= e.clientWidth)"
        )
        if folder := os.environ.get("PAGE_PICTURES"):
            await self.page.screenshot(path=Path(folder, f"{name}-{self.page.viewport_size['width']}.png"))


@asynccontextmanager
async def browsing(rig, *sizes, fragment="", signed_in=True, url=None):
    """A tab of each size. None of them may meet an error in the page's code."""
    url = url or str(rig.http.base_url).rstrip("/")
    stored = [{"name": "token", "value": rig.service.site.token}] if signed_in else []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium(), args=["--no-proxy-server"])
        tabs = []
        for size in sizes:
            page = await browser.new_page(
                **size, storage_state={"origins": [{"origin": url, "localStorage": stored}]}
            )
            page.set_default_timeout(TIMEOUT_MS)
            tabs.append(await Tab(page, url).open(fragment))
        try:
            yield tabs
        finally:
            await browser.close()
            errors = {error for tab in tabs for error in tab.errors}
            assert not errors, errors
