"""How quickly the page answers with 1,000 devices and a million stored messages. Needs chromium on PATH.

The server is a process of its own, and uplinks keep arriving. The phone is Chromium with its processor slowed
four times. Times run from the tap until the result is on the screen.
"""

import argparse
import shutil
import threading
import time
from collections.abc import Callable

from playwright.sync_api import Page, sync_playwright
from served import Server, fill, new_site, serve, serving, uplinks

RESTING_SHARE = 0.05  # of a core, which the service's checks of each second stay below

# Notes how long the page could not have answered a tap.
WATCH_STALLS = """
window.stalls = [0];
new PerformanceObserver((list) => stalls.push(...list.getEntries().map((task) => task.duration)))
  .observe({ type: "longtask" });
"""


def measure(page: Page, server: Server, devices: int, only_live: bool) -> None:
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

    timed(
        "open Live",
        lambda: page.goto(f"{server.http.base_url}/#token={server.site.token}"),
        "h3",
        f"{devices:,} devices",
    )
    page.evaluate(WATCH_STALLS)
    page.wait_for_timeout(10_000)
    print(f"  {'longest stall in 10 s of Live':34}{page.evaluate('Math.max(...stalls)'):6.0f} ms")
    timed("pick a device", click(".devices .item"), ".leaflet-tooltip.device")
    timed("find a device", lambda: page.fill("input[type=search]", f"tag-{devices - 1}"), "h3", "1 device")
    if only_live:
        return
    timed("open Survey", click("nav [href='#survey']"), ".item", "visits")
    page.select_option("form select >> nth=0", "tag-1")
    timed("start a visit", click("form .primary"), ".figures")
    timed("stop it", click(".danger"), ".note", "Stopped")
    timed("open Visits", click("nav [href='#visits']"), ".item", "messages")
    timed("open a visit", click(".item:not(.undone):has-text('20 messages')"), "dialog canvas")
    timed("undo it", click("dialog [value='Undo visit']"), "body:not(:has(dialog)) .undone")


def measure_both_sizes(server: Server, devices: int, only_live: bool = False) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--no-proxy-server"]
        )
        for name, width, height, slowed in (("Desktop", 1280, 800, 1), ("Phone", 390, 780, 4)):
            page = browser.new_page(viewport={"width": width, "height": height}, bypass_csp=True)
            page.context.new_cdp_session(page).send("Emulation.setCPUThrottlingRate", {"rate": slowed})
            print(name)
            measure(page, server, devices, only_live)
            page.close()


def wait_until_resting(server: Server) -> None:
    before_s = 0.0
    while server.cpu_seconds() - before_s > RESTING_SHARE:
        before_s = server.cpu_seconds()
        time.sleep(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=1000)
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--rate", type=int, default=50, help="uplinks a second")
    parser.add_argument("--quiet", action="store_true", help="only Live, with one stored message a device")
    options = parser.parse_args()
    if options.quiet:
        with new_site(options.devices) as site:
            fill(site, options.devices, options.devices, visits=0)
            with serve(site) as server:
                print("While the service locates every device with a model that is new to it:")
                measure_both_sizes(server, options.devices, only_live=True)
                wait_until_resting(server)
                print("After that:")
                measure_both_sizes(server, options.devices, only_live=True)
        return
    traffic = uplinks(options.rate * 600, options.devices)
    with serving(options.devices) as server:
        fill(server.site, options.devices, options.messages, visits=480)
        stop = threading.Event()
        sender = threading.Thread(target=server.send, args=[traffic, options.rate, lambda _: stop.is_set()])
        sender.start()
        try:
            while server.health()["devices"] < options.devices:
                time.sleep(1)
            measure_both_sizes(server, options.devices)
        finally:
            stop.set()
            sender.join()
        print(f"Drops: {server.health()['drops']}")


if __name__ == "__main__":
    main()
