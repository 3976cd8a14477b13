"""JSON and GeoJSON answers."""

from collections.abc import Iterable
from typing import Any

import orjson
from fastapi import Response

EVENT_STREAM = "text/event-stream"
HEARTBEAT_S = 15


class Json(Response):
    """Skips FastAPI's check of each row, which would hold up the uplinks on a large site."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return orjson.dumps(content, option=orjson.OPT_UTC_Z)


class GeoJson(Json):
    media_type = "application/geo+json"

    def render(self, content: Iterable[dict[str, Any]]) -> bytes:
        features = [{"type": "Feature", "geometry": _point(at), "properties": at} for at in content]
        return super().render({"type": "FeatureCollection", "features": features})


def _point(at: dict[str, Any]) -> dict[str, Any] | None:
    """GeoJSON has degrees only, and a guess is not drawn on a map."""
    if at["status"] != "located" or at["latitude"] is None:
        return None
    return {"type": "Point", "coordinates": [at["longitude"], at["latitude"]]}
