"""How quickly the page answers with 1,000 devices and a million stored messages. Needs chromium on PATH.

The server is a process of its own, and uplinks keep arriving. The phone is Chromium with its processor slowed
four times. Times run from the tap until the result is on the screen.
"""

import argparse
import base64
import io
import itertools
import shutil
import socket
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from PIL import Image
from playwright.sync_api import Page, sync_playwright
from serve_load import PACKET, Hearing, Server, serving, uplinks

from chirpfix.networks.builtin import semtech
from chirpfix.simulation.floor import Floor
from chirpfix.site import Site, live
from chirpfix.site.labels import Visit
from chirpfix.site.micros import to_micros
from chirpfix.site.packing import pack

SECONDS_APART = 300
VISITS = 480
# Notes how long the page could not have answered a tap.
WATCH_STALLS = """
window.stalls = [0];
new PerformanceObserver((list) => stalls.push(...list.getEntries().map((task) => task.duration)))
  .observe({ type: "longtask" });
"""


def fill(site: Site, devices: int, messages: int) -> None:
    """A plan, each device's history, and visits of 20 messages."""
    Image.new("RGB", (2400, 1700), "white").save(picture := io.BytesIO(), "PNG")
    plan = site.plans.add("Floor", picture.getvalue(), width_m=24)
    points = list(Floor().points.items())
    for path, (x, y) in points:
        site.places.add(path, x=x, y=y, plan=plan.number)
    rounds, step = messages // devices, timedelta(seconds=SECONDS_APART)
    began = datetime.now(UTC) - rounds * step
    heard = pack([(gateway, -80.0 - gateway, 7.0) for gateway in range(1, 7)])
    for turn in range(rounds):
        records = []
        for device, (path, (x, y)) in zip(range(1, devices + 1), itertools.cycle(points)):
            at = live.Position("located", path, 0.9, None, None, x, y, 3.0)
            micros = to_micros(began + turn * step)
            records.append(live.Record(device, micros, None, 7, 868.1, heard, (), (), at, None))
        live.store(site.database, records)
    ends = began, began + 19 * step
    site.labels.put_visits(
        [Visit(0, f"tag-{i % devices}", points[i % 24][0], *ends, False, *ends) for i in range(VISITS)]
    )


def send(server: Server, traffic: list[tuple[bytes, Hearing]], rate: int, stop: threading.Event) -> None:
    header = bytes((semtech.VERSION, 0, 0, semtech.PUSH_DATA))
    headers = {each.name: header + bytes.fromhex(each.eui or "") for each in server.site.gateways.all()}
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        start = time.monotonic()
        for i, (frame, (mhz, heard)) in enumerate(traffic):
            if stop.wait(max(start + i / rate - time.monotonic(), 0)):
                return
            for name, rssi, snr in heard:
                link.sendto(headers[name] + PACKET % (i, mhz, snr, rssi, base64.b64encode(frame)), server.udp)


def measure(page: Page, server: Server, devices: int) -> None:
    def timed(what: str, action: Callable[[], object], selector: str, text: str = "") -> None:
        start = time.perf_counter()
        action()
        page.wait_for_function(
            "([selector, text]) => [...document.querySelectorAll(selector)].some("
            "(each) => each.textContent.includes(text))",
            arg=[selector, text],
        )
        print(f"  {what:34}{1000 * (time.perf_counter() - start):6.0f} ms")

    def click(selector: str) -> Callable[[], None]:
        return lambda: page.dispatch_event(selector, "click")

    timed("open Live", lambda: page.goto(str(server.http.base_url)), "h3", f"{devices:,} devices")
    page.evaluate(WATCH_STALLS)
    page.wait_for_timeout(10_000)
    print(f"  {'longest stall in 10 s of Live':34}{page.evaluate('Math.max(...stalls)'):6.0f} ms")
    timed("pick a device", click(".devices .item"), ".leaflet-tooltip.device")
    timed("find a device", lambda: page.fill("input[type=search]", f"tag-{devices - 1}"), "h3", "1 device")
    timed("open Survey", click("nav [href='#survey']"), ".item", "visits")
    page.select_option("form select >> nth=0", "tag-1")
    timed("start a visit", click("form .primary"), ".figures")
    timed("stop it", click(".danger"), ".note", "Stopped")
    timed("open Mend", click("nav [href='#mend']"), ".item", "messages")
    timed("open a visit", click(".item:not(.undone):has-text('20 messages')"), "dialog canvas")
    timed("undo it", click("dialog [value='Undo visit']"), "body:not(:has(dialog)) .undone")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=1000)
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--rate", type=int, default=50, help="uplinks a second")
    options = parser.parse_args()
    traffic = uplinks(options.rate * 600, options.devices)
    with serving(options.devices) as server, sync_playwright() as playwright:
        fill(server.site, options.devices, options.messages)
        stop = threading.Event()
        sender = threading.Thread(target=send, args=[server, traffic, options.rate, stop])
        sender.start()
        try:
            while server.health()["devices"] < options.devices:
                time.sleep(1)
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=["--no-proxy-server"]
            )
            for name, width, height, slowed in (("Desktop", 1280, 800, 1), ("Phone", 390, 780, 4)):
                page = browser.new_page(viewport={"width": width, "height": height}, bypass_csp=True)
                page.context.new_cdp_session(page).send("Emulation.setCPUThrottlingRate", {"rate": slowed})
                print(name)
                measure(page, server, options.devices)
                page.close()
        finally:
            stop.set()
            sender.join()
        print(f"Drops: {server.health()['drops']}")


if __name__ == "__main__":
    main()
