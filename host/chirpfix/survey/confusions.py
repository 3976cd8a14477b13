"""Which places are worth another visit, because a model takes an unseen visit for another place."""

from chirpfix.evaluation.confusion import confused_places
from chirpfix.site.registers.place_index import room_path
from chirpfix.training.pipeline import Training

_SHARE_IN_ANOTHER_ROOM = 0.25
_SHARE_IN_THE_SAME_ROOM = 0.5  # neighbouring points always trade some messages


def confusions(training: Training) -> dict[str, list[str]]:
    """Places, each with those that it is taken for. Only held-out visits can tell."""
    found: dict[str, list[str]] = {}
    if training.split == "visit":
        for wrong in confused_places(training.located, training.labels, min_share=_SHARE_IN_ANOTHER_ROOM):
            if room_path(wrong.place) != room_path(wrong.taken_for) or wrong.share >= _SHARE_IN_THE_SAME_ROOM:
                found.setdefault(wrong.place, []).append(wrong.taken_for)
    return found
