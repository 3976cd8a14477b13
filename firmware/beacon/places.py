"""The site's place names, read from flash when needed so that a large site costs no heap."""

from chirpfix_core.settings import PLACES_FILE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


def each_place() -> "Iterator[tuple[int, str]]":
    """The number and path of each. MicroPython closes no abandoned generator, so read it to the end."""
    try:
        with open(PLACES_FILE) as file:
            for line in file:
                number, _, path = line.strip().partition("\t")
                if number.isdigit() and path:
                    yield int(number), path
    except OSError:
        return


def path_of(number: int) -> str:
    paths = [path for found, path in each_place() if found == number]
    return paths[0] if paths else f"Place {number}"
