"""The discovery messages that make each device appear in Home Assistant."""

from typing import Any

# Home Assistant shows the state "None" as unknown.
_PLACE = (
    "{{ 'away' if value_json.presence == 'away' "
    "else value_json.place if value_json.status == 'located' else None }}"
)
_ON_THE_MAP = (
    "value_json.presence != 'away' and value_json.status == 'located' and value_json.latitude is not none"
)
# Coordinates that are null would be logged as a fault there, so they are left out.
_COORDINATES = (
    "{{ ({'latitude': value_json.latitude, 'longitude': value_json.longitude, "
    f"'gps_accuracy': value_json.radius_m or 0}} if {_ON_THE_MAP} else {{}}) | tojson }}}}"
)
ENTITIES = (
    ("sensor", "place"),
    ("sensor", "presence"),
    ("sensor", "battery"),
    ("device_tracker", "position"),
)


def discovery(
    unique_id: str, name: str, state_topic: str, status_topic: str, *, geographic: bool, has_battery: bool
) -> dict[tuple[str, str], dict[str, Any]]:
    """The configuration of each of a device's `ENTITIES`. The tracker and the battery are optional."""
    served = {"topic": status_topic}
    place, presence, battery, position = ENTITIES
    entities: dict[tuple[str, str], dict[str, Any]] = {
        place: {"state_topic": state_topic, "value_template": _PLACE, "icon": "mdi:map-marker"},
        presence: {
            "state_topic": state_topic,
            "value_template": "{{ value_json.presence }}",
            "device_class": "enum",
            "options": ["present", "stale", "away"],
        },
    }
    if has_battery:
        entities[battery] = {
            "state_topic": state_topic,
            "value_template": "{{ value_json.battery_percent }}",
            "device_class": "battery",
            "state_class": "measurement",
            "unit_of_measurement": "%",
            "entity_category": "diagnostic",
        }
    if geographic:
        # No state topic: Home Assistant is dropping it for trackers.
        on_the_map = {
            "topic": state_topic,
            "value_template": f"{{{{ 'online' if {_ON_THE_MAP} else 'offline' }}}}",
        }
        entities[position] = {
            "json_attributes_topic": state_topic,
            "json_attributes_template": _COORDINATES,
            "availability": [served, on_the_map],
            "availability_mode": "all",
        }
    return {
        entity: {
            "name": entity[1].capitalize(),
            "unique_id": f"{unique_id}_{entity[1]}",
            "device": {"identifiers": [unique_id], "name": name},
            "origin": {"name": "chirpfix"},
            "availability": [served],
            **own,
        }
        for entity, own in entities.items()
    }
