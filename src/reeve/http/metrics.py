"""`GET /metrics`. Every label is a route of the app or a status, so no caller can add a series."""

import time
from collections.abc import Callable

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.process_collector import ProcessCollector
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reeve.journal.reader import Reader

_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)


class Metrics:
    def __init__(self, journal: Reader, driving: Callable[[], int]) -> None:
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._responses = Counter("reeve_http_responses", "Responses begun.", ("route", "status"), registry=registry)
        self._seconds = Histogram(
            "reeve_http_response_seconds",
            "Time until a response begins.",
            ["route"],
            registry=registry,
            buckets=_BUCKETS,
        )
        self._open = Gauge("reeve_http_open_requests", "Requests under way, with streams and waits.", registry=registry)
        Gauge("reeve_threads_driven", "Threads that this server is working on.", registry=registry).set_function(
            driving
        )
        pending = Gauge("reeve_interactions_pending", "Interactions that wait for a person.", registry=registry)
        pending.set_function(journal.count_pending)

    async def page(self, request: Request) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def measuring(self, app: ASGIApp) -> ASGIApp:
        async def measured(scope: Scope, receive: Receive, send: Send) -> None:
            began = time.monotonic()

            async def note(message: Message) -> None:
                if message["type"] == "http.response.start":
                    route = getattr(scope.get("route"), "path", "none")
                    self._responses.labels(route, message["status"]).inc()
                    self._seconds.labels(route).observe(time.monotonic() - began)
                await send(message)

            with self._open.track_inprogress():
                await app(scope, receive, note)

        return measured
