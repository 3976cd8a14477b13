"""Training on the echo demo's survey, and checking the model on MicroPython."""

from typing import Any

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages
from chirpfix.demo.story import Story
from chirpfix.demo.world import World
from chirpfix.model.model import Model
from chirpfix.survey.models import train_site


def train(world: World, story: Story) -> tuple[Model, dict[str, Any]]:
    story.step("Train")
    with story.progress() as progress:
        model = train_site(world.site, progress=progress)
    card = model.card
    *_, rooms, points = (level["accuracy"] for level in card.scores["levels"])
    story.say(f"Keras fitted {card.messages:,} messages into a lookup of {len(model.table) / 1024:.1f} kB.")
    story.say(
        f"Held out: {card.held_out}. One message alone gives the right room "
        f"{rooms:.0%} of the time, and the right point {points:.0%}."
    )
    return model, {
        "lookup_bytes": len(model.table),
        "held_out_room_accuracy": round(rooms, 4),
        "held_out_point_accuracy": round(points, 4),
    }


def compare(model: Model, messages: Messages, story: Story) -> dict[str, Any]:
    """Locate the same messages with the host's kernel and with MicroPython's."""
    story.step("Locate the walk again, on the host and on MicroPython")
    here, there = model.locate(messages), model.locate(messages, on="micropython")
    equal = sum(ours == theirs for ours, theirs in zip(here.rows(), there.rows(), strict=True))
    if equal != len(messages):
        raise ChirpfixError(f"MicroPython and the host agree on only {equal} of {len(messages)} messages.")
    story.say(f"{equal} of {len(messages)} messages give identical positions on both.")
    return {"messages": len(messages), "identical": equal}
