"""JSON and GeoJSON answers."""

from collections.abc import Iterable
from typing import Any

import orjson
from fastapi import Response

from chirpfix.formats.geojson_out import point_feature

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
        """Of features, or of things with a latitude and longitude."""
        features = [each if "geometry" in each else point_feature(each) for each in content]
        return super().render({"type": "FeatureCollection", "features": features})
