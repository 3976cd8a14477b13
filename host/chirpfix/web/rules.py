"""Routes for the notification rules. No response holds a rule's URL, whichever token asks."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field, StringConstraints

from chirpfix.core.errors import ChirpfixError
from chirpfix.service import Service
from chirpfix.service.outputs.notifications import Sender
from chirpfix.site.history.events import EVENT_KINDS, EventKind
from chirpfix.site.registers.names import checked_name
from chirpfix.site.registers.notification_rules import Rule
from chirpfix.web.schemas import Number, StrictInput


class RuleRequest(StrictInput):
    name: str
    url: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)] = Field(
        "", description="An Apprise URL. When a rule is edited, an empty one keeps the present URL."
    )
    kinds: list[EventKind] = Field(min_length=1)
    device: str | None = Field(None, description="A name or id. Other devices' events are not sent.")
    zone: Number | None = Field(None, description="Events of devices elsewhere are not sent.")
    type: str | None = Field(None, description="Events of devices of other types are not sent.")


class RuleResponse(BaseModel):
    number: int
    name: str
    receiver: str | None = Field(description="The kind of service that the URL names, such as E-Mail.")
    kinds: list[EventKind]
    device: str | None
    device_id: str | None
    zone: int | None
    zone_name: str | None
    type: str | None
    fault: str | None = Field(description="Why its events are waiting, if they are.")
    warning: str | None = Field(description="Why some of its events have not been sent, if that is so.")


def rule_routes(service: Service) -> APIRouter:
    router = APIRouter()
    notifier, registry = service.notifier, service.registry

    def requested(request: RuleRequest) -> Rule:
        device = registry.find_device(request.device) if request.device else None
        if request.device and device is None:
            raise ChirpfixError(f"the site has no device {request.device[:60]!r}")
        if request.zone is not None and request.zone not in registry.geofences.by_number:
            raise ChirpfixError(f"the site has no zone {request.zone}")
        kinds = [kind for kind in EVENT_KINDS if kind in request.kinds]
        name = checked_name(request.name, "rule")
        return Rule(
            name,
            request.url,
            kinds,
            device.number if device else None,
            request.zone,
            registry.type_named(request.type),
        )

    def described(sender: Sender) -> RuleResponse:
        rule = sender.rule
        device, zone = (
            registry.devices.get(rule.device or 0),
            registry.geofences.by_number.get(rule.zone or 0),
        )
        return RuleResponse(
            number=rule.number,
            name=rule.name,
            receiver=sender.receiver.kind if sender.receiver else None,
            kinds=rule.kinds,
            device=device.name if device else None,
            device_id=device.id if device else None,
            zone=rule.zone,
            zone_name=zone.name if zone else None,
            type=rule.type,
            fault=sender.fault,
            warning=sender.warning(),
        )

    @router.get("/rules")
    async def all_rules() -> list[RuleResponse]:
        return [described(sender) for sender in notifier.senders.values()]

    @router.post("/rules", status_code=201)
    async def add_rule(request: RuleRequest) -> RuleResponse:
        """The rule sends the events that happen from now on."""
        return described(await notifier.add(requested(request)))

    @router.put("/rules/{number}")
    async def edit_rule(number: Number, request: RuleRequest) -> RuleResponse:
        return described(await notifier.update(number, requested(request)))

    @router.delete("/rules/{number}", status_code=204)
    async def remove_rule(number: Number) -> None:
        await notifier.remove(number)

    @router.post("/rules/{number}/test", status_code=204)
    async def test_rule(number: Number) -> None:
        """Send a test message. If it does not arrive, the status is 400 and `detail` says why."""
        await notifier.sender(number).test()

    return router
