"""A real HTTP server on this machine that notes what it is sent. It can be down, refuse, or hang."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "hunter2"


class Receiver:
    def __init__(self):
        self.accepted, self.arrived, self.status = [], 0, 200
        self.may_answer = threading.Event()
        self.may_answer.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler(), bind_and_activate=False)
        self._server.server_bind()  # the port is ours from now on, but refuses connections until `start`
        self.port = self._server.server_port
        self.url = f"json://me:{SECRET}@127.0.0.1:{self.port}/{SECRET}?rto=60"
        self._running = False

    def start(self):
        self._server.socket.listen(socket.SOMAXCONN)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        self._running = True

    def close(self):
        self.may_answer.set()
        if self._running:
            self._server.shutdown()
        self._server.server_close()

    def sentences(self):
        """The notifications that it has accepted, without their times."""
        return [json.loads(body)["message"].partition(" (")[0] for body in self.accepted]

    def _handler(receiver):  # noqa: N805
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"])).decode()
                receiver.arrived += 1
                receiver.may_answer.wait()
                status = receiver.status(body) if callable(receiver.status) else receiver.status
                if status == 200:
                    receiver.accepted.append(body)
                self.send_response(status)
                self.send_header("content-length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        return Handler
