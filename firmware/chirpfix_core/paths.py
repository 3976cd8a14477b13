"""The one rule for which level of a place's path is its room. Screen, history and page all go by it."""


def room_and_point(path: str) -> "tuple[str, str]":
    """Split a path into its room and its point, which is empty if the path ends in the room.

    The last level is the room, however deep it lies: `Kitchen`, `Floor 1/Ward 2/Room 3`, `1/East/104`.
    It is a point only if it reads like one: `A/A507/3`, `Kitchen/B`, `Kitchen/12`, `Kitchen/Point sink`.
    """
    levels = path.split("/")
    last = levels[-1]
    if len(levels) > 1:
        if len(last) == 1 or (len(last) == 2 and last.isdigit()):
            return levels[-2], last
        if last.lower().startswith("point "):
            return levels[-2], last[6:]
    return last, ""
