"""Load `chirpfix serve` through its UDP port on loopback, and say whether it holds. Needs Linux."""

import argparse
import json
import sys
import threading
import time
from collections import Counter
from typing import Any

import numpy as np
from served import Server, add_zones, cpu_seconds, dev_eui, empty_database, serving, uplinks

from chirpfix.networks.clock import Clock
from chirpfix.simulation.gateways import SimulatedGateway

WATCHED_DEVICES = 100
EDIT_EVERY_S = 5
KILL_AFTER_S = 2  # of further load


def percentiles_ms(seconds: list[float]) -> dict[str, int]:
    levels = {"median": 50, "p99": 99, "max": 100}
    return {name: round(1000 * float(np.percentile(seconds, level))) for name, level in levels.items()}


def hold(server: Server, rate: int, seconds: int, devices: int) -> dict[str, Any]:
    """Send at `rate`, then kill each process while it is busy, and count what the database has.

    Zones are on, and every few seconds a device is renamed and a place is added.
    """
    add_zones(server.site)
    traffic = uplinks(rate * (seconds + 3 * KILL_AFTER_S), devices)
    sent: list[float] = []
    latencies: dict[int, float] = {}

    def watch() -> None:
        watched = {dev_eui(i): i for i in range(0, devices, max(devices // WATCHED_DEVICES, 1))}
        with server.http.stream("GET", "/api/stream", params={"device": list(watched)}) as stream:
            for line in stream.iter_lines():
                if line.startswith("data:"):
                    position = json.loads(line[5:])
                    uplink = position["f_cnt"] * devices + watched[position["id"]]
                    if uplink >= rate * seconds:
                        return
                    if uplink not in latencies:  # a rename sends the same position again
                        latencies[uplink] = time.monotonic() - sent[uplink]

    def edit_registers() -> None:
        for count in range(seconds // EDIT_EVERY_S):
            time.sleep(EDIT_EVERY_S)
            server.site.devices.rename(f"tag-{count}", f"thing-{count}")
            server.site.places.add(f"New/Room {count}")

    def note(i: int) -> None:
        if i % (10 * rate) == 0:
            memory.append(server.megabytes())
        sent.append(time.monotonic())

    memory: list[int] = []
    threading.Thread(target=watch, daemon=True).start()
    time.sleep(2)
    threading.Thread(target=edit_registers, daemon=True).start()
    receiver, count, further = server.receiver(), rate * seconds, rate * KILL_AFTER_S
    before = server.cpu_seconds(), cpu_seconds(receiver)
    server.send(traffic[:count], rate, note)
    took = sent[-1] - sent[0]
    server.wait_until_idle()
    cpu = {"service": server.cpu_seconds() - before[0], "receiver": cpu_seconds(receiver) - before[1]}
    health = server.health()
    server.send(traffic[count:-further], rate, lambda i: receiver.kill() if i == further else None)
    server.wait_until_idle()
    after_receivers_kill = server.health()
    server.send(traffic[-further:], rate)
    server.process.kill()
    kept = len(server.site.messages())
    lost_to_kill = {
        "service": further - (kept - after_receivers_kill["stored"]),
        "receiver": 2 * further - (after_receivers_kill["stored"] - health["stored"]),
    }
    return {
        "uplinks": count,
        "per_second": round(count / took),
        "lost": count - health["stored"],
        "drops": health["drops"],
        "events": server.site.events.last_id(),
        "cpu_us_per_uplink": {name: round(used_s / count * 1e6) for name, used_s in cpu.items()},
        "server_mb_every_10_s": memory,
        "latency_to_position_ms": percentiles_ms(list(latencies.values())),
        "seconds_lost_to_kill": {name: round(lost / rate, 3) for name, lost in lost_to_kill.items()},
        "drops_after_the_receivers_kill": after_receivers_kill["drops"],
    }


def echo(server: Server, rate: int, seconds: int, devices: int, asking_one_in: int) -> dict[str, Any]:
    """Ask for echoes, and kill the receiving process halfway.

    The gateways refuse a downlink that comes late, as real ones do.
    """
    clock = Clock()
    gateways = {
        g.name: SimulatedGateway(g.eui or "", server.udp, "EU868", clock) for g in server.site.gateways.all()
    }
    leads: list[float] = []

    def wait_until(moment: float) -> None:
        while clock.now() < moment:
            time.sleep(0.002)
            leads.extend(sent.start - clock.now() for gateway in gateways.values() for sent in gateway.poll())

    traffic = uplinks(rate * seconds, devices, asking_one_in)
    start = clock.now()
    for i, (frame, (mhz, heard)) in enumerate(traffic):
        wait_until(start + i / rate)
        if i == len(traffic) // 2:
            server.receiver().kill()
        for name, rssi, snr in heard:
            if i % (5 * rate) == 0:
                gateways[name].pull()
            gateways[name].hear(frame, round(mhz * 1e6), 7, rssi, snr)
    wait_until(clock.now() + 2)
    health = server.health()
    return {
        "uplinks_heard": health["uplinks"],  # a gateway is deaf while it transmits
        "echoes_sent": health["echoes"],
        "echoes_on_time": len(leads),
        "least_lead_ms": round(1000 * min(leads)),
        "refused_by_gateways": Counter(error for gateway in gateways.values() for error in gateway.refusals),
        "drops": health["drops"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--rate", type=int, default=3000, help="uplinks a second")
    parser.add_argument("--devices", type=int, default=10_000)
    parser.add_argument("--postgres", action="store_true", help="on a temporary PostgreSQL server")
    parser.add_argument("--no-echoes", action="store_true", help="measure only the load")
    options = parser.parse_args()
    with empty_database(options.postgres) as database, serving(options.devices, database) as server:
        load = hold(server, options.rate, options.seconds, options.devices)
    # If every uplink asks, six gateways cannot transmit that much: the rest is dropped as busy, never late.
    echoes = {}
    for one_in in () if options.no_echoes else (10, 1):
        with serving(options.devices) as server:
            echoes[f"one_in_{one_in}_asks"] = echo(server, 50, options.seconds, options.devices, one_in)
    print(json.dumps({"load": load, "echoes": echoes}, indent=2))
    if load["lost"] or max(load["seconds_lost_to_kill"].values()) > 1:
        sys.exit("uplinks were lost")
    for run in echoes.values():
        if run["echoes_on_time"] < run["echoes_sent"] or "downlink_too_late" in run["drops"]:
            sys.exit("echoes were late")


if __name__ == "__main__":
    main()
