"""Prometheus metrics. No label holds anything that a client chose."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from wheresplat.localize.result import Reason

BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = self.counter("requests", "HTTP requests", "route", "status")
        self.request_seconds = self._histogram("request_seconds", "Time to reply", "route")
        self.outcomes = self.counter("queries", "Queries by outcome", "outcome")
        self.stage_seconds = self._histogram("stage_seconds", "Time in a query's stage", "stage")
        self.queue_depth = self.gauge("queue_depth", "Requests waiting or running")
        self.queue_seconds = self._histogram("queue_wait_seconds", "Time waiting in the queue")
        self.rejected = self.counter("queue_rejected", "Requests refused for overload")
        self.dropped = self.counter("queue_dropped", "Requests whose client left the queue")
        self.maps = self.gauge("maps", "Maps served")
        self.loaded_bytes = self.gauge("maps_loaded_bytes", "Memory of the loaded maps")
        self.loads = self.counter("map_loads", "Times that a map was loaded")
        for outcome in ("localized", *Reason):
            self.outcomes.labels(outcome)

    def record(self, outcome: str, timings_ms: dict[str, float]) -> None:
        self.outcomes.labels(outcome).inc()
        for stage, milliseconds in timings_ms.items():
            self.stage_seconds.labels(stage).observe(milliseconds / 1000)

    def read(self, name: str) -> float:
        return self.registry.get_sample_value(f"wheresplat_{name}") or 0.0

    def counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(name, text, labels, "wheresplat", registry=self.registry)

    def gauge(self, name: str, text: str) -> Gauge:
        return Gauge(name, text, (), "wheresplat", registry=self.registry)

    def _histogram(self, name: str, text: str, *labels: str) -> Histogram:
        return Histogram(
            name, text, labels, "wheresplat", registry=self.registry, buckets=BUCKETS_S
        )
