"""What the API takes and gives, as its OpenAPI document describes it."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from chirpfix.formats.uplink_json import MAX_NAME, MAX_RECEPTIONS
from chirpfix.service.presence import Presence

Number = Annotated[int, Field(ge=0, lt=2**31)]
Micros = Annotated[int, Field(ge=0, le=10**16)]


class PositionResponse(BaseModel):
    status: Literal["located", "unknown", "unheard", "no_model"] = Field(
        description="An `unknown` position keeps the model's best guess."
    )
    place: str | None
    confidence: float | None = Field(description="The chance that `place` is right.")
    latitude: float | None
    longitude: float | None
    x: float | None
    y: float | None
    radius_m: float | None = Field(description="The true position is within this distance 90% of the time.")


class PastPosition(PositionResponse):
    time: datetime
    f_cnt: int | None


class LastPosition(PastPosition):
    device: str
    id: str = Field(description="The DevEUI, or the network's name for a device without one.")
    presence: Presence
    age_s: float


class Feature(BaseModel):
    type: Literal["Feature"]
    geometry: dict[str, Any] | None
    properties: dict[str, Any]


class FeatureCollection(BaseModel):
    type: Literal["FeatureCollection"]
    features: list[Feature]


class StrictInput(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ReceptionRequest(StrictInput):
    gateway: str = Field(max_length=MAX_NAME, description="A name or EUI.")
    rssi: float = Field(gt=-200, lt=0)
    snr: float | None = Field(None, ge=-64, le=64)


class LocateRequest(StrictInput):
    receptions: list[ReceptionRequest] = Field(max_length=MAX_RECEPTIONS)
    sf: int | None = Field(None, ge=5, le=12)
    frequency_mhz: float | None = Field(None, gt=100, lt=3000)
    down: list[str] = Field(
        [], max_length=MAX_RECEPTIONS, description="Gateways that could not have heard it."
    )


class GatewayHealth(BaseModel):
    name: str
    eui: str | None
    down: bool
    drift: str | None = Field(description="How it has changed since the survey, and what to do.")
    last_heard: datetime | None = Field(description="Its last uplink since the service started.")


class Health(BaseModel):
    ok: bool = Field(description="Whether there are no `faults`.")
    faults: dict[str, str] = Field(description="What is not working just now, by part.")
    network: str
    has_model: bool
    devices: int
    uplinks: int = Field(description="Like the other counts, since the service started.")
    stored: int
    waiting: int = Field(description="Uplinks in memory that are not stored yet.")
    echoes: int
    drops: dict[str, int] = Field(description="What was thrown away or not sent, by kind.")
    gateways: list[GatewayHealth]
