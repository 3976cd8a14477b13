"""Which places are worth another visit, because a model takes an unseen visit for another place."""

from chirpfix.evaluation.confusion import confused_places
from chirpfix.training.pipeline import Training
from chirpfix_core.paths import room_and_point

_SHARE_IN_ANOTHER_ROOM = 0.25
_SHARE_IN_THE_SAME_ROOM = 0.5  # neighbouring points always trade some messages


def confusions(training: Training) -> dict[str, list[str]]:
    """Places, each with those that it is taken for. Only held-out visits can tell."""
    found: dict[str, list[str]] = {}
    if training.split == "visit":
        for wrong in confused_places(training.located, training.labels, min_share=_SHARE_IN_ANOTHER_ROOM):
            if _room(wrong.place) != _room(wrong.taken_for) or wrong.share >= _SHARE_IN_THE_SAME_ROOM:
                found.setdefault(wrong.place, []).append(wrong.taken_for)
    return found


def _room(path: str) -> str:
    return path.removesuffix(room_and_point(path)[1]).rstrip("/")
