"""The processor time of positions from arrival times, of learning the timing, and of an audit."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from made_up import CITY, meters
from rows import row

import chirpfix
from chirpfix.core.messages import Messages
from chirpfix.drift.register.audit import audit
from chirpfix.model.model import Model
from chirpfix.training.ground.gateway_positions import gateway_points
from chirpfix_core.fingerprint import Fingerprint


def main(data: Path) -> None:
    for name, messages, gateways in (
        ("Albany", chirpfix.read(data / "albany.csv.gz"), data / "albany-gateways.csv"),
        ("a simulated city", CITY.meters(CITY.scatter(200, 1), 100, 1), CITY.gateways()),
    ):
        unlabelled = messages.with_columns(latitude=None, longitude=None)
        model = chirpfix.train(unlabelled, gateways=gateways)
        learning_s = _seconds(partial(chirpfix.train, unlabelled, gateways=gateways))
        row(f"Learning the timing of {name}, {len(messages):,} messages", f"{learning_s:.2f} s")
        for way, work in (
            ("in a batch", partial(model.locate, messages)),
            ("in a batch, tracked", partial(model.locate, messages, track=True)),
            ("live", partial(_live, model, _arrivals(model, messages))),
        ):
            row(
                f"A fix from arrival times in {name}, {way}", f"{_seconds(work) / len(messages) * 1e6:.0f} µs"
            )
    for devices in (2000, 20_000):
        seconds = _seconds(partial(audit, meters(devices), gateway_points(CITY.gateways())))
        row(f"Audit of {devices:,} meters with six messages each", f"{seconds:.1f} s")


def _arrivals(model: Model, messages: Messages) -> list[tuple[str, list[tuple[int, int]]]]:
    rows = (
        messages.receptions().group_by("message", "device", maintain_order=True).agg("gateway", "arrival_ns")
    )
    return [
        (device, [(model.card.gateways[name], ns) for name, ns in zip(names, stamps, strict=True)])
        for _, device, names, stamps in rows.iter_rows()
    ]


def _live(model: Model, messages: list[tuple[str, list[tuple[int, int]]]]) -> None:
    trackers, unheard = {device: model.tracker() for device in dict(messages)}, Fingerprint([])
    for device, arrivals in messages:
        trackers[device].update(unheard, 600, arrivals)


def _seconds(work: Callable[[], object]) -> float:
    """Of the second run, since the first may load compiled code."""
    work()
    start = time.process_time()
    work()
    return time.process_time() - start
