"""Explaining a library that the light install for servers leaves out."""

from collections.abc import Iterator
from contextlib import contextmanager

from chirpfix.core.errors import ChirpfixError

# The modules of the Makefile's NOT_ON_A_SERVER.
LEFT_OUT = ("tensorflow", "keras", "sklearn", "threadpoolctl", "matplotlib", "rattler")


@contextmanager
def explaining_light_install() -> Iterator[None]:
    """Turn the failed import of such a library into an error that says what to do."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in LEFT_OUT:
            raise
        raise ChirpfixError(
            "This is the light install, which serves and locates. It lacks TensorFlow and the other "
            "libraries for training, evaluating and simulating. Run `make install` to add them. Or restore a "
            "backup on a computer with the full install, train there, and copy model.cfx into this site."
        ) from None
