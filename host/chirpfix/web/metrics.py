"""The service's health in Prometheus's text format."""

from collections import Counter
from collections.abc import Iterator, Mapping

from fastapi import APIRouter, Response
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from chirpfix.service import Service
from chirpfix.service.watches.health import health


def metrics_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """The figures of `/api/health` and a few more, for Prometheus."""
        return Response(generate_latest(_ServiceCollector(service)), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router


class _ServiceCollector(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        service, report = self._service, health(self._service)
        yield _gauge("ok", "1 if nothing has a fault.", report.ok)
        yield _gauges("fault", "1 for each part that has a fault.", "part", dict.fromkeys(report.faults, 1))
        yield _gauges("warning", "1 for each part with a warning.", "part", dict.fromkeys(report.warnings, 1))
        yield _gauge("has_model", "1 if a model is loaded.", report.has_model)
        yield CounterMetricFamily("chirpfix_uplinks", "Uplinks received.", report.uplinks)
        yield CounterMetricFamily("chirpfix_stored", "Messages stored.", report.stored)
        yield CounterMetricFamily("chirpfix_echoes", "Echoes sent.", report.echoes)
        yield _gauge("waiting", "Uplinks that are not stored yet.", report.waiting)
        drops = CounterMetricFamily("chirpfix_drops", "What was thrown away or not sent.", labels=["kind"])
        for kind, count in report.drops.items():
            drops.add_metric([kind], count)
        yield drops

        presences = Counter[str]({"present": 0, "stale": 0, "away": 0})
        presences.update(state.presence for state in service.roster.states.values())
        yield _gauges("devices", "Devices that have been heard.", "presence", presences)
        up = {gateway.name: not gateway.down for gateway in report.gateways}
        yield _gauges("gateway_up", "0 if the gateway is down.", "gateway", up)
        heard = {one.name: one.last_heard.timestamp() for one in report.gateways if one.last_heard}
        yield _gauges(
            "gateway_last_heard_timestamp_seconds", "The time of its last uplink.", "gateway", heard
        )
        failing = sum(bool(sender.fault) for sender in service.notifier.senders.values())
        yield _gauge("failing_rules", "Notification rules whose receiver is down.", failing)
        yield _gauge("disk_free_bytes", "Free space on the site's disk.", service.disk.free_bytes)
        yield _gauge("database_bytes", "The size of the SQLite database.", service.disk.database_bytes)


def _gauge(name: str, description: str, value: float) -> Metric:
    return GaugeMetricFamily(f"chirpfix_{name}", description, value)


def _gauges(name: str, description: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"chirpfix_{name}", description, labels=[label])
    for labelled, value in values.items():
        family.add_metric([labelled], value)
    return family
