"""The levels of a place's path. The page's words.js follows the same rule."""


def room_and_point(path: str) -> "tuple[str, str]":
    """`A/A507/3` and `Kitchen/3` end in a point; `Kitchen` and `Upstairs/Kitchen` end in their room."""
    levels = path.split("/")
    if len(levels) > 2 or (len(levels) == 2 and len(levels[1]) <= 2):
        return levels[-2], levels[-1]
    return levels[-1], ""
