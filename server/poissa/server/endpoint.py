"""The HTTP side: /metrics for Prometheus, and probes for platforms that cannot speak TLS."""

import sys
import threading
from collections.abc import Callable, Iterable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric

from poissa.server.logs import log_fault
from poissa.server.metrics import Sample, families
from poissa.server.ports import REUSE_ADDRESS, Host, cannot_listen


class Endpoint(ThreadingTCPServer):
    allow_reuse_address, daemon_threads = REUSE_ADDRESS, True
    request_queue_size = 128  # at the default of 5, a burst of connections would fail a probe

    def __init__(
        self, host: Host, port: int, samples: Callable[[], list[Sample]], ready: Callable[[], bool]
    ) -> None:
        self.address_family, self.samples, self.ready = host.family, samples, ready
        try:
            super().__init__((host.ip, port), _Handler)
        except OSError as error:
            raise cannot_listen(host, port, "--metrics-port", error) from None
        self.address = host.address(self.server_address[1])

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """Log a failed request as a line of JSON, in place of the usual traceback."""
        if (error := sys.exception()) and not isinstance(error, ConnectionError):
            log_fault("an HTTP request failed", error)

    def collect(self) -> Iterable[Metric]:
        return families(self.samples())


class _Handler(BaseHTTPRequestHandler):
    server: Endpoint
    timeout = 10

    def do_GET(self) -> None:
        path, status, body = self.path.partition("?")[0], HTTPStatus.OK, b""
        if path == "/metrics":
            body = generate_latest(self.server)
        elif path == "/readyz" and not self.server.ready():
            status = HTTPStatus.SERVICE_UNAVAILABLE
        elif path not in ("/healthz", "/readyz"):
            status = HTTPStatus.NOT_FOUND
        body = body or f"{status.phrase}\n".encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Scrapes and probes would drown the audit log."""
