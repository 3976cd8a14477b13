"""How the service is doing."""

from datetime import UTC, datetime

from pydantic import BaseModel, Field

from chirpfix.service.service import Service


class GatewayHealth(BaseModel):
    name: str
    eui: str | None
    down: bool
    drift: str | None = Field(description="How it has changed or is faulty, and what to do.")
    last_heard: datetime | None = Field(description="Its last uplink since the service started.")


class RefusedDeviceHealth(BaseModel):
    id: str = Field(description="Its DevEUI, or the address that it sends from.")
    name: str | None
    reason: str
    count: int
    last_time: datetime


class Health(BaseModel):
    ok: bool = Field(description="Whether there are no `faults`. If there are, the status is 503.")
    faults: dict[str, str] = Field(description="What is not working just now, by part.")
    warnings: dict[str, str] = Field(description="What needs attention but does not stop locating, by part.")
    network: str
    has_model: bool
    devices: int
    uplinks: int = Field(description="This and the other counts begin when the service starts.")
    stored: int
    waiting: int = Field(description="Uplinks in memory that are not stored yet.")
    echoes: int
    drops: dict[str, int] = Field(description="What was thrown away or not sent, by kind.")
    refused_devices: list[RefusedDeviceHealth] = Field(
        description="Devices whose uplinks or joins were refused."
    )
    gateways: list[GatewayHealth]


def health(service: Service) -> Health:
    pipeline, faults = service.pipeline, service.faults()
    down, heard = service.outages.down, service.outages.last_heard
    return Health(
        ok=not faults,
        faults=faults,
        warnings=service.warnings(),
        network=service.source.name,
        has_model=service.model is not None,
        devices=len(service.roster.states),
        uplinks=pipeline.uplinks,
        stored=service.recorder.stored,
        waiting=len(service.recorder.waiting),
        echoes=pipeline.echoes,
        drops=service.drops + service.source.drops,
        refused_devices=[
            RefusedDeviceHealth(
                id=refused.device,
                name=refused.name,
                reason=refused.reason,
                count=refused.count,
                last_time=datetime.fromtimestamp(refused.last_time, UTC),
            )
            for refused in service.source.refused_devices()
        ],
        gateways=[
            GatewayHealth(
                name=gateway.name,
                eui=gateway.eui,
                down=number in down,
                drift=service.timing.advice(number) or service.drift.advice(gateway.name),
                last_heard=datetime.fromtimestamp(heard[number], UTC) if number in heard else None,
            )
            for number, gateway in sorted(service.registry.gateways.items())
            if not gateway.removed
        ],
    )
