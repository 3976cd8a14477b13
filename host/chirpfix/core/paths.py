"""Where the bundled firmware, boards and recipes are, and where downloads are cached."""

from pathlib import Path

from platformdirs import user_cache_path

# A wheel holds these folders inside the package. In a checkout they are beside `host/`.
_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parents[1]

FIRMWARE = _ROOT / "firmware"
BOARDS = _ROOT / "boards"
MODELS = _ROOT / "models"


def cache_folder() -> Path:
    """The user's folder for downloads that can be fetched again."""
    return user_cache_path("chirpfix", ensure_exists=True)
