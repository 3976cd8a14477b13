"""A stand-in for The Things Stack: its MQTT topics on a real broker, its HTTP API, and its radio timing.

The real one picks an uplink's downlink shortly before the receive window, five seconds after the uplink, so
an application's answer normally goes out with the same uplink. To get that, call `receive`, wait for the
answer, and call `transmit`. `exchange` does both at once, like a server with too short a delay.
"""

import base64
import json
import ssl
import threading
from collections import defaultdict
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import paho.mqtt.client as mqtt

from chirpfix.networks.builtin import join_frames
from chirpfix.networks.clock import Clock
from chirpfix.networks.options import SECRET
from chirpfix.simulation.gateways import Transmission
from chirpfix_core.lorawan import commands, frames
from chirpfix_core.lorawan.airtime import airtime_us
from chirpfix_core.lorawan.crypto import Key
from chirpfix_core.lorawan.regions import REGIONS
from tests.servers import wait_until

APPLICATION = "beacons"
USER = f"{APPLICATION}@ttn"
KEY = "NNSXS.NOT.A.REAL.KEY"
RX_DELAY_S = 5


def uplink_event(
    device_id,
    dev_eui,
    time,
    f_cnt,
    heard,
    port=1,
    payload=b"",
    frequency_hz=868_100_000,
    sf=7,
    application=APPLICATION,
):
    """`heard` lists (gateway EUI, RSSI, SNR). Zeros are left out, as the real one does."""

    def nonzero(**fields):
        return {name: value for name, value in fields.items() if value}

    received_at = datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z")
    return {
        "end_device_ids": {
            "device_id": device_id,
            "application_ids": {"application_id": application},
            "dev_eui": dev_eui.upper(),
        },
        "received_at": received_at,
        "uplink_message": nonzero(
            f_port=port,
            f_cnt=f_cnt,
            frm_payload=base64.b64encode(payload).decode(),
            rx_metadata=[
                nonzero(
                    gateway_ids={"gateway_id": f"gw-{eui}", "eui": eui.upper()},
                    rssi=round(rssi),
                    channel_rssi=round(rssi),
                    snr=round(float(snr), 1),
                )
                for eui, rssi, snr in heard
            ],
            settings={
                "data_rate": {"lora": {"bandwidth": 125_000, "spreading_factor": sf}},
                "frequency": str(frequency_hz),
            },
            received_at=received_at,
        ),
    }


