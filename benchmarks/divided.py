"""Two `serve` that divide a ChirpStack's applications, on real Mosquitto and PostgreSQL. Needs Linux.

The events are made up, with the fields and the size of ChirpStack's own.
"""

import argparse
import json
import sys
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from uuid import UUID

import orjson
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from served import (
    Hearing,
    add_zones,
    dev_eui,
    hearings,
    new_site,
    serve,
    temporary_mosquitto,
    temporary_postgres,
)

_ANY_UUID = str(UUID(int=7))


def event(application: str, eui: str, f_cnt: int, hearing: Hearing) -> bytes:
    (mhz, heard), now = hearing, datetime.now(UTC)
    device = {"applicationId": application, "deviceName": f"tag-{eui}", "devEui": eui, "tags": {}}
    for kind in ("tenant", "deviceProfile"):
        device |= {f"{kind}Id": _ANY_UUID, f"{kind}Name": "Example"}
    shared = {"uplinkId": f_cnt, "nsTime": now, "location": {}, "context": "AAAAAA==", "crcStatus": "CRC_OK"}
    modulation = {"lora": {"bandwidth": 125000, "spreadingFactor": 7, "codeRate": "CR_4_5"}}
    return orjson.dumps(
        {
            "deduplicationId": _ANY_UUID,
            "time": now,
            "deviceInfo": device,
            "fCnt": f_cnt,
            "fPort": 1,
            "data": "AAAA",
            "rxInfo": [{"gatewayId": name, "rssi": rssi, "snr": snr, **shared} for name, rssi, snr in heard],
            "txInfo": {"frequency": round(mhz * 1e6), "modulation": modulation},
            "regionConfigId": "eu868",
        },
        option=orjson.OPT_SERIALIZE_NUMPY,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--services", type=int, default=2)
    parser.add_argument("--rate", type=int, default=1000, help="uplinks a second, for each service")
    parser.add_argument("--devices", type=int, default=10_000, help="of each service; all are new to it")
    parser.add_argument("--seconds", type=int, default=30)
    options = parser.parse_args()
    points, count = hearings(), options.rate * options.seconds
    with ExitStack() as stack:
        postgres, broker = (
            stack.enter_context(temporary_postgres()),
            stack.enter_context(temporary_mosquitto()),
        )
        servers = {}
        for application in (str(UUID(int=part + 1)) for part in range(options.services)):
            site = stack.enter_context(new_site(0, postgres.new_database()))
            network = {"server": broker.host, "mqtt": broker.url, "application": application}
            site.configure(network="chirpstack", network_options=network)
            add_zones(site)
            servers[application] = stack.enter_context(serve(site))
            servers[application].wait_for("ok", True)
        chirpstack = Client(CallbackAPIVersion.VERSION2)
        chirpstack.connect(broker.host, broker.port, keepalive=0)
        cpu, start = sum(server.cpu_seconds() for server in servers.values()), time.monotonic()
        for i in range(count):
            time.sleep(max(start + i / options.rate - time.monotonic(), 0))
            f_cnt, device = divmod(i, options.devices)
            for part, application in enumerate(servers):
                eui = dev_eui(part * options.devices + device)
                body = event(application, eui, f_cnt, next(points[device % len(points)]))
                chirpstack.publish(f"application/{application}/device/{eui}/event/up", body)
        took, sent = time.monotonic() - start, count * options.services
        for server in servers.values():
            server.wait_until_idle()
        stored = sum(server.health()["stored"] for server in servers.values())
        cpu = sum(server.cpu_seconds() for server in servers.values()) - cpu
        figures = {
            "uplinks": sent,
            "per_second": round(sent / took),
            "lost": sent - stored,
            "drops": [server.health()["drops"] for server in servers.values()],
            "events": [server.site.events.last_id() for server in servers.values()],
            "server_cpu_us_per_uplink": round(cpu / sent * 1e6),
            "server_mb": [server.megabytes() for server in servers.values()],
        }
    print(json.dumps(figures, indent=2))
    if figures["lost"]:
        sys.exit("uplinks were lost")


if __name__ == "__main__":
    main()
