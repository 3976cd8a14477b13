"""The levels of a place's path. The page's words.js follows the same rule."""


def room_and_point(path: str) -> "tuple[str, str]":
    """Split a path into its room and its point, which is empty if the path ends in the room.

    `A/A507/3`, `Kitchen/B` and `Kitchen/12` end in a point. `Kitchen` and `Upstairs/WC` end in their room.
    """
    levels = path.split("/")
    last = levels[-1]
    looks_like_a_point = len(last) == 1 or (len(last) == 2 and last.isdigit())
    if len(levels) > 2 or (len(levels) == 2 and looks_like_a_point):
        return levels[-2], last
    return last, ""