class ThingsStackMock:
    """`broker` is a servers.Mosquitto, or None if the test hands `events` to a webhook itself.

    `tls` is a pair of paths, certificate and key, with which both the broker and the API are served.
    """

    def __init__(self, broker=None, region="EU868", clock=None, tls=None):
        self.broker, self.region, self.clock, self.tls = broker, REGIONS[region], clock or Clock(), tls
        self.rights = ["RIGHT_APPLICATION_TRAFFIC_READ", "RIGHT_APPLICATION_TRAFFIC_DOWN_WRITE"]
        self.devices = {}  # by DevEUI: its id and AppKey
        self.events = []  # every uplink, which is also what the Storage Integration holds
        self.queues = defaultdict(list)  # by device id: (port, payload)
        self.keys = {APPLICATION: KEY}  # by application
        self.sent_events = []
        self.downlink_statuses = []  # with which the next changes to a queue fail
        self.commands = 0  # how often a queue has been changed
        self.storage_lag_s, self.page_size = 0, 1000
        self.storage_statuses = []  # with which the next requests to it fail
        self.storage_requests = 0
        self._sessions, self._joins, self._client = {}, 0, None
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            # A handshake in `accept` would let a client that was cancelled before it block `close` for good.
            self._http.socket = context.wrap_socket(
                self._http.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        if broker:
            self.restart_broker()

    @property
    def options(self):
        """A site's `network_options` for this server."""
        s = "s" if self.tls else ""
        options = {"server": "127.0.0.1", "application": USER}
        options["api"] = f"http{s}://127.0.0.1:{self._http.server_port}"
        options |= (
            {"mqtt": f"mqtt{s}://127.0.0.1:{self.broker.port}"} if self.broker else {"webhook_only": True}
        )
        return options | ({"ca_file": str(self.tls[0])} if self.tls else {})

    def adopt(self, site):
        """Become the site's network, and register its beacons."""
        site.configure(network="ttn", network_options=self.options)
        site.set_secret(SECRET, KEY)
        for device in site.devices.all():
            self.devices[device.dev_eui] = f"eui-{device.dev_eui}", device.app_key

    def stop_broker(self):
        self._disconnect()
        self.broker.stop()

    def restart_broker(self):
        self._disconnect()
        secure = [f"certfile {self.tls[0]}", f"keyfile {self.tls[1]}"] if self.tls else []
        passwords, logins = self.broker.folder / "passwords", ""
        for application, key in self.keys.items():
            settings = self.broker.password_settings(f"{application}@ttn", key)
            logins += passwords.read_text()
        passwords.write_text(logins)
        self.broker.restart(*settings, *secure)
        self._client = client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.username_pw_set(USER, KEY)
        if self.tls:
            client.tls_set(str(self.tls[0]))
        client.connect("127.0.0.1", self.broker.port)
        client.loop_start()
        wait_until(client.is_connected, "the mock's connection")

    def publish(self, device_id, body, topic="up", user=USER):
        if self._client:
            self._client.publish(f"v3/{user}/devices/{device_id}/{topic}", body)

    def uplink(self, device_id, dev_eui, f_cnt, heard, *details, **named):
        """Report an uplink to the application."""
        self.events.append(
            uplink_event(device_id, dev_eui, self.clock.now(), f_cnt, heard, *details, **named)
        )
        self.publish(device_id, json.dumps(self.events[-1]))

    def exchange(self, frame, frequency_hz, sf, heard):
        """Carry a frame whose answer is chosen before the application can react."""
        waiting = {device_id for device_id, queue in self.queues.items() if queue}
        return self.transmit(self.receive(frame, frequency_hz, sf, heard), only=waiting)

    def receive(self, frame, frequency_hz, sf, heard):
        """Take a frame that ends now, heard as (gateway EUI, RSSI, SNR). Pass the result to `transmit`."""
        heard, session, up = list(heard), None, None
        if heard and frames.frame_type(frame) != frames.JOIN_REQUEST:
            session = self._sessions.get(frames.address_of(frame))
        if session:
            up = frames.open_data(session["keys"], frames.UP, frame, session["up"])
            session["up"], eui = up.f_cnt + 1, session["eui"]
            self.uplink(self.devices[eui][0], eui, up.f_cnt, heard, up.port, up.payload, frequency_hz, sf)
        return frame, frequency_hz, sf, heard, session, up

    def transmit(self, received, only=None):
        """The downlink for a received frame, if any. `only` limits whose queues are looked at."""
        frame, frequency_hz, sf, heard, session, up = received
        answer = None
        if session:
            answer = self._data(session, up, len(heard), only)
        elif heard and frames.frame_type(frame) == frames.JOIN_REQUEST:
            answer = self._join(frame)
        if not answer:
            return []
        hz, rate = self.region.rx1(frequency_hz, self.region.uplink_rate(sf))
        sf, khz, _ = self.region.downlink_rates[rate]
        start = self.clock.now() + RX_DELAY_S
        end = start + airtime_us(len(answer), sf, khz, crc=False) / 1e6
        gateway = max(heard, key=lambda reception: reception[1])[0]
        return [Transmission(gateway, start, end, hz, sf, khz, 14, True, False, answer)]

    def close(self):
        self._disconnect()
        self._http.shutdown()
        self._http.server_close()

    def _disconnect(self):
        if self._client:
            self._client.disconnect()
            self._client.loop_stop()
            self._client = None

    def _join(self, frame):
        request = join_frames.parse_join_request(frame)
        key = Key(bytes.fromhex(self.devices[request.dev_eui.hex()][1]))
        join_frames.verify_join_request(key, frame)
        self._joins += 1
        rx2_rate = self.region.rx2_rate if self.region.fixed_plan else 3
        address = 0x260B0000 + self._joins
        accept = frames.JoinAccept(self._joins, 0x13, address, 0, rx2_rate, RX_DELAY_S, self.region.cf_list())
        keys = frames.derive_keys(key, accept, request.dev_nonce)
        self._sessions[address] = {"eui": request.dev_eui.hex(), "keys": keys, "up": 0, "down": 0}
        return join_frames.build_join_accept(key, accept)

    def _data(self, session, up, gateways, only):
        device_id, waiting = self.devices[session["eui"]][0], None
        if self.queues[device_id] and (only is None or device_id in only):
            waiting = self.queues[device_id].pop(0)
            ids = {"device_id": device_id, "dev_eui": session["eui"].upper()}
            self.sent_events.append({"end_device_ids": ids, "downlink_sent": {"f_port": waiting[0]}})
            self.publish(device_id, json.dumps(self.sent_events[-1]), "down/sent")
        checked = (commands.LINK_CHECK, b"") in commands.split(up.commands, frames.UP)
        if not (waiting or checked or up.confirmed):
            return None
        options = bytes((commands.LINK_CHECK, 10, gateways)) if checked else b""
        down = frames.Data(session["down"], *(waiting or (None, b"")), options, ack=up.confirmed)
        session["down"] += 1
        return frames.build_data(session["keys"], frames.DOWN, down)

    def _command(self, path, body):
        *_, device_id, _, verb = path.split("/")
        new = [
            (item["f_port"], base64.b64decode(item["frm_payload"])) for item in json.loads(body)["downlinks"]
        ]
        self.queues[device_id] = new if verb == "replace" else self.queues[device_id] + new
        self.commands += 1

    def _stored(self, application, query):
        if self.storage_statuses:
            return self.storage_statuses.pop(0), "", {"X-Rate-Limit-Retry": "0"}
        after, offset = query.get("continuation_token", f"{query.get('after')} 0").split()
        start, end = datetime.fromisoformat(after).timestamp(), self.clock.now() - self.storage_lag_s
        kept = [e for e in self.events if start < datetime.fromisoformat(e["received_at"]).timestamp() <= end]
        kept = [e for e in kept if e["end_device_ids"]["application_ids"]["application_id"] == application]
        page = kept[int(offset) :][: self.page_size]
        more = {"X-Continuation-Token": f"{after} {int(offset) + len(page)}"} if page else {}
        return 200, "".join(json.dumps({"result": event}) + "\n\n" for event in page), more

    def _respond(self, method, path, query, body, authorization):
        application = path.partition("/applications/")[2].partition("/")[0]
        if authorization not in [f"Bearer {key}" for key in self.keys.values()]:
            return 401, "{}", {}
        if application not in self.keys:
            return 404, "{}", {}
        if authorization != f"Bearer {self.keys[application]}":
            return 403, "{}", {}
        if method == "POST" and path.startswith(f"/api/v3/as/applications/{application}/devices/"):
            if self.downlink_statuses:
                return self.downlink_statuses.pop(0), "{}", {"X-Rate-Limit-Retry": "0"}
            self._command(path, body)
            return 200, "{}", {}
        if path == f"/api/v3/as/applications/{application}/packages/storage/uplink_message":
            response = self._stored(application, query)
            self.storage_requests += 1
            return response
        if path == f"/api/v3/applications/{application}/rights":
            return 200, json.dumps({"rights": self.rights}), {}
        if path == f"/api/v3/applications/{application}/devices":
            listed = [
                {"ids": {"device_id": name, "dev_eui": eui.upper()}}
                for eui, (name, _) in self.devices.items()
            ]
            allowed = "RIGHT_APPLICATION_DEVICES_READ" in self.rights
            return (200, json.dumps({"end_devices": listed}), {}) if allowed else (403, "{}", {})
        return 404, "{}", {}


def _handler(mock):
    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, text, headers = mock._respond(
                self.command, url.path, dict(parse_qsl(url.query)), body, self.headers["Authorization"]
            )
            self.send_response(status)
            for header in {**headers, "Content-Length": str(len(text))}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(text.encode())

        do_GET = do_POST = respond  # noqa: N815

        def log_message(self, *_):
            pass

    return Handler
