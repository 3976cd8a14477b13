"""The HTTP API: its routes, behind the guard."""

from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException as AnyHTTPException

from chirpfix.core.errors import ChirpfixError, DatabaseUnavailable
from chirpfix.core.messages import gateway_key
from chirpfix.core.scans import Heard, is_access_point, parse_access_point
from chirpfix.core.uplink import Reception, Uplink, arrival_time, strength
from chirpfix.formats.logs.scans import as_scan
from chirpfix.service import Service
from chirpfix.service.watches.health import Health, health
from chirpfix.web.access import WEBHOOK_PATH, Holders
from chirpfix.web.audits import audit_routes
from chirpfix.web.events import event_routes
from chirpfix.web.guard import Guard
from chirpfix.web.metrics import metrics_routes
from chirpfix.web.page import Screens, add_page
from chirpfix.web.parameters import Parameters, refuse_ignored_parameters
from chirpfix.web.positions import position_routes
from chirpfix.web.responses import GeoJson
from chirpfix.web.rules import rule_routes
from chirpfix.web.schemas import FeatureCollection, LocateRequest, PositionResponse
from chirpfix.web.updates import update_routes
from chirpfix.web.usage import usage_routes
from chirpfix.web.zones import zone_routes


class WebhookParameters(Parameters):
    event: str | None = None


def make_app(service: Service, screens: Screens | None = None) -> FastAPI:
    app = FastAPI(
        title="chirpfix",
        version=version("chirpfix"),
        # Both of FastAPI's own pages would load their scripts from the internet.
        docs_url=None,
        redoc_url=None,
        # HTTPBearer is only for the OpenAPI document: the guard checks the token.
        dependencies=[Depends(HTTPBearer(auto_error=False)), Depends(refuse_ignored_parameters)],
    )
    app.add_middleware(Guard, Holders(service.site), service.drops)
    for routes in (position_routes, event_routes, zone_routes, rule_routes, update_routes, usage_routes):
        app.include_router(routes(service), prefix="/api")
    app.include_router(audit_routes(service.site), prefix="/api")
    app.include_router(metrics_routes(service))
    app.include_router(_service_routes(service))
    add_page(app, service, screens or {})

    @app.exception_handler(RequestValidationError)
    async def malformed(_request: Request, error: RequestValidationError) -> Response:
        service.drops["malformed_request"] += 1
        first = error.errors()[0]
        return JSONResponse(
            {"detail": f"{ascii('.'.join(map(str, first['loc'])))[1:-1]}: {first['msg']}"}, 422
        )

    @app.exception_handler(400)
    async def unreadable(_request: Request, error: AnyHTTPException) -> Response:
        service.drops["malformed_request"] += 1
        return JSONResponse({"detail": error.detail}, 400)

    @app.exception_handler(ChirpfixError)
    async def refused(_request: Request, error: ChirpfixError) -> Response:
        return JSONResponse({"detail": str(error)}, 503 if isinstance(error, DatabaseUnavailable) else 400)

    return app


def _service_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("/api/health", responses={503: {"model": Health}})
    async def health_report(response: Response) -> Health:
        report = health(service)
        response.status_code = 200 if report.ok else 503
        return report

    @router.get("/api/gateways.geojson", response_model=FeatureCollection, response_class=GeoJson)
    async def gateways_as_geojson() -> Response:
        """Each gateway with its health. It has a geometry only if it has a latitude and longitude."""
        at = {gateway.name: gateway for gateway in service.registry.gateways.values() if not gateway.removed}
        return GeoJson(
            each.model_dump() | {"latitude": at[each.name].latitude, "longitude": at[each.name].longitude}
            for each in health(service).gateways
        )

    @router.get("/api/access", tags=["page"])
    async def access(request: Request) -> dict[str, str | bool]:
        """What the page may offer: the token's role, and whether Home Assistant is set up."""
        role, mqtt = request.state.role, service.site.settings.mqtt
        discovery = bool(mqtt and mqtt.discovery_prefix)
        return {"role": role, "home_assistant": discovery}

    @router.post("/api/locate")
    async def locate(message: LocateRequest) -> PositionResponse:
        """Locate one message, untracked. Nothing is stored. Gateways that the site lacks are left out."""
        receptions = [
            Reception(
                gateway_key(heard.gateway), heard.rssi, heard.snr, arrival_ns=arrival_time(heard.arrival_ns)
            )
            for heard in message.receptions
            if not is_access_point(heard.gateway)
        ]
        scanned = [
            Heard(*access_point, heard.rssi)
            for heard in message.receptions
            if heard.rssi and (access_point := parse_access_point(heard.gateway))
        ]
        uplink = Uplink(
            device="",
            time=service.clock.now(),
            receptions=sorted(receptions, key=strength, reverse=True),
            sf=message.sf,
            frequency_hz=round((message.frequency_mhz or 0) * 1e6),
            scan=as_scan(scanned),
            down=tuple(map(gateway_key, message.down)),
        )
        if (position := await service.locate(uplink)) is None:
            raise HTTPException(
                409, "the site has no model, and no gateway has coordinates: run `chirpfix train`"
            )
        return PositionResponse.model_validate(position)

    @router.post(WEBHOOK_PATH, status_code=204)
    async def webhook(request: Request, query: Annotated[WebhookParameters, Query()]) -> None:
        """Takes the JSON events of The Things Stack or ChirpStack."""
        service.source.webhook(await request.body(), query.event)

    return router
