"""What the API takes and gives, as its OpenAPI document describes it."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from chirpfix.formats.logs.uplink_json import MAX_NAME, MAX_RECEPTIONS
from chirpfix.service.positions.device_state import Presence
from chirpfix.site.history.events import EventKind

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
    source: Literal["survey", "tdoa", "gateways", "gps"] | None = Field(
        description="What the position is based on: the model, arrival times, the gateways' centroid or GPS."
    )


class PastPosition(PositionResponse):
    time: datetime
    f_cnt: int | None


class KnownPosition(PositionResponse):
    time: datetime


class LastPosition(PastPosition):
    device: str
    id: str = Field(description="The DevEUI, or the network's name for a device without one.")
    type: str | None
    presence: Presence
    last_heard: datetime = Field(description="`time`, unless a wrong clock put that in the future.")
    age_s: float
    battery_percent: int | None
    battery_low: bool
    zones: list[str]
    last_known: KnownPosition | None = Field(description="The last located position, while this one is not.")


class StayResponse(BaseModel):
    device: str
    type: str | None
    start: datetime
    end: datetime | None = Field(description="Null while the device is still there.")
    place: str | None = Field(description="The path of the room.")
    latitude: float | None
    longitude: float | None
    x: float | None
    y: float | None
    radius_m: float | None
    plan: int | None = Field(description="The plan of `x` and `y`. It is 0 if the floor is not known.")
    former_name: str | None = Field(description="The device's name at the time, if it was renamed since.")


class EventResponse(BaseModel):
    id: int = Field(description="Ids only grow, so `after` can resume from the last one seen.")
    kind: EventKind
    time: datetime = Field(description="When it happened. It is raised once later messages confirm it.")
    text: str
    device: str | None
    former_name: str | None = Field(description="What the device was called then, if it has been renamed.")
    device_id: str | None
    gateway: str | None
    zone: str | None
    zones: list[str] = Field(description="The zones that its place or coordinates lie in.")
    place: str | None
    previous_place: str | None
    latitude: float | None
    longitude: float | None
    battery_percent: int | None


class Feature(BaseModel):
    type: Literal["Feature"]
    geometry: dict[str, Any] | None
    properties: dict[str, Any]


class FeatureCollection(BaseModel):
    type: Literal["FeatureCollection"]
    features: list[Feature]


class StrictInput(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class DeviceEdit(StrictInput):
    name: str | None = None
    type: str | None = Field(None, description="Such as Pump. An empty one or null takes the type away.")
    home_assistant: bool | None = Field(None, description="Whether Home Assistant is told of the device.")


class ZoneRequest(StrictInput):
    """Give either `place` or `geojson`."""

    name: str
    place: str | None = Field(None, description="The zone is this part of the place tree.")
    geojson: dict[str, Any] | None = None
    geographic: bool = Field(
        True, description="Whether `geojson` is in degrees, and not in metres on `plan`."
    )
    plan: Number | None = None


class ReceptionRequest(StrictInput):
    gateway: str = Field(max_length=MAX_NAME, description="A name or EUI.")
    rssi: float | None = Field(None, gt=-200, lt=0)
    snr: float | None = Field(None, ge=-64, le=64)
    arrival_ns: int | None = Field(None, ge=0, description="Its fine timestamp. Whole seconds do not count.")

    @model_validator(mode="after")
    def _has_a_measure(self) -> Self:
        if self.rssi is None and self.arrival_ns is None:
            raise ValueError("a reception needs an rssi or an arrival_ns")
        return self


class LocateRequest(StrictInput):
    receptions: list[ReceptionRequest] = Field(max_length=MAX_RECEPTIONS)
    sf: int | None = Field(None, ge=5, le=12)
    frequency_mhz: float | None = Field(None, gt=100, lt=3000)
    down: list[str] = Field(
        [], max_length=MAX_RECEPTIONS, description="Gateways that could not have heard it."
    )
